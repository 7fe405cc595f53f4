"""`Transcript`: a session's messages, of which only the latest need be in memory."""

from collections.abc import Iterable, Sequence
from typing import Any

from skills_di.messages import Message

ANSWER_AGAIN = "Answer again, with JSON alone:"
"""How our message begins when an answer did not fit `output=`. It has the user's role, but begins no turn."""
_PRIVATE_KEYS = ("native", "is_error")
PlacedMessage = tuple[int, Message]
"""A message with the position of its row."""


def public(message: Message) -> Message:
    shown = message.copy()
    for key in _PRIVATE_KEYS:
        shown.pop(key, None)
    return shown


def is_question(message: Message) -> bool:
    content = message.get("content")
    return message["role"] == "user" and not (isinstance(content, str) and content.startswith(ANSWER_AGAIN))


def size_of(message: Message) -> int:
    """In characters. A file counts only as the words that mention it."""
    content = message.get("content") or ""
    calls = message.get("tool_calls") or ()
    return len(str(content)) + sum(len(call["function"]["arguments"]) for call in calls if "function" in call)


class Transcript:
    """A message's *index* is its place in the whole conversation, whether or not the earlier ones are loaded."""

    __slots__ = ("_counted", "dropped", "failed", "files", "messages", "model_ids", "places", "skipped", "unread")

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.skipped = 0
        """How many earlier messages are not loaded."""
        self.unread = 0
        """The position before which their rows lie."""
        self.model_ids: set[str] = set()
        """The ids that the loaded messages know their calls by."""
        self.failed: set[str] = set()
        """Those of them whose result is an error."""
        self.places: dict[int, int] = {}
        """For the index of each loaded message from the user, the position of its row."""
        self.files: list[tuple[int, dict[str, Any]]] = []
        """Every file's reference, with the index of the message that it came with."""
        self.dropped: list[tuple[int, int]] = []
        """The start and end of each run of rows that was rewound."""
        self._counted = (0, 0)
        """How many messages have been measured, and their characters."""

    def __len__(self) -> int:
        return self.skipped + len(self.messages)

    def since(self, index: int) -> list[Message]:
        assert index >= self.skipped
        return self.messages[index - self.skipped :]

    @property
    def chars(self) -> int:
        """Of all the messages."""
        count, chars = self._counted
        self._counted = len(self), chars + sum(map(size_of, self.since(count)))
        return self._counted[1]

    def begin_after(self, count: int, chars: int, position: int) -> None:
        """Stand for `count` messages, none of them loaded, whose rows lie before `position`."""
        self.messages.clear()
        self.skipped, self.unread, self._counted = count, position, (count, chars)

    def add(self, message: Message, position: int) -> None:
        index = self.skipped + len(self.messages)
        if "files" in message:
            self.files += [(index, reference) for reference in message["files"]]
        self._note(message, index, position)
        self.messages.append(message)

    def add_history(self, messages: list[Message]) -> None:
        """The same as adding each message of a checked history that has no rows, but quicker."""
        self.messages += messages
        self.model_ids.update(call["id"] for m in messages if "tool_calls" in m for call in m["tool_calls"] or ())

    def _note(self, message: Message, index: int, position: int) -> None:
        if message["role"] == "user":
            self.places[index] = position
        elif calls := message.get("tool_calls"):
            for call in calls:
                self.model_ids.add(call["id"])

    def awaits(self, result: Message) -> bool:
        """True for a result in a history that the user gave. False for a late second result of a finished call."""
        for message in reversed(self.messages):
            if message["role"] != "tool":
                return any(call["id"] == result["tool_call_id"] for call in message.get("tool_calls") or ())
            if message["tool_call_id"] == result["tool_call_id"]:
                break
        return False

    def is_dropped(self, position: int) -> bool:
        return any(start <= position < end for start, end in self.dropped)

    def add_earlier(self, page: Sequence[PlacedMessage]) -> None:
        """Load the rows of `messages` that come just before `unread`.

        Results at the start of the page are left unread, until a page holds their calls too.
        """
        start = next((n for n, (_, message) in enumerate(page) if message["role"] != "tool"), len(page))
        if not (page := page[start:]):
            return
        kept = [placed for placed in page if not self.is_dropped(placed[0])] if self.dropped else page
        earlier = self._in_order(kept)
        if len(earlier) > self.skipped:
            raise ValueError("there are more messages than were counted")
        self.skipped, self.unread = self.skipped - len(earlier), page[0][0]
        for index, (position, message) in enumerate(earlier, self.skipped):
            self._note(message, index, position)
        self.messages[:0] = [message for _, message in earlier]

    def _in_order(self, page: Iterable[PlacedMessage]) -> list[PlacedMessage]:
        """Results are stored as they came, some twice. Each call's first goes in the order of the calls."""
        slots: list[PlacedMessage | None] = []
        awaited: dict[str, int] = {}
        for placed in page:
            position, message = placed
            if message["role"] != "tool":
                slots.append(placed)
                awaited = {}
                for call in message.get("tool_calls") or ():
                    awaited.setdefault(call["id"], len(slots))
                    slots.append(None)
            elif (slot := awaited.pop(message["tool_call_id"], None)) is not None:
                slots[slot] = position, public(message)
                if "is_error" in message:
                    self.failed.add(message["tool_call_id"])
        return [placed for placed in slots if placed is not None]

    def cut(self, keep: int, chars: int, start: int, end: int) -> None:
        """Keep only the first messages, which have `chars` characters. The rows from `start` to `end` held the rest."""
        self.dropped = [*(run for run in self.dropped if run[0] < start), (start, end)]
        self.files = [(index, reference) for index, reference in self.files if index < keep]
        self.places = {index: position for index, position in self.places.items() if index < keep}
        if keep < self.skipped:
            self.begin_after(keep, chars, start)
        else:
            del self.messages[keep - self.skipped :]
            self._counted = keep, chars
