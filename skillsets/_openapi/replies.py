"""Sending a request, and what its reply comes to for the model. The document has no say in that."""

import re
from contextlib import suppress
from email.message import Message
from typing import Any

import httpx2
from pydantic_core import from_json

from skills_di import File, ToolError
from skills_di.errors import UsageError
from skillsets._openapi.connections import Connections
from skillsets._openapi.styles import as_json

LARGEST = 20 * 1024 * 1024
LARGEST_JSON = 2 * 1024 * 1024
"""More than this is kept as text: the model sees only its start, and parsing it would hold up the event loop."""
ERROR_CHARS = 2000
_UNKNOWN = "It may or may not have taken effect: outcome unknown. Check before trying it again."
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_TEXT_TYPE = re.compile(r"text/.*|.*(json|xml|yaml|javascript|urlencoded|graphql)")
_FILE_TYPE = re.compile(r"(image|audio|video)/.*|application/pdf")
_WORD = re.compile(r"\A[^\s\"'<>,]*")
_LONGEST_SECRET = 8192
_TELLING_HEADERS = ("content-type", "content-length", "last-modified", "etag", "location")


async def exchange(connections: Connections, request: httpx2.Request, *, writes: bool) -> Any:
    """Errors name no address, since the model reads them. Nothing is ever sent twice."""
    try:
        async with connections.send(request) as response:
            data, problem = await _read(response, LARGEST if response.is_success else 64 * 1024)
    except _NEVER_SENT as error:
        raise ToolError("The API cannot be reached. Nothing was sent.") from error
    except httpx2.TransportError as error:
        raise ToolError(f"The API gave no reply. {_UNKNOWN if writes else ''}".rstrip()) from error
    if not response.is_success:
        raise ToolError(_failure(response, data, writes))
    said = _text(response, data)
    if problem:
        # A write has been done by now, and an error would invite the model to repeat it.
        notice = f"The API answered with status {response.status_code}, but its reply {problem}."
        if not (writes or said):
            raise ToolError(notice)
        return f"{notice} It begins:\n{_start_of(said, min(len(said) - 1, LARGEST_JSON))}" if said else notice
    if not data:
        headers = {name: response.headers[name][:500] for name in _TELLING_HEADERS if name in response.headers}
        told = headers if request.method == "HEAD" else {name: headers[name] for name in headers if name == "location"}
        return {"status": response.status_code} | told
    return _file(response, data) if said is None else _value(response, said)


async def _read(response: httpx2.Response, most: int) -> tuple[bytes, str]:
    """What arrived, once it is decompressed, and why that is not all."""
    data = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            data += chunk
            if len(data) > most:
                return bytes(data[:most]), f"is larger than the limit of {most:,} bytes"
    except httpx2.HTTPError:
        return bytes(data), "broke off"
    return bytes(data), ""


def _media_type(response: httpx2.Response) -> str:
    declared: str = response.headers.get("Content-Type", "")
    return declared.partition(";")[0].strip().lower()


def _text(response: httpx2.Response, data: bytes) -> str | None:
    """None for a file. Servers often call text a stream of bytes, so the content has a say."""
    if _FILE_TYPE.fullmatch(kind := _media_type(response)) or data.startswith(b"%PDF-"):
        return None
    with suppress(LookupError, ValueError):
        said = data.decode(response.charset_encoding or "utf-8").lstrip("\ufeff")
        if "\0" not in said:
            return said
    return data.decode(errors="replace") if _TEXT_TYPE.fullmatch(kind) and b"\0" not in data else None


def _value(response: httpx2.Response, said: str) -> Any:
    if len(said) <= LARGEST_JSON and (said.startswith(("{", "[")) or _media_type(response).endswith("json")):
        with suppress(ValueError, TypeError):
            return from_json(said, allow_inf_nan=False)
    return said


def _file(response: httpx2.Response, data: bytes) -> File:
    disposition = Message()
    disposition["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    for kind, name in (
        (_media_type(response), disposition.get_filename()),
        ("application/octet-stream", disposition.get_filename()),
    ):
        with suppress(UsageError):  # The bytes are not what their label, or their name, says.
            return File(data, kind, name)
    return File(data, "application/octet-stream")


def _failure(response: httpx2.Response, data: bytes, writes: bool) -> str:
    status = response.status_code
    parts = [f"The API answered with status {status} {httpx2.codes.get_reason_phrase(status)}".rstrip() + "."]
    if 300 <= status < 400 and status != 304:
        parts.append("Redirects are not followed.")
    # A gateway says 502 or 504 when the server behind it gave no reply. A form's success is often a 302 or a 303.
    if writes and status in (302, 303, 502, 504):
        parts.append(_UNKNOWN)
    if (wait := response.headers.get("Retry-After", "")).isdecimal() and len(wait) < 10:
        parts.append(f"Try again in {wait} s.")
    if said := _text(response, data):
        # Written again, because a secret that the server has spelt with escapes would not be recognised.
        value = _value(response, said)
        parts.append(_start_of(value if isinstance(value, str) else as_json(value), ERROR_CHARS))
    return " ".join(parts)


def _start_of(said: str, most: int) -> str:
    """Cut between words: secrets are hidden later, and half of one would not be recognised."""
    if len(said) <= most:
        return said
    before, after = (len(_WORD.findall(part)[0]) for part in (said[:most][::-1], said[most:]))
    return f"{said[: most - before if before + after <= _LONGEST_SECRET else most]} [cut]"
