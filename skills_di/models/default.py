"""The model of an agent that was given none, or only a name."""

import os
import re

from skills_di.errors import ModelError
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models.anthropic.messages import AnthropicMessages
from skills_di.models.openai.chat import OpenAIChat
from skills_di.models.openai.responses import OpenAIResponses
from skills_di.models.protocol import Model, OnText

DEFAULT_NAME = "gpt-6.2-sol"
_USE_RESPONSES = re.compile(r"/responses\b|responses api", re.IGNORECASE)
_MOST_NAMES = 256


def default_model(name: str | None) -> Model:
    """Chat Completions if `OPENAI_BASE_URL` is set, since every compatible server has it; else the vendor's own API."""
    name = name or os.environ.get("SKILLS_DI_MODEL") or DEFAULT_NAME
    if os.environ.get("OPENAI_BASE_URL"):
        return ChatFirst(name)
    return AnthropicMessages(name) if name.startswith("claude-") else OpenAIResponses(name)


class ChatFirst(OpenAIChat):
    """Chat Completions until the server says to use Responses, as OpenAI's newest models do when given tools."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._responses = OpenAIResponses(name)
        self._moved: set[str] = set()

    def __repr__(self) -> str:
        return f"OpenAIChat({self.name!r})"

    async def reply(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        name = request.config.get("model") or self.name
        if name in self._moved:
            return await self._responses.reply(request, on_text)
        try:
            return await super().reply(request, on_text)
        except ModelError as error:
            if error.status not in (400, 404, 422) or not _USE_RESPONSES.search(str(error)):
                raise
            refusal = error
        try:
            reply = await self._responses.reply(request, on_text)
        except ModelError as error:
            if error.status in (404, 405, 501):  # A gateway passed the advice on, and has no such API itself.
                raise refusal from None
            raise
        if len(self._moved) < _MOST_NAMES:
            self._moved.add(name)
        return reply
