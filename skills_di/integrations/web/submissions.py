"""The little that is taken from a client's request, whatever its protocol. Each check raises `HTTPException`."""

import binascii
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote_to_bytes

from pydantic_core import from_json
from starlette.exceptions import HTTPException

from skills_di.agent.hosting import Verdict
from skills_di.errors import UsageError
from skills_di.files import File
from skills_di.json_values import whole_characters
from skills_di.tools.hosting import random_call_id

LONGEST_ID, LONGEST_REASON, MOST_PARTS = 128, 10_000, 100
_OWN_FILE = re.compile(r"/files/([0-9a-f]{64})\Z")


class KeptFile(NamedTuple):
    """A file that the chat already has, as an edited message names it."""

    id: str
    media_type: object
    name: object
    """Its own, since the same bytes may have been sent under others."""


Given: TypeAlias = str | File | KeptFile


@dataclass(slots=True)
class Submission:
    """With neither a message nor verdicts, it asks the chat to go on."""

    chat_id: str
    message_id: str | None = None
    message: Sequence[Given] = ()
    again: bool = False
    """True if the message takes the place of one that has its id, and of all after that."""
    regenerate: Sequence[str] | None = None
    """The ids that may name the reply to be made again, or its question. With none, it is the latest."""
    verdicts: Sequence[Verdict] = ()
    run: str | None = None


def bad(problem: str) -> HTTPException:
    return HTTPException(400, f"{problem}. Nothing was changed.")


def read_object(body: bytes) -> dict[str, Any]:
    try:
        try:
            found = from_json(body, allow_inf_nan=False)
        except ValueError:  # The quick parser refuses half an emoji, which a browser may well send.
            found = json.loads(body.decode("utf-8-sig"), parse_constant=int)
    except (ValueError, RecursionError):
        raise bad("The body is not valid JSON in UTF-8, or nests too deeply") from None
    if not isinstance(found, dict):
        raise bad("The body must be a JSON object")
    return found


def objects(given: object, name: str) -> list[dict[str, Any]]:
    if given is None:
        return []
    if not (isinstance(given, list) and all(type(each) is dict for each in given)):
        raise bad(f"`{name}` must be a list of objects")
    return given


def parts_in(given: object, name: str) -> list[dict[str, Any]]:
    if len(parts := objects(given, name)) > MOST_PARTS:
        raise HTTPException(413, f"A message may have at most {MOST_PARTS} parts.")
    return parts


def last_message(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Instructions from a client count for nothing, wherever it puts them."""
    return next((each for each in reversed(messages) if each.get("role") not in ("system", "developer")), {})


def read_id(given: object, name: str) -> str:
    if not (isinstance(given, str) and 0 < len(given) <= LONGEST_ID and given.isprintable()):
        raise bad(f"`{name}` must be 1 to {LONGEST_ID} printable characters")
    return given


def id_or_new(given: object, name: str) -> str:
    return random_call_id() if given is None else read_id(given, name)


def read_chat_id(given: object, name: str) -> str:
    if "/" in (chat_id := read_id(given, name)) or chat_id in (".", ".."):
        raise bad(f"`{name}` is part of a URL, so it cannot have a slash or be only dots")
    return chat_id


def read_text(given: object, name: str) -> str:
    """Half an emoji becomes U+FFFD. To refuse it would lose the rest of the message."""
    if not isinstance(given, str):
        raise bad(f"`{name}` must be text")
    return whole_characters(given)


def read_verdict(call_id: object, approved: object, reason: object) -> Verdict:
    if not isinstance(approved, bool):
        raise bad("`approved` must be true or false")
    if len(text := read_text("" if reason is None else reason, "reason")) > LONGEST_REASON:
        raise HTTPException(413, f"A reason may have at most {LONGEST_REASON:,} characters.")
    return Verdict(read_id(call_id, "the approval's id"), approved, text)


def file_at(url: object, media_type: object, name: object) -> File | KeptFile:
    """From a data URL, or from one that this app gave out. Nothing is ever fetched."""
    if isinstance(url, str) and url[:5].lower() == "data:":
        header, comma, data = read_text(url[5:], "url").partition(",")
        if not comma:
            raise bad("A file's data URL has no comma")
        content = data if header.lower().endswith(";base64") else unquote_to_bytes(data)
        return file_of(content, media_type or header.partition(";")[0], name)
    if isinstance(url, str) and (own := _OWN_FILE.search(url[-100:])):
        return KeptFile(own[1], media_type, name)
    raise bad("A file must be sent inline, as a data URL or base64. This server fetches no URL")


def file_of(content: object, media_type: object, name: object) -> File:
    """`content` is bytes, or base64. A browser gives no type for a file that it does not know."""
    try:
        if not isinstance(content, bytes):
            content = binascii.a2b_base64("".join(read_text(content, "a file's data").split()), strict_mode=True)
    except ValueError:
        raise bad("A file's data is not base64") from None
    label = read_text(media_type or "application/octet-stream", "a file's media type")
    try:
        return File(content, label, None if name is None else read_text(name, "a file's name"))
    except UsageError as error:  # It speaks only of what the client sent.
        raise bad(f"A file was refused: {error}".removesuffix(".")) from None


def check_message(message: Sequence[Given], most_chars: int, most_bytes: int) -> None:
    chars, is_empty = 0, True
    for part in message:
        if isinstance(part, str):
            chars += len(part)
        elif isinstance(part, File) and part.size > most_bytes:
            raise HTTPException(413, f"A file may have at most {most_bytes:,} bytes, and one has {part.size:,}.")
        is_empty = is_empty and isinstance(part, str) and not part.strip()
    if chars > most_chars:
        raise HTTPException(413, f"A message may have at most {most_chars:,} characters, and this has {chars:,}.")
    if is_empty:
        raise bad("The message has no text and no file")
