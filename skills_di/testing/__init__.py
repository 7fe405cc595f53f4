"""Test an agent with no model: script the replies, then check what the model was sent."""

from skills_di.testing.hidden import assert_hidden
from skills_di.testing.scripted import ScriptedModel, call

__all__ = ["ScriptedModel", "assert_hidden", "call"]
