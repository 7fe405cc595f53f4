"""`SessionKeeper`: the long-lived values of one conversation."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from contextvars import Context, copy_context

from skills_di.injection.keepers.agent import AgentKeeper
from skills_di.injection.keepers.cell import Cell
from skills_di.injection.keepers.keeper import Keeper, Loop, Steps, pass_on_reads
from skills_di.injection.keepers.reads import Reads
from skills_di.injection.keepers.recipes import Recipe, recipe_for
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.injection.running.shares import Share, current_share
from skills_di.injection.running.threads import lock
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Scope


class SessionKeeper(Keeper):
    """A value is built from the scope of the call that needs it, and replaced when what it was built from changes."""

    __slots__ = ("agent", "on_first_value")

    def __init__(self, agent: AgentKeeper) -> None:
        super().__init__(Secrets(agent.secrets))
        self.agent = agent
        self.on_first_value: Callable[[], None] | None = None
        """Most conversations keep no value, and need not arrange to close any."""

    def install(self, scope: Scope) -> None:
        if self.agent.variables:
            self.agent.install(scope)
        super().install(scope)

    def check(self, kept: Kept, scope: Scope) -> Recipe:
        recipe = recipe_for(kept, scope)
        for needed in recipe.shared:
            getattr(scope, needed.level).check(needed, scope)
        return recipe

    def _find(self, kept: Kept, run: Run, scope: Scope, loop: Loop) -> Steps:
        recipe = self.check(kept, scope)
        key = recipe.key
        while True:
            cell, is_new = self._claim(key, kept, recipe, scope, loop)
            with ExitStack() as using:
                using.callback(cell.release)
                if key is not recipe.key:
                    self._retire(key, cell)
                value = yield cell
                if is_new or (yield from cell.reads.first_change(scope)) is None:
                    run.enter(using.pop_all())
                    pass_on_reads(cell, scope)
                    return value
            if any(entry.origin == "tool" and entry.keeper is None for entry in scope.entries.values()):
                key = object()  # A tool has opened a scope of its own. It gets its own value, and the session's stays.
            else:
                self._retire(key, cell)

    def _context(self, recipe: Recipe, scope: Scope) -> tuple[Context, Reads]:
        context, caller = Context(), copy_context()
        context.run(self.install, scope)
        if (share := current_share.get()) is not None:
            # Each loader has places of its own, as the calls that wait for its value may hold all of the others.
            context.run(current_share.set, Share(share.limits, (share.tenant, recipe.key)))
        for variable in recipe.variables:
            if variable in caller:
                context.run(variable.set, caller[variable])
        return context, Reads(context, recipe.replaced, recipe.variables)

    def _add(self, key: Hashable, cell: Cell) -> None:
        super()._add(key, cell)
        self.agent.sessions[self] = None
        if (tell := self.on_first_value) is not None:
            self.on_first_value = None
            tell()

    def retire_all(self) -> None:
        """Have every value built afresh when it is next needed."""
        for key, cell in reversed(list(self._cells.items())):
            self._retire(key, cell)

    def take_cells(self) -> list[Cell]:
        with lock:
            self.agent.sessions.pop(self, None)
            return super().take_cells()

    def close_sync(self) -> None:
        # The cells stay listed meanwhile, so that an agent which closes now waits for them.
        for cell in reversed(list(self._cells.values())):
            cell.close().result()
        self.take_cells()
