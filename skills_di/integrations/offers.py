"""What a host lists for one request."""

from collections.abc import Container
from functools import lru_cache
from typing import TypeVar

from skills_di.errors import DeclarationError
from skills_di.tools.hosting import (
    Blueprint,
    Offer,
    ScopesHook,
    Toolbox,
    View,
    blueprint_of,
    for_request,
    logger,
    view_of,
)

Request = TypeVar("Request")


def depends_on_caller(view: View) -> bool:
    """False if every caller is offered the declared tools, and none can be refused the list."""
    catalog = view.catalog
    return bool(
        catalog.loaders
        or catalog.declared().shelves
        or view.runtime.required
        or any(blueprint_of(tool).options.condition for tool in catalog.tools.values())
    )


async def offer_for(
    toolbox: Toolbox, hook: ScopesHook[Request] | None, request: Request, *, whole: bool = True
) -> Offer:
    """The offer under the hook's scopes. If it is the same for every caller, the hook is not asked.

    Args:
        whole: List the tools on shelves too. A framework refuses a call to a tool that it was not given, and has no
            session of ours in which to keep what has been revealed.
    """
    view = view_of(toolbox)
    await view.catalog.set_up()  # Some skills have no tools until then.
    if not depends_on_caller(view):
        return view.catalog.declared()
    return await view_of(await for_request(toolbox, hook, request)).offer(whole=whole)


def without_taken_names(offer: Offer, taken: Container[object]) -> list[Blueprint]:
    """The offered tools, except those named like one of the host's own, which no tenant's tool may replace."""
    for name in offer.tools:
        if name in taken:
            _warn_of_clash(name)
    return [tool for name, tool in offer.tools.items() if name not in taken]


@lru_cache(maxsize=256)
def _warn_of_clash(name: str) -> None:
    logger.warning("the toolbox's tool `%s` is left out: the agent has another tool of that name.", name)


def refuse_loaders(view: View, instead: str) -> None:
    """For an export that is a fixed list, which would lack the tools that loaders give."""
    if loaders := view.catalog.loaders:
        raise DeclarationError(
            f"as_tools() gives one fixed list, but this toolbox takes tools from the loader `{loaders[0].name}`, "
            f"which may give each run others. Use {instead} instead."
        )
