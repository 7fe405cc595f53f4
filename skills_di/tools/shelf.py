"""`Shelf`: what a skill keeps out of the model's requests until one of its tools reveals it."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import Any

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.settings import Setting, is_loader
from skills_di.plain_arguments import require_values
from skills_di.tools.calling.current import running_call
from skills_di.tools.calling.frame import Active, Frame, active
from skills_di.tools.offer import MountedShelf, Offer
from skills_di.tools.revealed import reveal, revealed_in
from skills_di.tools.tool import Tool

instructing: ContextVar[MountedShelf | None] = ContextVar("skills_di.instructing", default=None)
"""The shelf whose instructions are being loaded."""


class Shelf:
    """Holds tools and instructions that stay out of the model's requests until a tool reveals them.

    A skill returns its shelf from `extra_tools`. The shelf's tools are declared and can be called, but the model is
    sent only those that its session has revealed. Only that skill's own tools, and the loader of `instructions`, may
    call the methods. Anywhere else they raise `UsageError`.

    Args:
        name: Sessions store what they have revealed under this name, so it must not change.
        items: Skills, tools and `IgnoreDepends(loader)`, as in `skills=`.
        instructions: A loader that runs before each request, and gives a text or a list of texts for the system prompt.
            If the request already has a text as a tool's result, that text is left out.
        preview: Text that replaces the instructions where no loader runs, as in `toolbox.instructions`.
    """

    def __init__(
        self, name: str, items: Iterable[Any] = (), *, instructions: Callable[..., Any] | None = None, preview: str = ""
    ) -> None:
        require_values(name=name, preview=preview)
        if not (isinstance(name, str) and name and isinstance(preview, str)):
            raise DeclarationError('a Shelf needs a name, as in Shelf("reports", [...]), and its preview is text.')
        if not isinstance(items, Iterable) or isinstance(items, str) or hasattr(items, "prefixed"):
            raise DeclarationError('a Shelf takes a list of skills and tools, as in Shelf("reports", [...]).')
        if not (instructions is None or is_loader(instructions)):
            raise DeclarationError("a Shelf's instructions= takes a loader. Put fixed ones in the skill's docstring.")
        self._items = tuple(items)
        self._mounted = MountedShelf(name, "", (), instructions and Setting(instructions, "instructions"), preview)

    async def tools(self) -> tuple[Tool, ...]:
        """Return the shelf's tools that the current scope may call, whether or not they are revealed."""
        now, key = self._find()
        assert now.frame.candidates is not None
        stocks = [stock.offer for stock in now.frame.candidates[1].stocks if stock.key == key]
        ask = partial(now.frame.holds, effects=now.effects)
        return sum([_faces(await stock.narrowed(ask)) for stock in stocks], ())

    def reveal(self, names: Iterable[str]) -> None:
        """Record these names in the session, the most important first. A named tool is offered from the next request.

        The names are committed with the call's result. Give the revealing tool `parallel=False`. Otherwise, if one
        reply calls it twice, the call that ends last undoes the other's names.
        """
        listed = [] if isinstance(names, str) else list(names)
        if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
            raise UsageError('reveal takes a list of names, as in reveal(["track_parcel"]).')
        if running_call() is None:
            raise UsageError("only a tool can reveal something, while it is called through a session or a Toolbox.")
        reveal(*self._find(), listed)

    def revealed(self) -> list[str]:
        """Return the names revealed in this session, the latest first. A nested agent has none of its caller's."""
        now, key = self._find()
        entries = sorted(revealed_in(now.frame, now.effects), key=lambda entry: -entry.time)
        return [entry.name for entry in entries if entry.shelf == key]

    def _find(self) -> tuple[Active, str]:
        """The call or loader that is running, and this shelf's key there, which has its skill's prefix."""
        now, name = active.get(), self._mounted.name
        if now is not None and now.blueprint is None and (mounted := instructing.get()) and mounted.name == name:
            return now, mounted.key
        if now is not None and now.blueprint is not None:
            for mounted in _shelves_of(now.frame):
                if mounted.name == name and now.blueprint.name in mounted.skill_tools:
                    return now, mounted.key
        raise UsageError(
            f"the shelf `{name}` can be used only by the tools of the skill whose extra_tools() gives it, while a "
            "session or a Toolbox that has the skill calls them."
        )


def _faces(offer: Offer) -> tuple[Tool, ...]:
    if offer.faces is None:
        offer.faces = tuple(map(Tool, offer.tools.values()))
    return offer.faces


def _shelves_of(frame: Frame) -> tuple[MountedShelf, ...]:
    return frame.candidates[1].shelves if frame.candidates else ()


def contents_of(shelf: Shelf) -> tuple[MountedShelf, tuple[Any, ...]]:
    """The shelf as an offer knows it, but with no prefix or skill yet, and its items."""
    return shelf._mounted, shelf._items  # noqa: SLF001
