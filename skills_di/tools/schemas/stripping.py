"""Removing arguments from a definition that someone else wrote."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
_DEFINITIONS = ("$defs", "definitions")
_NOTES = ("title", "description", "default", "examples")
_ABOUT_OTHER_THINGS = ("type", "title", "description", "additionalProperties", "patternProperties", *_DEFINITIONS)


def folded(name: str) -> str:
    """One spelling for the names that differ only in case, `_` and `-`."""
    return name.casefold().replace("_", "").replace("-", "")


def description_without(text: str, names: Iterable[str]) -> str:
    """Many servers send a whole docstring. Remove the arguments' entries from it, in Google, NumPy or reST style."""
    for name in map(_any_spelling, names):
        head = rf"(?:[-*] )?`?{name}`? *(?:\(.*\))? *:|:(?:param|type) (?:.* )?{name}:"
        text = re.sub(rf"(?m)^([ \t]*)(?:{head}).*(?:\n\1[ \t]+\S.*)*\n?", "", text)
    return text


def _any_spelling(name: str) -> str:
    letters = [re.escape(letter) for letter in name if letter not in "_-"]
    return f"(?i:[_-]*{'[_-]*'.join(letters)}[_-]*)" if letters else re.escape(name)


def schema_without(schema: Schema, names: Collection[str]) -> Schema:
    """A valid schema with no trace of the names. A rule that involves one is dropped: the server still enforces it."""
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))

    def strip(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        kept: Schema = {}
        for key, value in part.items():
            if key == "properties":
                kept[key] = {name: inline(described) for name, described in value.items() if name not in names}
            elif key == "required":
                kept[key] = [name for name in value if name not in names]
            elif key in ("allOf", "$ref"):
                branches = value if key == "allOf" else [resolver.lookup(value).contents]
                kept.setdefault("allOf", []).extend(map(strip, branches))
            elif key in ("anyOf", "oneOf"):
                # A pinned argument may be all that told the branches of a `oneOf` apart.
                kept.setdefault("anyOf", []).extend(map(strip, value))
            elif key in _ABOUT_OTHER_THINGS:
                kept[key] = description_without(value, names) if key == "description" else inline(value)
            elif key not in ("minProperties", "maxProperties") and not mentions(value):
                kept[key] = value
        return kept

    def mentions(value: Any) -> bool:
        return any(folded(json.dumps(name)) in folded(json.dumps(value)) for name in names)

    def inline(part: Any) -> Any:
        """Some generators describe a property by pointing at another that is like it, which may be a pinned one."""
        if isinstance(part, list):
            return list(map(inline, part))
        if not isinstance(part, dict):
            return part
        if any(f"{part.get('$ref')}/".startswith(f"#/properties/{name}/") for name in names):
            target = resolver.lookup(part["$ref"]).contents
            shape = {k: v for k, v in target.items() if k not in _NOTES} if isinstance(target, dict) else {}
            return shape | {key: value for key, value in part.items() if key != "$ref"}
        return {key: inline(value) for key, value in part.items()}

    return _without_unused_definitions(strip(schema))


def _without_unused_definitions(schema: Schema) -> Schema:
    unused = {(section, name): part for section in _DEFINITIONS for name, part in schema.pop(section, {}).items()}
    references = list(_references(schema))
    for reference in references:
        for section, name in [key for key in unused if _leads_into(reference, *key, unused[key])]:
            part = schema.setdefault(section, {})[name] = unused.pop((section, name))
            references.extend(_references(part))
    return schema


def _leads_into(reference: str, section: str, name: str, part: Any) -> bool:
    if reference.startswith("#/"):
        return f"{unquote(reference)}/".startswith(f"#/{section}/{name.replace('~', '~0').replace('/', '~1')}/")
    return any(f'"{key}"' in json.dumps(part) for key in ("$id", "$anchor", "$dynamicAnchor"))


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        yield from (part[key] for key in ("$ref", "$dynamicRef") if isinstance(part.get(key), str))
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _references(inner)
