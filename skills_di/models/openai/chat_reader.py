"""Reading a Chat Completions reply, streamed or whole."""

import re
from dataclasses import dataclass, field
from typing import Any

from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply
from skills_di.models.history import is_object
from skills_di.models.http.encoding import decode, expect
from skills_di.models.http.failures import Rejection, error_text
from skills_di.models.openai.chat_history import Fields, native_of
from skills_di.models.openai.usage import usage_of
from skills_di.models.replies import is_cut_off, label, model_call
from skills_di.models.served.attempt import Attempt
from skills_di.models.served.reader import ReplyReader

_TAGGED_CALL = re.compile(r"\s*<function=([\w-]{1,64})[>=\s]*(.*)", re.DOTALL)
_GROWING_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass(slots=True, eq=False, repr=False)
class _Draft:
    """A tool call whose parts are still arriving."""

    id: object = None
    name: object = None
    arguments: list[Any] = field(default_factory=list)
    replayed: Fields = field(default_factory=dict)

    def is_followed_by(self, id: object, name: object, arguments: object) -> bool:
        """True if a part with this draft's index begins another call: some servers give all calls index 0."""
        if id and self.id and id != self.id:
            return True
        # Others repeat the id and name in every part, so a name alone proves nothing.
        return bool(name and self.name and (name != self.name or (arguments and self._is_whole())))

    def _is_whole(self) -> bool:
        if not self.arguments or not str(self.arguments[-1]).rstrip().endswith("}"):
            return False
        return not isinstance(arguments := self._joined(), str) or is_object(arguments)

    def _joined(self) -> Any:
        return "".join(self.arguments) if all(isinstance(part, str) for part in self.arguments) else self.arguments[-1]

    def call(self) -> ModelCall:
        return model_call(self.id, self.name, self._joined())


class ChatReader(ReplyReader):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._replayed: dict[str, list[Any]] = {}
        """The pieces of each of the message's fields that go back to the model."""
        self._drafts: list[_Draft] = []
        self._at_index: dict[object, _Draft] = {}
        self._head: dict[str, Any] = {}
        self._finish: object = None
        self._usage: object = None

    def read_whole(self, document: dict[str, Any]) -> ModelReply:
        choice = document["choices"][0]
        self._head, self._usage = document, document.get("usage")
        self._end(choice)
        self._add(message := choice["message"])
        parts = message.get("tool_calls") or ()
        calls = [
            model_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
            for call in parts
        ]
        return self._reply(calls, [self._to_replay(part) for part in parts])

    def read_event(self, event: dict[str, Any]) -> str:
        if usage := event.get("usage") or ("x_groq" in event and event["x_groq"].get("usage")):
            self._usage = usage
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                self._head = event
                if choice.get("finish_reason") or "error" in choice:
                    self._end(choice)
                delta = choice.get("delta") or {}
                # Nearly every event of a long answer is a piece of text and nothing else.
                if len(delta) == 1 and type(text := delta.get("content")) is str:
                    self._text.append(text)
                    return text
                for part in delta.get("tool_calls") or ():
                    self._add_call_part(part)
                return self._add(delta)
        return ""

    def streamed(self) -> ModelReply | None:
        if not (self._finish or self.ended):
            return None
        return self._reply([draft.call() for draft in self._drafts], [draft.replayed for draft in self._drafts])

    def second_chance(self, rejection: Rejection) -> ModelReply | bool:
        """Groq reports a call that does not fit its tool as an error. The session can tell the model what is wrong."""
        match rejection.document:
            case {"error": {"code": "tool_use_failed"} as error}:
                call = _call_in(str(error.get("failed_generation")))
                return call is None or ModelReply(text="".join(self._text), calls=(call,))
        return False

    def _end(self, choice: dict[str, Any]) -> None:
        if choice.get("error"):
            raise ModelError(f"the server reported an error: {error_text(choice)}")
        self._finish = choice.get("finish_reason") or self._finish

    def _to_replay(self, source: dict[str, Any]) -> Fields:
        if source.keys().isdisjoint(replayed := self._attempt.dialect.replayed):
            return {}
        return {key: source[key] for key in replayed if source.get(key) is not None}

    def _add(self, message: dict[str, Any]) -> str:
        if refusal := message.get("refusal"):
            self._refusal.append(expect(str, refusal))
        for key, piece in self._to_replay(message).items():
            self._replayed.setdefault(key, []).append(piece)
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        self._text.append(text := expect(str, content))
        return text

    def _add_call_part(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        id, name, arguments = part.get("id"), function.get("name"), function.get("arguments")
        draft = self._at_index.get(index := part.get("index") or 0)
        if draft is None or draft.is_followed_by(id, name, arguments):
            draft = self._at_index[index] = _Draft()
            self._drafts.append(draft)
        draft.id, draft.name = draft.id or id, draft.name or name
        draft.replayed |= self._to_replay(part)
        if arguments:
            draft.arguments.append(arguments)

    def _reply(self, calls: list[ModelCall], of_calls: list[Fields]) -> ModelReply:
        of_message = {key: whole for key, pieces in self._replayed.items() if (whole := _joined(pieces)) or calls}
        usage, finish_reason = usage_of(self._usage, "prompt_tokens", "completion_tokens"), label(self._finish)
        return ModelReply(
            text="".join(self._text),
            calls=tuple(calls),
            usage=usage,
            truncated=is_cut_off(finish_reason, usage, "".join(self._refusal)),
            native=native_of(of_message, of_calls, self._attempt),
            id=label(self._head.get("id")),
            model=label(self._head.get("model")),
            finish_reason=finish_reason,
        )


def _joined(pieces: list[Any]) -> Any:
    """A field as it would have come in a reply that was not streamed."""
    if len(pieces) == 1:
        return pieces[0]
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if all(isinstance(piece, list) for piece in pieces):
        return _joined_details([detail for piece in pieces for detail in piece])
    return pieces[-1]


def _joined_details(details: list[Any]) -> list[Any]:
    """OpenRouter streams a block of reasoning as many details with one type and index, and the signature last."""
    blocks: list[list[Any]] = []
    for detail in details:
        last = blocks[-1][-1] if blocks else {}
        same = all(detail.get(key) == last.get(key) for key in ("type", "index"))
        if same and detail.get("type") in _GROWING_DETAILS and not last.get("signature"):
            blocks[-1].append(detail)
        else:
            blocks.append([detail])
    joined = []
    for first, *rest in blocks:
        whole = first | {key: value for detail in rest for key, value in detail.items() if value}
        if rest:
            key = _GROWING_DETAILS[first["type"]]
            whole[key] = "".join(detail.get(key) or "" for detail in (first, *rest))
        joined.append(whole)
    return joined


def _call_in(generation: str) -> ModelCall | None:
    if tagged := _TAGGED_CALL.match(generation):
        return ModelCall("", tagged[1], tagged[2].partition("</function>")[0].strip().removesuffix(">"))
    try:
        written = decode(generation.strip().removeprefix("<tool_call>").removesuffix("</tool_call>"))
    except ValueError:
        return None
    match written:
        case ({"name": str(name)} as call) | [{"name": str(name)} as call] if name:
            return ModelCall("", name, call.get("arguments", call.get("parameters")))
    return None
