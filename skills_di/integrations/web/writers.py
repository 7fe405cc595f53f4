"""`Writer`: what the protocols share of turning one reply's events into chunks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

from skills_di.agent.hosting import Exchange, was_cancelled
from skills_di.events import Event, HandedOff, TextDelta, ToolCalled, ToolProgress, ToolReturned, TurnEnded
from skills_di.files import FileReference
from skills_di.integrations.web.failures import Failure, failure_of
from skills_di.messages import ToolCall

Chunk: TypeAlias = dict[str, Any]


class Address(NamedTuple):
    root: str
    """The path at which the app is mounted."""
    chat_id: str
    run: str = ""

    def url_of(self, file: FileReference) -> str:
        return f"{quote(self.root)}/{quote(self.chat_id, safe='')}/files/{file['id']}"


class Writer(ABC):
    """Every id follows from the reply's id and its events, so a stream, a replay and the history all have the same.

    A *step* is one reply of the model, with the results of its calls.
    """

    def __init__(self, exchange: Exchange, address: Address) -> None:
        self.exchange, self.address = exchange, address
        self._chunks: list[Chunk] = []
        self._add = self._chunks.append
        self._open: dict[str, ToolCalled] = {}
        self._steps = 0
        self._step_id = ""
        self._is_step_over = True
        self._is_in_text = False

    def take(self) -> list[Chunk]:
        """The chunks that have been written since it was last asked."""
        chunks = self._chunks.copy()
        self._chunks.clear()
        return chunks

    def recall(self) -> None:
        """Write what the exchange already has."""
        for event in self.exchange.events:
            self.write(event)

    def skip(self) -> None:
        """Go past what the exchange already has, for a client that has it too."""
        self.recall()
        self._close_text()
        self._chunks.clear()

    def retell(self) -> list[Chunk]:
        """The whole of an exchange that is not running."""
        self.recall()
        if (error := self.exchange.error) is None or self.exchange.pending:
            self.finish(self.exchange.pending)
        else:
            self.fail(error)
        return self.take()

    def write(self, event: Event) -> None:
        if type(event) is TextDelta:
            if event.text:
                if not self._is_in_text:
                    self._enter_step()
                    self._is_in_text = True
                    self._begin_text()
                self._text(event.text)
            return
        self._close_text()
        match event:
            case ToolCalled():
                if event.parent is None:
                    self._enter_step()
                self._open[event.id] = event
                self._called(event)
            # A new message closes the calls that the last reply left open, and they are no part of this one.
            case ToolReturned() if self._open.pop(event.id, None):
                self._is_step_over |= event.parent is None
                self._returned(event)
            case ToolProgress():
                self._progressed({"toolCallId": event.id, "toolName": event.tool, "text": event.text})
            case HandedOff():
                self._handed_off({"agent": event.agent})
            case TurnEnded():
                self._is_step_over = True

    def finish(self, pending: Sequence[ToolCall]) -> None:
        self._close_text()
        # A result is never taken from a client, so a call that waits for one is not put to it.
        self._finished([call for call in pending if not call.needs_result and call.id in self._open])

    def fail(self, error: BaseException) -> None:
        self._close_text()
        if was_cancelled(error):
            self._stopped()
        else:
            self._failed(failure_of(error))

    def _enter_step(self) -> None:
        if self._is_step_over:
            self._steps += 1
            self._step_id, self._is_step_over = f"{self.exchange.reply_id}-{self._steps}", False
            self._begin_step()

    def _close_text(self) -> None:
        if self._is_in_text:
            self._is_in_text = False
            self._end_text()

    def _begin_step(self) -> None:  # noqa: B027
        """For a protocol that marks steps."""

    @abstractmethod
    def begin(self, history: Sequence[Exchange] | None = None) -> None:
        """`history` is for a protocol that asks for it, to put a returning client right."""

    @abstractmethod
    def _begin_text(self) -> None: ...
    @abstractmethod
    def _text(self, text: str) -> None: ...
    @abstractmethod
    def _end_text(self) -> None: ...
    @abstractmethod
    def _called(self, call: ToolCalled) -> None: ...
    @abstractmethod
    def _returned(self, result: ToolReturned) -> None: ...
    @abstractmethod
    def _progressed(self, report: Chunk) -> None: ...
    @abstractmethod
    def _handed_off(self, handoff: Chunk) -> None: ...
    @abstractmethod
    def _finished(self, asked: Sequence[ToolCall]) -> None: ...
    @abstractmethod
    def _stopped(self) -> None: ...
    @abstractmethod
    def _failed(self, failure: Failure) -> None: ...
