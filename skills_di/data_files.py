"""Reading the JSON and TOML files that people edit: definitions, snippets and manifests."""

import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from skills_di.errors import DeclarationError

FilePath = str | os.PathLike[str]
LARGEST = 16 * 1024 * 1024


def read_json(path: FilePath) -> Any:
    """Raises `DeclarationError`, with the file's name and the fault, if it is not strict JSON with unique keys."""
    return _read(path, "JSON", lambda text: json.loads(text, object_pairs_hook=_unique, parse_constant=_no_constant))


def read_toml(path: FilePath) -> Any:
    import tomllib

    return _read(path, "TOML", tomllib.loads)


def _read(path: FilePath, kind: str, parse: Callable[[str], Any]) -> Any:
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST + 1)
    except (OSError, TypeError, ValueError) as error:
        raise DeclarationError(f"{path!s:.200} cannot be read: {getattr(error, 'strerror', error)}.") from error
    if len(data) > LARGEST:
        raise DeclarationError(f"{path} is larger than the limit of {LARGEST:,} bytes. Split it.")
    try:
        # UTF-8, or the UTF-16 that Windows tools write, with or without a byte order mark.
        text = data.decode(json.detect_encoding(data))
        return parse(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DeclarationError(f"line {line} of {path} is not {error.encoding} text. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        rest = error.doc[error.pos : error.pos + 20]
        found = f"has {rest!r}. JSON has no comments or trailing commas" if rest else "ends"
        raise DeclarationError(f"{path} is not valid JSON: {error}, where the file {found}.") from None
    except ValueError as error:
        raise DeclarationError(f"{path} is not valid {kind}: {error}.") from None
    except RecursionError:
        raise DeclarationError(f"{path} is nested too deeply.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.100} appears twice in one object")
    return members


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
