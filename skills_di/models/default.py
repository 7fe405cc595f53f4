"""The model of an agent that was given none, or only a name."""

import os

from skills_di.models.openai.chat import OpenAIChat
from skills_di.models.openai.responses import OpenAIResponses
from skills_di.models.protocol import Model

DEFAULT_NAME = "gpt-6.2-sol"


def default_model(name: str | None) -> Model:
    """Chat Completions if `OPENAI_BASE_URL` is set, since every compatible server has it; else Responses."""
    api = OpenAIChat if os.environ.get("OPENAI_BASE_URL") else OpenAIResponses
    return api(name or os.environ.get("SKILLS_DI_MODEL") or DEFAULT_NAME)
