"""Adding bundles to an offer. Where two tools have one name, the later is left out."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

from skills_di.injection.running.threads import lock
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
    """What was made of the latest large sets of shelved tools, so that a turn need not go through each tool."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}

    def get(self, key: Hashable, tools: int, make: Callable[[], T]) -> T:
        if tools < _FEW_TOOLS:
            return make()
        made: T = self._made.get(key) or make()
        with lock:
            self._made.pop(key, None)
            self._made[key] = made
            # Dropped after the lock is released, as that may run finalisers.
            _oldest = self._made.pop(next(iter(self._made))) if len(self._made) > _MOST_SETS else None
        return made


def gathered(offer: Offer, bundles: Sequence[Bundle], source: str, recent: Recent) -> Offer:
    """The offer with these bundles too. Those on a shelf become a stock."""
    by_shelf: dict[str | None, list[Bundle]] = {None: []}
    for bundle in bundles:
        by_shelf.setdefault(bundle.place.shelf, []).append(bundle)
    offer = offer.with_tools(*_merged(by_shelf.pop(None), offer.holds, source))
    for key, shelved in by_shelf.items():
        assert key is not None
        contents = tuple((bundle.tools, bundle.instructions) for bundle in shelved)
        count, make = sum(len(bundle.tools) for bundle in shelved), partial(_stock, offer, shelved, source)
        stock = recent.get((contents, offer.read_only), count, make)
        if taken := offer.shared_names(stock):
            stock = recent.get((contents, offer.read_only, taken), count, partial(make, taken))
        offer = offer.with_shelves(stocks=(Stock(key, stock),))
    return offer.with_shelves(shelves=tuple(shelf for bundle in bundles if bundle.held for shelf in bundle.shelves))


def _stock(offer: Offer, bundles: Iterable[Bundle], source: str, taken: Collection[str] = ()) -> Offer:
    return Offer(*_merged(bundles, taken.__contains__, source), read_only=offer.read_only)


def _merged(
    bundles: Iterable[Bundle], is_taken: Callable[[str], bool], source: str
) -> tuple[dict[str, Blueprint], list[Guidance]]:
    tools: dict[str, Blueprint] = {}
    guidance = []
    for bundle in bundles:
        names = []
        for tool in map(blueprint_of, bundle.tools):
            if tool.name in tools or is_taken(tool.name):
                _warn_of_clash(source, tool.name)
            else:
                tools[tool.name] = tool
                names.append(tool.name)
        if bundle.instructions and (names or not bundle.tools):
            guidance.append(Guidance(bundle.instructions, tuple(names)))
    return tools, guidance


@lru_cache(maxsize=256)
def _warn_of_clash(loader: str, tool: str) -> None:
    logger.warning("`%s` gave a tool named `%s`, which is left out: an earlier tool has that name.", loader, tool)
