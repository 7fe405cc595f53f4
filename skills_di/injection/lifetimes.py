"""Values that an agent or a session keeps until it closes."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import Context, ContextVar
from typing import Any, Literal, NamedTuple, TypeVar

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables.signatures import LIFETIME, Kind, Signature, key_of, name_of
from skills_di.injection.plans import chains
from skills_di.injection.plans.compiler import Mode, Writer
from skills_di.injection.plans.graph import Kept, Resolver, Source
from skills_di.injection.plans.injector import Plan, async_in_sync, first_unbound, make_plan
from skills_di.injection.running.run import Run
from skills_di.injection.running.threads import Outcome, capture, pool, wait_for
from skills_di.injection.state import NO_SCOPE, Defaults, Override, Scope, Variable, current_scope, remember

L = TypeVar("L", bound=Callable[..., Any])
_building: ContextVar[tuple[Future[Any], ...]] = ContextVar("skills_di.building", default=())


def lifetime(owner: Literal["agent", "session"]) -> Callable[[L], L]:
    """Keep a loader's value, such as a pool or a client, until the agent or the session closes.

    It is built once, however many calls ask at once, and is shared between threads. It is built in a context that holds
    only its owner's bindings and gets no model argument, so it cannot keep one tenant's value for the next. Where there
    is no such owner, it lasts for one call.
    """
    if owner not in ("agent", "session"):
        raise DeclarationError('a lifetime is "agent" or "session", as in @lifetime("agent").')

    def mark(loader: L) -> L:
        if isinstance(loader, Variable):
            raise DeclarationError(f"the implicit `{loader.name}` cannot have a lifetime: it is bound, not built.")
        try:
            setattr(loader, LIFETIME, owner)
        except (AttributeError, TypeError):
            raise DeclarationError(
                f"@lifetime cannot mark `{name_of(loader)}` here. Put it on the definition, or on a wrapping function."
            ) from None
        return loader

    return mark


class _Recipe(NamedTuple):
    plan: Plan
    key: Hashable
    """The loader and the replacements that went into it."""
    implicits: tuple[Variable, ...]
    """Those that it is built from, at any depth."""


class _Cell:
    """One kept value, from the start of its building to the end of its clean-up."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self.loop = loop
        self.run = Run(loop, lasting=True)
        self.context = Context()
        self.built: Future[Outcome[Any]] = Future()
        self.closed: Future[Outcome[None]] = Future()
        self.task: asyncio.Task[None] | None = None
        self.inputs: tuple[Any, ...] = ()

    @property
    def usable(self) -> bool:
        return not self.closed.done() and not (self.loop and self.loop.is_closed())

    def build(self, plan: Plan) -> None:
        outcome = self.context.run(capture, plan.function, self.run, self.context[current_scope], (), {})
        if outcome.error is not None:
            self.context.run(capture, self.run.close, outcome.error)
            self.closed.set_result(Outcome())
        self.built.set_result(outcome)

    def start(self, plan: Plan) -> None:
        # In a task of its own: the first caller's cancellation must not fail the others, and some resources have to be
        # closed by the task that opened them.
        self.task = asyncio.get_running_loop().create_task(self._hold(plan), context=self.context)
        self.task.add_done_callback(self._abandoned)

    async def _hold(self, plan: Plan) -> None:
        failure = None
        try:
            self.built.set_result(Outcome(await plan.function(self.run, current_scope.get(), (), {})))
        except BaseException as error:
            failure = error
        else:
            if not (self.run.has_open_loaders or self.run.on_thread):
                self.task = None
                return
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:  # By `close`, or by the end of the event loop.
                # Or a task group that the loader holds would take its own exit for a cancellation from outside.
                while self.task is not None and self.task.uncancel():
                    pass
        try:
            await self.run.close_async(failure)
        except BaseException as error:
            self.closed.set_result(Outcome(error=None if failure else error))
        else:
            self.closed.set_result(Outcome())
        if failure is not None:
            self.built.set_result(Outcome(error=failure))

    def _abandoned(self, task: asyncio.Task[None]) -> None:
        if task.cancelled():  # Before its first step.
            self.closed.set_result(Outcome())
            self.built.set_result(Outcome(error=asyncio.CancelledError()))

    def close(self) -> Future[Outcome[None]]:
        """Start the clean-up, from any thread."""
        if not self.usable or (self.loop is not None and self.task is None and self.built.done()):
            done: Future[Outcome[None]] = Future()
            done.set_result(Outcome())
            return done
        if self.loop is None:
            self.built.add_done_callback(self._close_sync)
        else:
            self.loop.call_soon_threadsafe(self._close_async)
        return self.closed

    def _close_sync(self, _: object) -> None:
        if not self.closed.done():
            self.closed.set_result(self.context.run(capture, self.run.close, None))

    def _close_async(self) -> None:
        if self.task is not None and not self.run.closing:
            self.task.cancel()
        elif self.task is None and not self.closed.done():
            self.closed.set_result(Outcome())


class Owner:
    """An agent's or a session's bindings, and the long-lived values that are built from them."""

    __slots__ = ("_cells", "children", "identity", "level", "overrides", "parent", "secrets", "variables", "written")
    _lock = threading.Lock()

    def __init__(self, level: str, overrides: tuple[Override, ...] = (), parent: "Owner | None" = None) -> None:
        self.level = level
        self.parent = parent
        self.overrides = overrides
        self.identity: tuple[Override, ...] = ()
        """A session's identity is among its own bindings, whoever supplied it."""
        self.written: dict[Hashable, Override] = {}
        """Implicits that tools have set."""
        self.variables: dict[ContextVar[Any], Any] = {}
        """Raw context variables."""
        self.secrets: set[str] = set()
        self.children: dict[Owner, None] = {}
        """The sessions that have something to close."""
        self._cells: dict[Hashable, _Cell] = {}

    @property
    def keeps_values(self) -> bool:
        return bool(self._cells)

    def over(self, scope: Scope) -> Scope:
        """The scope with this owner's overrides on top."""
        scope = scope.owned_by(self)
        return scope.under(self.overrides, self.level, self) if self.overrides else scope

    def with_writes(self, scope: Scope) -> Scope:
        return scope.under(tuple(self.written.values()), "tool", self) if self.written else scope

    def install(self, scope: Scope) -> None:
        """Make the scope and this owner's raw variables those of the current context."""
        for variables in (self.parent.variables if self.parent else {}, self.variables):
            for variable, value in tuple(variables.items()):
                variable.set(value)
        current_scope.set(scope)

    def _own_scope(self) -> Scope:
        scope = self.over(self.parent.over(NO_SCOPE) if self.parent else NO_SCOPE)
        return self.with_writes(scope.under(self.identity, self.level, self) if self.identity else scope)

    def recipe(self, kept: Kept, inside: tuple[Hashable, ...] = ()) -> _Recipe:
        """Check that the value can be built from this owner's bindings alone, and say how."""
        scope, key = self._own_scope(), key_of(kept.loader)
        if key in inside:
            raise chains.cycle((*kept.chain, chains.Link(name_of(kept.loader), "")))
        recipe: _Recipe | None = scope.shape.plans.get((key, kept.providers))
        if recipe is None or recipe.plan.epoch != Defaults._epoch:
            epoch = Defaults._epoch
            resolver = Resolver(kept.loader, Signature(Kind.FUNCTION), scope)
            root = resolver.kept(kept)
            if (node := first_unbound(root)) is not None:
                raise chains.unbound(f"`{name_of(kept.loader)}`", node.name, node.chain, self.level)
            awaits = any(node.kind.is_async for node in root.walk())
            implicits = [node.variable for node in root.walk() if node.variable is not None]
            for node in root.walk():
                if node.source is Source.KEPT:
                    below = getattr(scope, node.target.level).recipe(node.target, (*inside, key))
                    awaits |= below.plan.mode is Mode.ASYNC
                    implicits += below.implicits if node.target.level == self.level else ()
            mode = Mode.ASYNC if awaits else Mode.SYNC
            writer = Writer(root.name, mode, for_model=False)
            plan = make_plan(writer, writer.value(root), mode, {}, epoch)
            recipe = _Recipe(plan, (key, *resolver.replacements), tuple(implicits))
            remember(scope.shape.plans, (key, kept.providers), recipe)
        return recipe

    def get(self, kept: Kept, loop: asyncio.AbstractEventLoop | None) -> Any:
        """The value, for sync code. A worker thread passes the loop on which an async loader may run."""
        recipe = self.recipe(kept)
        cell = self._cells.get(recipe.key)
        if recipe.plan.mode is Mode.ASYNC and loop is None and not (cell and cell.usable and cell.built.done()):
            raise async_in_sync("this function", name_of(kept.loader))
        cell, new = self._claim(recipe, loop)
        if new and cell.loop is not None:
            cell.loop.call_soon_threadsafe(cell.start, recipe.plan)
        elif new:
            cell.build(recipe.plan)
        return cell.built.result().unwrap()

    async def get_async(self, kept: Kept, blocking: bool = False) -> Any:
        recipe = self.recipe(kept)
        cell, new = self._claim(recipe, asyncio.get_running_loop())
        if new and cell.loop is not None:
            cell.start(recipe.plan)
        elif new and blocking:
            pool().submit(cell.build, recipe.plan)
        elif new:
            cell.build(recipe.plan)
        return (await wait_for(cell.built)).unwrap()

    def _claim(self, recipe: _Recipe, loop: asyncio.AbstractEventLoop | None) -> tuple[_Cell, bool]:
        cell, inputs = self._cells.get(recipe.key), self._inputs(recipe)
        if cell is not None and cell.usable and cell.inputs == inputs:
            if not cell.built.done() and cell.built in _building.get():
                raise UsageError("a skill's setup or a long-lived loader called something that waits for it to end.")
            return cell, False
        fresh = _Cell(loop if recipe.plan.mode is Mode.ASYNC else None)
        fresh.inputs = inputs
        fresh.context.run(_building.set, (*_building.get(), fresh.built))
        fresh.context.run(self.install, self._own_scope())
        fresh.built.add_done_callback(lambda _: self._order(recipe.key, fresh))
        with self._lock:
            if (cell := self._cells.get(recipe.key)) is not None and cell.usable:
                if cell.inputs == inputs:
                    return cell, False
                self._cells[cell] = self._cells.pop(recipe.key)  # A call may still be using it.
            self._cells[recipe.key] = fresh
            if self.parent is not None:
                self.parent.children[self] = None
        return fresh, True

    def _inputs(self, recipe: _Recipe) -> tuple[Any, ...]:
        """A session's bindings can change. A client must not go on with a credential that has been replaced."""
        if self.parent is None or not recipe.implicits:
            return ()
        bound = {override.key: override for override in self.overrides} | self.written
        return tuple(o.target if (o := bound.get(key)) and o.signature is None else None for key in recipe.implicits)

    def _order(self, key: Hashable, cell: _Cell) -> None:
        # A value is finished after those that it needs, so the reverse of this order is safe to close in.
        with self._lock:
            if self._cells.get(key) is cell:
                self._cells[key] = self._cells.pop(key)

    def retire(self) -> None:
        """Have every value built afresh when it is next needed. The old ones still close with the owner."""
        with self._lock:
            self._cells = {cell: cell for cell in self._cells.values()}

    def _take_cells(self) -> list[_Cell]:
        with self._lock:
            cells, self._cells = self._cells, {}
            if self.parent is not None:
                self.parent.children.pop(self, None)
        return list(reversed(cells.values()))

    async def close(self) -> None:
        """Close every kept value, its sessions' first. If one fails, the rest still close before it is raised."""
        errors = []
        for owner in (*self.children, self):
            for cell in owner._take_cells():
                errors.append((await wait_for(cell.close())).error)
        if (error := next(filter(None, errors), None)) is not None:
            raise error

    def abandon(self, after: Iterable[Future[Any]]) -> None:
        """Close, from a finaliser, which may run on any thread at any point and so must not take a lock or wait."""

        def close() -> None:
            wait(after)
            for cell in tuple(reversed(self._cells.values())):
                cell.close().result()
            self._take_cells()

        with suppress(RuntimeError):  # The interpreter is shutting down.
            threading.Thread(target=close, daemon=True).start()
