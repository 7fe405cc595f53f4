"""`Setups`: running `setup` and `teardown` for the skills that loaders give."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Any

from skills_di.errors import DeclarationError, UnboundError
from skills_di.injection.keepers.agent import AgentKeeper
from skills_di.injection.keepers.cell import Cell
from skills_di.injection.keepers.keeper import refuse_waiting_for_itself
from skills_di.injection.keepers.reads import Reads
from skills_di.injection.running.run import Run
from skills_di.injection.running.threads import lock, wait_for
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import Override, Scope
from skills_di.tools.audit.logs import report
from skills_di.tools.bundles import Bundle, bundle_of
from skills_di.tools.calling.frame import Frame
from skills_di.tools.skillset import SkillSet


class Setup:
    """One instance that is in use. It may be given to several tenants, so `setup` sees little of any one's scope."""

    def __init__(self, skill: SkillSet, agent: AgentKeeper) -> None:
        self.skill = skill
        self.users = 0
        self.ended: Future[None] = Future()
        self._agent = agent
        self._cell: Cell | None = None

    async def ensure(self, frame: Frame) -> Bundle:
        """Set it up, unless that is done and still holds. Returns what it had just after that."""
        identities = [Override(implicit, value) for implicit, value in frame.identity.values.items()]
        scope = self._agent.scope.under(identities, "caller")
        cell = self._live_cell(scope)
        refuse_waiting_for_itself(cell)
        try:
            bundle: Bundle = await cell.value()
        except UnboundError as error:
            error.add_note(
                "A skill's setup sees only the agent's scopes and the identities. Pass the rest to __init__."
            )
            raise
        finally:
            frame.secrets.update(cell.secrets)
        if (changed := cell.reads.first_evident_change(scope)) is not None:
            raise DeclarationError(
                f"one `{type(self.skill).__name__}` is given to two tenants, but its setup read "
                f"`{getattr(changed, 'name', '')}`, which differs between them. Make an instance for each, in a loader "
                "that declares that identity."
            )
        return bundle

    def _live_cell(self, scope: Scope) -> Cell:
        with lock:
            if (dead := self._cell) is not None and dead.usable:
                return dead
            context = Context()
            context.run(self._agent.install, scope.noting_in(Secrets(self._agent.secrets)))
            cell = self._cell = Cell(self._build, context, asyncio.get_running_loop(), Reads(context))
        if dead is not None and dead.closed.done() and (error := dead.closed.result().error) is not None:
            report(f"skill `{type(self.skill).__name__}` failed, and is set up again", error, dead.secrets)
        return cell

    async def _build(self, run: Run, *_: Any) -> Any:
        return await run.enter_async(self._set_up_and_tear_down())

    async def _set_up_and_tear_down(self) -> AsyncIterator[Bundle]:
        await self.skill.setup()
        try:
            bundle = bundle_of(self.skill)
        except BaseException:
            await self.skill.teardown()
            raise
        yield bundle
        await self.skill.teardown()

    async def end(self) -> None:
        """Tear it down, and close the long-lived values that only its methods could ask for."""
        try:
            if self._cell is not None and (error := (await wait_for(self._cell.close())).error) is not None:
                self._cell.secrets.keep_out_of(error)
                raise error
        finally:
            await self._agent.close_values_of(self.skill)


class Setups:
    """A loader may give one instance to several turns at once. It is torn down when the last of them lets go."""

    def __init__(self, agent: AgentKeeper) -> None:
        self.declared: dict[int, SkillSet] = {}
        """The skills that the toolbox was given itself, and so keeps until it closes, by id."""
        self.agent = agent
        self._in_use: dict[int, Setup] = {}

    @asynccontextmanager
    async def using(self, skill: SkillSet) -> AsyncIterator[Setup]:
        setup = await self._claim(skill)
        try:
            yield setup
        finally:
            with lock:
                setup.users -= 1
                is_last = not setup.users
            if is_last:
                await self._end(setup)

    async def _claim(self, skill: SkillSet) -> Setup:
        while True:
            with lock:
                if (setup := self._in_use.get(id(skill))) is None:
                    setup = self._in_use[id(skill)] = Setup(skill, self.agent)
                    setup.users = 1
                    return setup
                if setup.users:
                    setup.users += 1
                    return setup
            await wait_for(setup.ended)  # It is being torn down, and can be set up again only after that.

    async def _end(self, setup: Setup) -> None:
        try:
            await setup.end()
        finally:
            with lock:
                del self._in_use[id(setup.skill)]
            setup.ended.set_result(None)
