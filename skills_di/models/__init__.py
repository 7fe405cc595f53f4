"""The models that an agent can talk to, and the protocol for writing another."""

from skills_di.models.chat import OpenAIChat
from skills_di.models.protocol import Model
from skills_di.models.responses import OpenAIResponses

__all__ = ["Model", "OpenAIChat", "OpenAIResponses"]
