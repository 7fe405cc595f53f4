"""What reading a reply involves on either API."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, Usage
from skills_di.models.http.encoding import decode, expect
from skills_di.models.http.failures import error_text
from skills_di.models.http.sse import EventSplitter

T = TypeVar("T")


class ReplyReader(ABC):
    """Turns the bytes of one response into a usable reply or a `ModelError`.

    Subclasses index into the JSON as if it were well formed: whatever goes wrong there is reported as malformed.
    """

    def __init__(self, on_text: Callable[[str], None] | None) -> None:
        self._on_text = on_text
        self._splitter = EventSplitter()
        self._body: list[bytes] | None = []
        """The response so far, or None once it has proved to be a stream of events."""
        self._spoke = False
        self.ended = False

    @abstractmethod
    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        """The reply in a response that was not streamed."""

    @abstractmethod
    def read_event(self, event: dict[str, Any]) -> str:
        """Take in one event, and return the text that it adds."""

    @abstractmethod
    def streamed(self) -> ModelReply | None:
        """The reply that the events made, or None if they stopped short of one."""

    def receive(self, chunk: bytes) -> bool:
        """Take in a chunk, and say whether the stream is complete."""
        if self._body is not None:
            self._body.append(chunk)
        if self._on_text is not None:
            for data in self._splitter.feed(chunk):
                self._body = None
                if data == b"[DONE]":
                    self.ended = True
                elif not self.ended and (text := _read(self.read_event, data)):
                    self._spoke = True
                    self._on_text(text)
        return self.ended

    def reply(self) -> ModelReply:
        """The reply, once the response is over."""
        self.receive(b"\n\n")
        # Some servers ignore `stream`, and a gateway's HTML page always does.
        reply = self.streamed() if self._body is None else _read(self.read_whole, b"".join(self._body))
        if reply is None:
            raise ModelError("the stream ended before the reply was complete.")
        if not reply.calls and not reply.text.strip():
            limit = " The token limit was reached first: raise max_tokens." if reply.truncated else ""
            raise ModelError(f"the reply has neither text nor tool calls.{limit}")
        if self._on_text is not None and reply.text and not self._spoke:
            self._on_text(reply.text)
        return reply


def _read(read: Callable[[dict[str, Any]], T], data: bytes) -> T:
    try:
        document = expect(dict, decode(data))
        if document.get("error") or document.get("type") == "error":
            raise ModelError(f"the server reported an error: {error_text(document)}")
        return read(document)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        body = data.decode(errors="replace")
        raise ModelError(f"the reply is malformed ({type(error).__name__}: {error}): {body}") from error


def model_call(id: object, name: object, arguments: object) -> ModelCall:
    """A call as it came. The session can repair its id and arguments, but not a missing name."""
    if not (name and isinstance(name, str)):
        raise ModelError("the reply is malformed: a tool call has no name.")
    return ModelCall(id if isinstance(id, str) else "", name, arguments)


def usage_of(usage: object, input_key: str, output_key: str) -> Usage:
    """One request's usage. Counts that are missing or senseless are 0: they are no reason to lose a reply."""
    counts = [usage.get(input_key), usage.get(output_key)] if isinstance(usage, dict) else []
    return Usage(1, *(count if isinstance(count, int) and count > 0 else 0 for count in counts))


def check_not_refused(refusal: str, *, filtered: bool) -> None:
    if refusal:
        raise ModelError(f"the model refused: {refusal}")
    if filtered:
        raise ModelError("a content filter stopped the reply.")
