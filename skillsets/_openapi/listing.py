"""Finding a document's operations, naming them, and choosing among them."""

import difflib
import logging
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from skills_di.errors import DeclarationError
from skillsets._openapi.document import Document, Node, Unusable, mapping, sequence, text

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
logger = logging.getLogger("skills_di")


class Listed(NamedTuple):
    name: str
    method: str
    path: str
    item: Node
    """What the path's operations share."""
    declared: Node

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        return [text(tag) for tag in sequence(self.declared.get("tags"))]


def warn_left_out(name: str, reason: object) -> None:
    # As a repr, since the document's text must not reach a terminal as escape codes.
    logger.warning("OpenAPI: %.200r is left out: %s.", name, repr(str(reason).rstrip("."))[1:-1])


def list_operations(document: Document) -> list[Listed]:
    """Names are given before any is chosen, so that a filter never changes which operation a name means."""
    found = list(_as_declared(document))
    ids, taken = {each.name for each in found}, set()
    for position, each in enumerate(found):
        if not each.name or each.name in taken:
            stem = name = "_".join(filter(None, (each.name, each.method.lower(), *re.findall(r"\w+", each.path))))
            number = 1
            while name in ids or name in taken:
                name = f"{stem}_{(number := number + 1)}"
            found[position] = each = each._replace(name=name)
        taken.add(each.name)
    return found


def _as_declared(document: Document) -> Iterator[Listed]:
    for path, given in mapping(document.root.get("paths")).items():
        if text(path).startswith("x-"):
            continue
        try:
            item = document.resolved(given)
        except Unusable as reason:
            warn_left_out(text(path), reason)
            continue
        for method, declared in item.items():
            if text(method).lower() in _METHODS:
                name = text(mapping(declared).get("operationId")).strip()
                yield Listed(name, method.upper(), text(path), item, mapping(declared))


def chosen(found: list[Listed], operations: Any, tags: Any) -> list[Listed]:
    """Those that either filter names, or all if there is none."""
    if operations is None and tags is None:
        return found
    names = _checked("operations", operations, [name for each in found for name in (each.name, each.route)])
    wanted = _checked("tags", tags, [tag for each in found for tag in each.tags])
    return [each for each in found if each.name in names or each.route in names or wanted.intersection(each.tags)]


def _checked(option: str, given: Any, known: Collection[str]) -> set[str]:
    if given is None:
        return set()
    names: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(name, str) for name in names):
        raise DeclarationError(f'{option}= takes a list of names, as in {option}=["..."].')
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, dict.fromkeys(known), n=5, cutoff=0)
            raise DeclarationError(f"{option}= names {name!r}, which the document lacks. The nearest are: {nearest}.")
    return set(names)
