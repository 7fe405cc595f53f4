"""`Keeper`: building long-lived values once, and closing them in order."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Hashable, Iterable
from contextlib import closing
from contextvars import Context, ContextVar, copy_context
from types import MethodType
from typing import Any

from skills_di.errors import UsageError
from skills_di.injection.callables.signatures import name_of
from skills_di.injection.keepers.cell import Cell
from skills_di.injection.keepers.reads import NOT_LOADED, Reads
from skills_di.injection.keepers.recipes import Recipe
from skills_di.injection.plans.compiler import Mode
from skills_di.injection.plans.graph import Kept
from skills_di.injection.plans.injector import async_in_sync
from skills_di.injection.running.run import Run
from skills_di.injection.running.supervision import load, load_sync
from skills_di.injection.running.threads import lock, wait_for
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Scope, Variable, being_built, current_scope

Loop = asyncio.AbstractEventLoop | None
Steps = Generator[Cell | Variable, Any, Any]
"""Finding a value, written once for sync and async callers. It yields a cell or an implicit, and is sent its value."""


class Keeper(ABC):
    __slots__ = ("_cells", "secrets", "variables")

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.variables: dict[ContextVar[Any], Any] = {}
        """The raw context variables that `_load_implicits` set for an agent, or tools for a session."""
        self._cells: dict[Hashable, Cell] = {}

    @property
    def keeps_values(self) -> bool:
        return bool(self._cells)

    def install(self, scope: Scope) -> None:
        """Make the scope and this keeper's raw variables those of the current context."""
        if self.variables:
            for variable, value in tuple(self.variables.items()):
                variable.set(value)
        current_scope.set(scope)

    @abstractmethod
    def check(self, kept: Kept, scope: Scope) -> Recipe:
        """Raise now, with no loader run, if a call under this scope could not be given the value."""

    @abstractmethod
    def _find(self, kept: Kept, run: Run, scope: Scope, loop: Loop) -> Steps:
        """Return the value that is right for this scope."""

    def get(self, kept: Kept, run: Run, scope: Scope) -> Any:
        """The value, for sync code. If the run has a loop, this is a worker thread, and async loaders run there."""
        answer = None
        with closing(self._find(kept, run, scope, run.loop)) as steps:
            while True:
                try:
                    needed = steps.send(answer)
                except StopIteration as found:
                    return found.value
                if isinstance(needed, Cell):
                    run.note_use(needed)
                    answer = needed.value_sync()
                else:
                    answer = _load_if_possible(needed, run.loop)

    async def get_async(self, kept: Kept, run: Run, scope: Scope, blocking: bool = False) -> Any:
        """The value. With `blocking`, sync loaders run on a thread."""
        answer = None
        with closing(self._find(kept, run, scope, asyncio.get_running_loop())) as steps:
            while True:
                try:
                    needed = steps.send(answer)
                except StopIteration as found:
                    return found.value
                if isinstance(needed, Cell):
                    run.note_use(needed)
                    answer = await needed.value(blocking=blocking)
                else:
                    answer = await load(needed, copy_context(), blocking=blocking)

    def _usable(self, key: Hashable) -> Cell | None:
        cell = self._cells.get(key)
        return cell if cell is not None and cell.usable else None

    def _claim(self, key: Hashable, kept: Kept, recipe: Recipe, scope: Scope, loop: Loop) -> tuple[Cell, bool]:
        """The cell under this key, with one more user, and whether it is new. A new one is built under `scope`."""
        needs_loop = recipe.plan.mode is Mode.ASYNC
        with lock:
            cell = self._usable(key)
            if needs_loop and loop is None and not (cell and cell.built.done()):
                raise async_in_sync("this function", name_of(kept.loader))
            if cell is not None:
                refuse_waiting_for_itself(cell)
            is_new = cell is None
            if cell is None:
                context, reads = self._context(recipe, scope)
                self._add(key, cell := Cell(recipe.plan.function, context, loop if needs_loop else None, reads))
            cell.users += 1
        return cell, is_new

    @abstractmethod
    def _context(self, recipe: Recipe, scope: Scope) -> tuple[Context, Reads]:
        """To build a value in. It starts empty, so that the value cannot see the rest of its first caller's state."""

    def _add(self, key: Hashable, cell: Cell) -> None:
        def move_to_the_end(_: object) -> None:
            # A value is finished after those that it needs, so the reverse of this order is safe to close in.
            with lock:
                if self._cells.get(key) is cell:
                    self._cells[key] = self._cells.pop(key)

        self._cells[key] = cell
        cell.built.add_done_callback(move_to_the_end)

    def _retire(self, key: Hashable, cell: Cell) -> None:
        """Give the cell to no more calls. It stays listed until it has closed, so that `close` waits for it."""
        with lock:
            if self._cells.get(key) is cell:
                self._cells[cell] = self._cells.pop(key)
        cell.retire().add_done_callback(lambda _: self._forget(cell))

    def _forget(self, key: Hashable) -> None:
        with lock:
            self._cells.pop(key, None)

    def take_cells(self) -> list[Cell]:
        """Give up every cell, in the order in which to close them."""
        with lock:
            cells, self._cells = self._cells, {}
        return list(reversed(cells.values()))

    def keepers(self) -> list["Keeper"]:
        """Those that close when this one does, in order."""
        return [self]

    def cells(self) -> list[Cell]:
        """Its own, and those of the keepers that close with it."""
        with lock:
            return [cell for keeper in self.keepers() for cell in keeper._cells.values()]  # noqa: SLF001

    async def close(self, in_use: Container[Cell] = (), spare: Callable[[Cell], object] = id) -> None:
        """Close every value. If one fails, the rest still close before its error is raised.

        Those `in_use` are handed to `spare` instead, in the order in which to close them.
        """
        failures = []
        for keeper in self.keepers():
            for cell in keeper.take_cells():
                if cell in in_use:
                    spare(cell)
                elif (error := (await wait_for(cell.close())).error) is not None:
                    failures.append((error, cell.secrets))
        if failures:
            error, secrets = failures[0]
            secrets.keep_out_of(error)
            raise error


def with_what_they_need(cells: Iterable[Cell]) -> set[Cell]:
    found, pending = set(), list(cells)
    while pending:
        if (cell := pending.pop()) not in found:
            found.add(cell)
            pending += cell.needs
    return found


def refuse_waiting_for_itself(cell: Cell) -> None:
    if not cell.built.done() and cell in being_built.get():
        raise UsageError("a skill's setup or a long-lived loader called something that waits for it to end.")


def is_method_of(instance: object, loader: object) -> bool:
    return isinstance(loader, MethodType) and loader.__self__ is instance


def pass_on_reads(cell: Cell, scope: Scope) -> None:
    """If another value of the same kind is being built from this one, it depends on whatever this one read."""
    if (building := being_built.get()) and building[-1].reads.is_shared == cell.reads.is_shared:
        building[-1].reads.note_all(scope, cell.reads)


def _load_if_possible(implicit: Variable, loop: Loop) -> Any:
    try:
        return load_sync(implicit, loop)
    except UsageError:  # Its loader is async, and this is sync code on the event loop.
        return NOT_LOADED
