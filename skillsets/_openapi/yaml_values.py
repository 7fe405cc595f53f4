"""YAML as OpenAPI means it: only JSON's values, and keys that are text.

PyYAML's own loaders follow YAML 1.1, where `no` is false, `2024-01-31` is a date and `12:30` is 750. They also recurse
in C, and copy what is merged. So only its parser is used here.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

_DEEPEST = 200
_MOST_MERGED = 1_000_000
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?([eE][-+]?[0-9]{1,3})?")
_MERGE = object()


@dataclass(slots=True)
class _Open:
    """A list or a mapping whose end has not been reached."""

    value: Any
    key: object = None
    merged: list[Any] = field(default_factory=list)


def parse_yaml(text: str) -> Any:
    """An alias gives the anchor's own object, so a small file never makes a large value. Raises `ValueError`."""
    builder = _Builder()
    try:
        for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            try:
                builder.take(event)
            except ValueError as error:
                raise ValueError(f"line {event.start_mark and event.start_mark.line + 1} {error}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = ". Indent with spaces, not tabs" if "\t" in "".join(text.splitlines()[line - 1 : line]) else ""
        raise ValueError(f"at line {line}, {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    documents = [document for document in builder.open[0].value if document is not None]
    if len(documents) > 1:
        raise ValueError("it holds several documents. Keep one to a file")
    return documents[0] if documents else None


class _Builder:
    def __init__(self) -> None:
        self.open = [_Open([])]
        self._anchors: dict[str, Any] = {}
        self._merged = 0

    def take(self, event: Any) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            self._merge(self.open.pop())
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"uses *{event.anchor}, which has no anchor before it")
            self._add(self._anchors[str(event.anchor)])
        elif isinstance(event, yaml.NodeEvent):
            value: Any
            if isinstance(event, yaml.ScalarEvent):
                self._add(value := self._scalar(event))
            else:
                self._add(value := {} if isinstance(event, yaml.MappingStartEvent) else [])
                self.open.append(_Open(value))
                if len(self.open) > _DEEPEST:
                    raise ValueError(f"is nested more than {_DEEPEST} deep")
            if event.anchor is not None:
                self._anchors[event.anchor] = value

    def _scalar(self, event: Any) -> Any:
        text, parent = event.value, self.open[-1]
        is_plain = not event.style and event.tag not in ("!", "tag:yaml.org,2002:str")
        if parent.key is None and isinstance(parent.value, dict):
            return _MERGE if is_plain and text == "<<" else text
        if is_plain and text in _WORDS:
            return _WORDS[text]
        if is_plain and (number := _NUMBER.fullmatch(text)):
            return float(text) if number[1] or number[2] else int(text)
        return text

    def _add(self, value: Any) -> None:
        parent = self.open[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is None:
            # `example: {{ placeholder }}` has a mapping for a key, and should not cost the whole document.
            parent.key = "" if isinstance(value, dict | list) else value if value is _MERGE else str(value)
        else:
            if parent.key is _MERGE:
                parent.merged.append(value)
            else:
                parent.value[parent.key] = value
            parent.key = None

    def _merge(self, closed: _Open) -> None:
        for source in (each for given in closed.merged for each in (given if isinstance(given, list) else [given])):
            if not isinstance(source, dict):
                raise ValueError("ends a mapping whose << is not given mappings")
            self._merged += 1 + len(source)
            if self._merged > _MOST_MERGED:
                raise ValueError(f"passes the limit of {_MOST_MERGED:,} keys that << may copy")
            for key, value in list(source.items()):
                closed.value.setdefault(key, value)
