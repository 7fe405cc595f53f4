"""Telling rows as events."""

import copy
from collections.abc import Iterable, Iterator

from skills_di.agent.state import rows
from skills_di.agent.state.journal import Journal
from skills_di.events import Event, HandedOff, TextDelta, ToolCalled, ToolReturned
from skills_di.records import Row

SUBJECTS = ("messages", "tool_calls", rows.INNER, rows.HANDOFF)
"""Those that make events."""


class Narrator:
    def __init__(self) -> None:
        self._open: dict[tuple[str | None, str], tuple[str, str]] = {}
        """By the call that it is inside and the model's id, each open call's own id and tool."""

    def catch_up(self, journal: Journal, parent: str | None = None) -> None:
        """Learn of calls that were made in rows which it has not been told."""
        for call in journal.open_calls():
            self._open[parent, call.model_id] = call.id, call.tool
            if call.inner is not None:
                self.catch_up(call.inner, call.id)

    def tell(self, new: Iterable[Row], *, with_text: bool = False, parent: str | None = None) -> Iterator[Event]:
        """`with_text` is for a reader who was not sent the model's text as it came."""
        for subject, data in new:
            if subject == "tool_calls":
                self._open[parent, data["call_id"]] = data["id"], data["tool"]
                arguments = copy.deepcopy(data["arguments"])
                yield ToolCalled(id=data["id"], tool=data["tool"], arguments=arguments, parent=parent)
            elif subject == "messages":
                if call := self._open.pop((parent, data.get("tool_call_id", "")), None):
                    files = tuple(map(dict, data.get("files", ())))
                    content, is_error = data["content"], "is_error" in data
                    yield ToolReturned(
                        id=call[0], tool=call[1], content=content, is_error=is_error, files=files, parent=parent
                    )
                elif with_text and data["role"] == "assistant" and (text := data.get("content")):
                    yield TextDelta(str(text))
            elif subject == rows.INNER:
                call_id, row = rows.unwrapped(data)
                yield from self.tell([row], parent=call_id)
            elif subject == rows.HANDOFF and parent is None:
                yield HandedOff(data["agent"])
