"""Adding bundles to an offer. Where two tools have one name, the later is left out."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

from skills_di.tools.audit.logs import logger
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.bundles import Bundle
from skills_di.tools.offer import Guidance, Offer, Stock
from skills_di.tools.tool import blueprint_of

T = TypeVar("T")
_MOST_SETS = 32
_FEW_TOOLS = 32
"""Fewer cost little to read again, and so are not kept beyond their turn."""


class Recent:
    """What was made of the latest large sets of shelved tools, so that a turn need not go through each tool.

    Keys are compared and not hashed: two sequences of the same objects are found equal without a visit to any of them.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[object, Any]] = []
        """The latest first. It is replaced and never changed, so a race between threads only loses an entry."""

    def find(self, key: object) -> Any:
        entries = self._entries
        for position, entry in enumerate(entries):
            if entry[0] == key:
                self._entries = [entry, *entries[:position], *entries[position + 1 :]]
                return entry[1]
        return None

    def keep(self, key: object, tools: int, made: T) -> T:
        if tools >= _FEW_TOOLS:
            self._entries = [(key, made), *self._entries[: _MOST_SETS - 1]]
        return made


def gathered(offer: Offer, bundles: Sequence[Bundle], source: str, recent: Recent) -> Offer:
    """The offer with these bundles too. Those on a shelf become a stock."""
    by_shelf: dict[str | None, list[Bundle]] = {None: []}
    for bundle in bundles:
        by_shelf.setdefault(bundle.nesting.shelf, []).append(bundle)
    offer = offer.with_tools(*_merged(by_shelf.pop(None), offer.holds, source))
    for key, shelved in by_shelf.items():
        assert key is not None
        stock = _stock(shelved, frozenset(), offer.read_only, source, recent)
        if taken := offer.shared_names(stock):
            stock = _stock(shelved, taken, offer.read_only, source, recent)
        offer = offer.with_stock(Stock(key, stock), lasting=len(stock.tools) >= _FEW_TOOLS)
    return offer.with_shelves(tuple(shelf for bundle in bundles if bundle.held for shelf in bundle.shelves))


def _stock(bundles: list[Bundle], taken: frozenset[str], read_only: bool, source: str, recent: Recent) -> Offer:
    key = taken, read_only, [(bundle.tools, bundle.instructions) for bundle in bundles]
    if (stock := recent.find(key)) is None:
        stock = Offer(*_merged(bundles, taken.__contains__, source), read_only=read_only)
        recent.keep(key, len(stock.tools), stock)
    return cast(Offer, stock)


def _merged(
    bundles: Iterable[Bundle], is_taken: Callable[[str], bool], source: str
) -> tuple[dict[str, Blueprint], list[Guidance]]:
    tools: dict[str, Blueprint] = {}
    guidance = []
    for bundle in bundles:
        names = []
        for tool in map(blueprint_of, bundle.tools):
            if tool.name in tools or is_taken(tool.name):
                warn_of_clash(source, tool.name)
            else:
                tools[tool.name] = tool
                names.append(tool.name)
        if bundle.instructions and (names or not bundle.tools):
            guidance.append(Guidance(bundle.instructions, tuple(names)))
    return tools, guidance


@lru_cache(maxsize=256)
def warn_of_clash(loader: str, tool: str) -> None:
    logger.warning("`%s` gave a tool named `%s`, which is left out: an earlier tool has that name.", loader, tool)
