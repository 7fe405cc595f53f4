"""What reading a reply involves on any API."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from skills_di.errors import ModelError
from skills_di.messages import ModelReply
from skills_di.models.http.encoding import decode, expect
from skills_di.models.http.failures import Rejection, error_text
from skills_di.models.http.sse import EventSplitter
from skills_di.models.replies import check_not_empty
from skills_di.models.served.attempt import Attempt

T = TypeVar("T")


class ReplyReader(ABC):
    """Turns the bytes of one response into a usable reply or a `ModelError`.

    Subclasses index into the JSON as if it were well formed: whatever goes wrong there is reported as malformed.
    """

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._on_text = attempt, attempt.on_text
        self._splitter = EventSplitter()
        self._body: list[bytes] | None = []
        """The response so far, or None once it has proved to be a stream of events."""
        self._said_before = 0
        """How much of the reply's text came in earlier responses."""
        self.spoke = False
        self.ended = False
        self.paused = False
        """The reply goes on in the response to another request."""

    @abstractmethod
    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        """The reply in a response that was not streamed."""

    @abstractmethod
    def read_event(self, event: dict[str, Any]) -> str:
        """Take in one event, and return the text that it adds."""

    @abstractmethod
    def streamed(self) -> ModelReply | None:
        """The reply that the events made, or None if they stopped short of one."""

    def second_chance(self, rejection: Rejection) -> ModelReply | bool:
        """A reply that can be made of the server's complaint, or else whether the same request may succeed."""
        return False

    def receive(self, chunk: bytes) -> bool:
        """Take in a chunk, and say whether the stream is complete."""
        if self._body is not None:
            self._body.append(chunk)
        if (on_text := self._on_text) is not None and (events := self._splitter.feed(chunk)):
            self._body, read_event = None, self.read_event
            for data in events:
                if data == b"[DONE]":
                    self.ended = True
                elif not self.ended and (text := _read(read_event, data)):
                    self.spoke = True
                    on_text(text)
        return self.ended

    def reply(self) -> ModelReply:
        """The reply, once the response is over."""
        if self._on_text is not None:
            self.receive(b"\n\n")  # The last event may lack its blank line.
        # Some servers ignore `stream`, and a gateway's HTML page always does.
        if self._body is None:
            reply = _read(lambda _: self.streamed(), b"{}")
        else:
            reply = _read(self.read_whole, b"".join(self._body))
        if reply is None:
            raise ModelError("the stream ended before the reply was complete.")
        if not self.paused:
            check_not_empty(reply)
        if self._on_text is not None and not self.spoke and (text := reply.text[self._said_before :]):
            self._on_text(text)
        return reply


def _read(read: Callable[[dict[str, Any]], T], data: bytes) -> T:
    try:
        document = decode(data)
        if type(document) is not dict:
            expect(dict, document)
        if document.get("error") or document.get("type") == "error":
            raise Rejection(f"the server reported an error: {error_text(document)}", None, document)
        return read(document)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        body = data[:100_000].decode(errors="replace")
        raise ModelError(f"the reply is malformed ({type(error).__name__}: {error}): {body}") from error
