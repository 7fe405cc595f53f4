"""`Keeper`: the long-lived values of one agent or one session."""

import asyncio
from collections.abc import Hashable
from contextvars import Context, ContextVar, copy_context
from typing import Any

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables.hints import location
from skills_di.injection.callables.signatures import EMPTY, name_of
from skills_di.injection.plans import chains
from skills_di.injection.plans.compiler import Mode
from skills_di.injection.plans.graph import Kept
from skills_di.injection.plans.injector import async_in_sync
from skills_di.injection.plans.recipes import Recipe, building_scope, recipe_for
from skills_di.injection.running.cell import Cell
from skills_di.injection.running.reads import Reads
from skills_di.injection.running.run import Run
from skills_di.injection.running.supervision import load, load_sync
from skills_di.injection.running.threads import lock, pool, wait_for
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import NO_SCOPE, Override, Scope, Variable, being_built, current_scope, default_of
from skills_di.injection.values import same


class Keeper:
    """Holds the long-lived values of an agent or, if it is given the agent's keeper, of one of its sessions."""

    __slots__ = ("_cells", "agent", "overrides", "scope", "secrets", "sessions", "variables")

    def __init__(self, agent: "Keeper | None" = None) -> None:
        self.agent = agent
        self.secrets: Secrets = Secrets(agent.secrets if agent else None)
        self.variables: dict[ContextVar[Any], Any] = {}
        """The raw context variables that `_load_implicits` set for an agent, or tools for a session."""
        self.sessions: dict[Keeper, None] = {}
        """An agent's sessions that have something to close."""
        self.overrides: tuple[Override, ...] = ()
        self.scope = NO_SCOPE
        """An agent's own bindings, with nothing beneath them."""
        self._cells: dict[Hashable, Cell] = {}

    @property
    def keeps_values(self) -> bool:
        return bool(self._cells or self.sessions)

    def bind(self, overrides: tuple[Override, ...]) -> None:
        """Give an agent its overrides, weakest first."""
        self.overrides = overrides
        self.scope = self.over(NO_SCOPE)

    def over(self, caller: Scope) -> Scope:
        """A caller's scope with this agent's overrides on top."""
        scope = caller.kept_by(self, None, self.secrets)
        return scope.under(self.overrides, "agent", self) if self.overrides else scope

    def install(self, scope: Scope) -> None:
        """Make the scope, and the agent's and the session's raw variables, those of the current context."""
        for variables in (self.agent.variables if self.agent else {}, self.variables):
            for variable, value in tuple(variables.items()):
                variable.set(value)
        current_scope.set(scope)

    def check(self, kept: Kept, scope: Scope) -> Recipe:
        """Raise now, with no loader run, if a call under this scope could not be given the value."""
        recipe = recipe_for(kept, scope)
        for needed in recipe.shared:
            scope.agent.check(needed, scope)
        if self.agent is None and scope is not self.scope:
            self._check_shareable(kept, recipe, scope)
        return recipe

    def _check_shareable(self, kept: Kept, recipe: Recipe, scope: Scope) -> None:
        """An agent's value is built without the call's bindings. That is wrong if the call binds what it reads."""
        if (cell := self._cells.get(recipe.key)) is not None and cell.usable:
            reads = cell.reads
        else:
            reads = Reads(self.scope)
            for node in recipe.implicits:
                if node.variable is not None and not node.origin:
                    reads.note(self.scope, node.variable, default_of(node.variable))
        if (implicit := reads.first_changed(scope, {})) is not None:
            raise _not_shareable(kept, recipe, implicit)
        for variable in recipe.variables:
            if variable not in self.variables and not same(_value_of(variable), Context().run(_value_of, variable)):
                raise _not_shareable(kept, recipe, variable)

    def get(self, kept: Kept, run: Run, scope: Scope) -> Any:
        """The value, for sync code. If the run has a loop, this is a worker thread, and async loaders run there."""
        recipe = self.check(kept, scope)
        cannot_await = recipe.plan.mode is Mode.ASYNC and run.loop is None
        while True:
            cell, is_new = self._claim(kept, recipe, run, scope, run.loop)
            if is_new and cell.loop is not None:
                cell.loop.call_soon_threadsafe(cell.start)
            elif is_new:
                cell.build()
            value = cell.built.result().unwrap()
            doubtful = () if cannot_await or self._is_certain(is_new, scope) else cell.reads.to_load(scope)
            if self._accept(kept, recipe, cell, is_new, scope, {one: load_sync(one, run.loop) for one in doubtful}):
                return value

    async def get_async(self, kept: Kept, run: Run, scope: Scope, blocking: bool = False) -> Any:
        """The value. With `blocking`, sync loaders run on a thread."""
        recipe = self.check(kept, scope)
        while True:
            cell, is_new = self._claim(kept, recipe, run, scope, asyncio.get_running_loop())
            if is_new and cell.loop is not None:
                cell.start()
            elif is_new and blocking:
                pool().submit(cell.build)
            elif is_new:
                cell.build()
            value = (await wait_for(cell.built)).unwrap()
            doubtful = () if self._is_certain(is_new, scope) else cell.reads.to_load(scope)
            loaded = {one: await load(one, copy_context(), blocking=blocking) for one in doubtful}
            if self._accept(kept, recipe, cell, is_new, scope, loaded):
                return value

    def _claim(
        self, kept: Kept, recipe: Recipe, run: Run, scope: Scope, loop: asyncio.AbstractEventLoop | None
    ) -> tuple[Cell, bool]:
        """The value's cell, which the run then holds open. If it is new, the caller has to start building it."""
        inputs = self._inputs(recipe, scope)
        needs_loop = recipe.plan.mode is Mode.ASYNC
        with lock:
            old = self._cells.get(recipe.key)
            if old is not None and old.usable and len(inputs) == len(old.inputs) and all(map(same, inputs, old.inputs)):
                cell, is_new = old, False
                if not cell.built.done() and cell in being_built.get():
                    raise UsageError(
                        "a skill's setup or a long-lived loader called something that waits for it to end."
                    )
            else:
                cell, is_new = (
                    Cell(recipe.plan, self._context(kept, recipe, scope), loop if needs_loop else None, inputs),
                    True,
                )
            if needs_loop and loop is None and not cell.built.done():
                raise async_in_sync("this function", name_of(kept.loader))
            if is_new:
                self._add(recipe.key, cell)
            if self.agent is not None:
                cell.users += 1
                run.enter(cell)
        if is_new and old is not None and old.usable:
            self._retire(old)
        return cell, is_new

    def _inputs(self, recipe: Recipe, scope: Scope) -> tuple[Any, ...]:
        """What, besides implicits, can differ from one call to the next. For an agent's value, nothing can."""
        if self.agent is None:
            return ()
        return *(slot.entry_in(scope).override.target for slot in recipe.replaced), *map(_value_of, recipe.variables)

    def _context(self, kept: Kept, recipe: Recipe, scope: Scope) -> Context:
        """It starts empty, so that the value neither sees nor keeps alive the rest of its first caller's state."""
        context = Context()
        context.run(self.install, building_scope(kept, scope))
        if self.agent is not None:
            caller = copy_context()
            for variable in filter(caller.__contains__, recipe.variables):
                context.run(variable.set, caller[variable])
        return context

    def _is_certain(self, is_new: bool, scope: Scope) -> bool:
        """True if the value was built under this very scope, so that there is nothing to compare."""
        return scope is self.scope if self.agent is None else is_new

    def _accept(
        self, kept: Kept, recipe: Recipe, cell: Cell, is_new: bool, scope: Scope, loaded: dict[Variable, Any]
    ) -> bool:
        """True if the built value is right for this scope. If not, a session's is retired, and an agent's raises."""
        changed = None if self._is_certain(is_new, scope) else cell.reads.first_changed(scope, loaded)
        if changed is not None and self.agent is None:
            raise _not_shareable(kept, recipe, changed)
        if changed is not None:
            self._retire(cell)
            return False
        # A value that is being built from this one depends on whatever this one read.
        if (building := being_built.get()) and (building[-1].scope.session is None) == (self.agent is None):
            for implicit, (value, _) in tuple(cell.reads.values.items()):
                building[-1].reads.note(scope, implicit, value)
        return True

    def _add(self, key: Hashable, cell: Cell) -> None:
        def move_to_the_end(_: object) -> None:
            # A value is finished after those that it needs, so the reverse of this order is safe to close in.
            with lock:
                if self._cells.get(key) is cell:
                    self._cells[key] = self._cells.pop(key)

        self._cells[key] = cell
        cell.built.add_done_callback(move_to_the_end)
        if self.agent is not None:
            self.agent.sessions[self] = None

    def _retire(self, cell: Cell) -> None:
        """Give the cell to no more calls. It stays listed until it has closed, so that `close` waits for it."""
        with lock:
            self._cells = {cell if other is cell else key: other for key, other in self._cells.items()} | {cell: cell}
        cell.retire().add_done_callback(lambda _: self._forget(cell))

    def _forget(self, cell: Cell) -> None:
        with lock:
            self._cells.pop(cell, None)

    def retire_all(self) -> None:
        """Have every value built afresh when it is next needed."""
        for cell in self._last_built_first():
            self._retire(cell)

    def _last_built_first(self) -> list[Cell]:
        with lock:
            return list(reversed(self._cells.values()))

    def take_cells(self) -> list[Cell]:
        with lock:
            cells, self._cells = self._last_built_first(), {}
            if self.agent is not None:
                self.agent.sessions.pop(self, None)
        return cells

    async def close(self) -> None:
        """Close every value, an agent's sessions' first. If one fails, the rest still close before it is raised."""
        failures = []
        for keeper in (*self.sessions, self):
            for cell in keeper.take_cells():
                if (error := (await wait_for(cell.close())).error) is not None:
                    failures.append((error, keeper.secrets))
        for error, secrets in failures[:1]:
            secrets.keep_out_of(error)
            raise error

    def close_sync(self) -> None:
        # The cells stay listed meanwhile, so that an agent which closes now waits for them.
        for cell in self._last_built_first():
            cell.close().result()
        self.take_cells()


def _value_of(variable: ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return EMPTY


def _not_shareable(kept: Kept, recipe: Recipe, read: Variable | ContextVar[Any]) -> DeclarationError:
    name = name_of(kept.loader)
    undeclared = (*kept.chain, (name, location(kept.loader)), (f"{read.name}.get()", ""))
    chain = next((node.chain for node in recipe.implicits if node.variable is read), undeclared)
    return DeclarationError(
        f"`{name}` has the agent lifetime, so every tenant shares its value. But it reads `{read.name}`, which has "
        f"another value for this call.\n\n{chains.draw(chain)}\n\n"
        f'Shorten its lifetime to "session", or give `{read.name}` one value in the agent\'s own scopes.'
    )
