"""Prompt templates, and the snippets that they share."""

from skills_di.prompts.snippets import Snippets
from skills_di.prompts.template import Template

__all__ = ["Snippets", "Template"]
