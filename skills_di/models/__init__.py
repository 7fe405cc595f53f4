"""The models that an agent can talk to, and the protocol for writing another."""

from skills_di.models.anthropic.messages import AnthropicMessages
from skills_di.models.dialects import Dialect
from skills_di.models.fallback import Fallback
from skills_di.models.openai.chat import OpenAIChat
from skills_di.models.openai.responses import OpenAIResponses
from skills_di.models.protocol import Model

__all__ = ["AnthropicMessages", "Dialect", "Fallback", "Model", "OpenAIChat", "OpenAIResponses"]
