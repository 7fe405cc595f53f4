"""What an agent needs of a model."""

from collections.abc import Callable
from typing import Protocol

from skills_di.messages import ModelReply, ModelRequest


class Model(Protocol):
    """Turns one request into one reply. One instance serves many sessions, threads and event loops at once."""

    @property
    def name(self) -> str:
        """The model's name, for traces."""

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None] | None = None) -> ModelReply:
        """Ask the model. With `on_text`, stream, and pass it each piece of text as it comes.

        Raises `ModelError` if there is no usable reply.
        """
