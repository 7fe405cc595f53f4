"""`Attempt`: one way to put a request to a server, and the other ways to try if the server refuses it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from skills_di.messages import Message, ModelRequest
from skills_di.models.dialects import COMPLAINTS, FullDialect
from skills_di.models.history import sendable
from skills_di.models.http.failures import Rejection
from skills_di.models.protocol import OnText
from skills_di.models.served.endpoint import Endpoint

_STALE_REASONING = r"thinking|signature|encrypted.content|different conversation|type .reasoning|.reasoning. item"
_THINKING_IS_MISSING = r"expected .thinking|must start with a thinking block"
_UNUSABLE_FORMAT = (
    r"invalid schema for response.format|format\.schema|(schema|grammar) is too|too many (optional|union)"
    r"|json mode cannot be combined"
)
_UNUSABLE_FILE = r"image|pdf|document|\bfile|media|multimodal|vision|content.{0,30}string"
_LONGEST_COMPLAINT = 2000


@dataclass(slots=True, eq=False, repr=False)
class Attempt:
    endpoint: Endpoint
    name: str
    dialect: FullDialect
    request: ModelRequest
    on_text: OnText | None
    replays: bool = True
    """Earlier replies' reasoning is sent back."""
    thinks: bool = True
    """False if the `thinking` in the model's settings is left out."""
    begun: Sequence[Mapping[str, Any]] = ()
    """The blocks of a reply that the server paused, and is to go on with."""

    @property
    def author(self) -> str:
        return f"{self.name}@{self.endpoint.host}"

    def history(self, id_rule: str = "", *, user_follows_results: bool = False) -> tuple[str, list[Message]]:
        """The system prompt and the messages, by the API's own rules and the dialect's. `id_rule` is a pattern."""
        dialect = self.dialect
        call_id = f"(?=(?:{id_rule})$)(?:{dialect.call_id})" if id_rule else dialect.call_id
        never_after = ["user"] if dialect.alternate_roles else []
        if dialect.reply_after_results or (dialect.alternate_roles and not user_follows_results):
            never_after.append("tool")
        return sendable(self.request, call_id=call_id, user_never_after=never_after, files=dialect.files)

    def revisions(self, rejection: Rejection) -> Iterator["Attempt"]:
        """What might get past this refusal, the least loss first. Some may not change the request at all."""
        complaint = str(rejection)[:_LONGEST_COMPLAINT].lower()
        # llama.cpp answers 500 to what its model's template refuses.
        if rejection.status in (400, 422, 500):
            if re.search(_UNUSABLE_FORMAT, complaint):
                yield replace(self, request=replace(self.request, output_schema=None))
            for subject, verdict, differences in COMPLAINTS:
                if re.search(subject, complaint) and re.search(verdict, complaint):
                    yield replace(self, dialect=self.dialect._replace(**differences))
            if re.search(_THINKING_IS_MISSING, complaint):
                yield replace(self, thinks=False, replays=False)
            elif re.search(_STALE_REASONING, complaint):
                yield replace(self, replays=False)
        # A file stays in the history, so one that the server cannot take would otherwise end the session for good.
        names_a_file = rejection.status in (400, 404, 415, 422, 500) and re.search(_UNUSABLE_FILE, complaint)
        if self.request.files and (names_a_file or rejection.status == 413):
            yield from (replace(self, request=request) for request in _with_fewer_files(self.request))


def _with_fewer_files(request: ModelRequest) -> Iterator[ModelRequest]:
    """Without those of unanswered questions, with this turn's, and with the question's, whose refusal is an error."""
    start = max((index for index, message in enumerate(request.messages) if message["role"] == "user"), default=0)
    answered = [each for each, after in pairwise(request.messages[: start + 1]) if after["role"] != "user"]
    for messages in (
        [*answered, *request.messages[start:]],
        request.messages[start:],
        request.messages[start : start + 1],
    ):
        ids = {reference["id"] for message in messages for reference in message.get("files") or ()}
        yield replace(request, files={id: file for id, file in request.files.items() if id in ids})
