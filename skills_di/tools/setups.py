"""`Setups`: running `setup` and `teardown` for the skills that loaders give."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import Context
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.keepers.cell import Cell
from skills_di.injection.keepers.keeper import pass_on_reads
from skills_di.injection.keepers.reads import Reads
from skills_di.injection.running.run import Run
from skills_di.injection.running.threads import lock, wait_for
from skills_di.injection.state import Scope, current_scope
from skills_di.tools.skillset import SkillSet


class Setups:
    """A loader may give one instance to several turns at once. The first sets it up, and the last tears it down."""

    def __init__(self) -> None:
        self.declared: dict[int, SkillSet] = {}
        """The skills that the toolbox was given itself, and so keeps set up until it closes, by id."""
        self._cells: dict[int, Cell] = {}

    @asynccontextmanager
    async def using(self, skill: SkillSet) -> AsyncIterator[None]:
        """If it has to be set up, that happens under the scope in effect."""
        if id(skill) in self.declared:
            yield
            return
        scope = current_scope.get()
        cell, is_new = await self._claim(skill, scope)
        try:
            await cell.value()
            if not is_new:
                _refuse_another_scope(skill, cell, scope)
            pass_on_reads(cell, scope)
            yield
        finally:
            await self._release(skill, cell)

    async def _claim(self, skill: SkillSet, scope: Scope) -> tuple[Cell, bool]:
        while True:
            with lock:
                cell = self._cells.get(id(skill))
                is_new = cell is None or not cell.usable
                if cell is None or is_new:
                    cell = self._cells[id(skill)] = _new_cell(skill, scope)
                if is_new or cell.users:
                    cell.users += 1
                    return cell, is_new
            await wait_for(cell.closed)  # It is being torn down, and can be set up again only after that.

    async def _release(self, skill: SkillSet, cell: Cell) -> None:
        with lock:
            cell.users -= 1
            if cell.users:
                return
        key, closed = id(skill), cell.close()
        closed.add_done_callback(lambda _: self._forget(key, cell))
        (await wait_for(closed)).unwrap()

    def _forget(self, key: int, cell: Cell) -> None:
        with lock:
            if self._cells.get(key) is cell:
                del self._cells[key]


def _new_cell(skill: SkillSet, scope: Scope) -> Cell:
    async def set_up_and_tear_down() -> AsyncIterator[None]:
        await skill.setup()
        yield
        await skill.teardown()

    async def build(run: Run, *_: Any) -> None:
        await run.enter_async(set_up_and_tear_down())

    context = Context()
    context.run((scope.session or scope.agent).install, scope)
    return Cell(build, context, asyncio.get_running_loop(), Reads(context))


def _refuse_another_scope(skill: SkillSet, cell: Cell, scope: Scope) -> None:
    if (changed := cell.reads.first_evident_change(scope)) is not None:
        name = getattr(changed, "name", "")
        raise DeclarationError(
            f"one `{type(skill).__name__}` is given to two scopes, but its setup read `{name}`, "
            "which differs between them. Have the loader make an instance for each."
        )
