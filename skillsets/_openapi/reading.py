"""Reading a document's file, in JSON or YAML."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from skills_di.errors import DeclarationError
from skillsets._openapi.yaml_values import parse_yaml
from skillsets._western_text import looks_western

LARGEST = 128 * 1024 * 1024


def read_file(path: str | os.PathLike[str]) -> Any:
    if isinstance(path, str) and ("\n" in path or path.lower().startswith(("http://", "https://", "{"))):
        raise DeclarationError(
            "`document` is a file's path or a mapping, and nothing is ever fetched. Save it, or parse it first."
        )
    try:
        with Path(path).open("rb") as file:
            data = b"" if (is_huge := os.fstat(file.fileno()).st_size > LARGEST) else file.read(LARGEST + 1)
    except (OSError, ValueError) as error:
        raise DeclarationError(f"{path!s:.200} cannot be read: {getattr(error, 'strerror', error)}.") from error
    if is_huge or len(data) > LARGEST:
        raise DeclarationError(f"{path} is larger than the limit of {LARGEST:,} bytes.")
    with suppress(ValueError):  # Clean JSON is the usual case, and this reads it in half the time.
        return from_json(data)
    text = _decoded(data, path).lstrip("\ufeff").rstrip("\x1a\x00")
    try:
        return _parsed(text, is_json=Path(path).suffix.lower() == ".json")
    except ValueError as error:
        raise DeclarationError(f"{path} is not valid {error}.") from None
    except RecursionError:
        raise DeclarationError(f"{path} is nested too deeply.") from None


def _decoded(data: bytes, path: object) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if error.encoding == "utf-8" and looks_western(data):
            return data.decode("cp1252")
        line = data.count(b"\n", 0, error.start) + 1
        raise DeclarationError(f"line {line} of {path} is not {error.encoding} text. Save it as UTF-8.") from None


def _parsed(text: str, *, is_json: bool) -> Any:
    """By its content, since downloads are often misnamed. The name only settles whose error is reported."""
    if text[:1000].lstrip().startswith(("{", "//", "/*")):
        try:
            return json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            if is_json:
                raise ValueError(f"JSON: {error}. JSON has no comments or trailing commas") from None
    try:
        return parse_yaml(text)
    except ValueError as error:
        raise ValueError(f"YAML: {error}") from None
