"""One kind of tool on one path, with everything that left it."""

import asyncio
import logging
import traceback
from contextlib import AsyncExitStack, asynccontextmanager
from uuid import uuid4

import pytest

from skills_di.stores import MemoryStore
from tests.guarantees.clock import PATIENCE, until
from tests.guarantees.kinds import KINDS
from tests.guarantees.paths import PATHS
from tests.guarantees.probe import NOTE, OWNER, SCOPES, STRANGER, Probe, succeed


def can_write(kind, path):
    return kind.can_write and path.can_write


def can_call(kind, path):
    return kind.can_view or path.can_write


def cells(*conditions, exists=can_call):
    """Run a test, which takes the fixture `cell`, for each kind and path of which all the conditions are true."""
    chosen = [
        pytest.param((kind, path), id=f"{path.id}-{kind.id}", marks=_marks(kind, path))
        for path in PATHS
        for kind in KINDS
        if path.runs_variants or not kind.variant
        if path.has_scoped_tools or not kind.scoped
        if all(condition(kind, path) for condition in (exists, *conditions))
    ]
    assert chosen, "no cell meets these conditions, so the test would never run"

    def decorate(test):
        on_the_servers_loop = pytest.mark.asyncio(loop_scope="module")
        return on_the_servers_loop(pytest.mark.parametrize("cell", chosen, indirect=True)(test))

    return decorate


def _marks(kind, path):
    mark = path.mark or ("slow" if kind.slow else None)
    return [getattr(pytest.mark, mark)] if mark else []


class Cell:
    def __init__(self, kind, path, servers, request, caplog):
        self.kind, self.path, self.servers, self.request = kind, path, servers, request
        self.id = uuid4().hex
        """Keeps this cell's sessions apart from others in the same database."""
        self.name = (path.knows_declared_names and kind.declared_name) or kind.name
        """What the model calls the tool."""
        self.arguments = {kind.argument: NOTE}
        self.offered_to = {OWNER, STRANGER}
        """The tenants who have the tool, if its kind `varies`."""
        self.skills_set_up = []
        """The scoped skills that have been set up, and not yet torn down."""
        self.log = MemoryStore()
        self.sent = []
        """As text, all that a model, a client or a framework was given, and the traceback of all that was raised."""
        self._caplog = caplog

    @asynccontextmanager
    async def serving(self, body=succeed, *, writes=None, rules=None, beside=(), probe=None, **options):
        """Serve a tool that runs `body`, and yield the path's client. Everything closes with the block.

        Args:
            writes: By default the tool is a write, unless this cell can have none.
            rules: For the outermost toolbox or agent: `policy`, `read_only` or more `scopes`.
            beside: Other tools to offer.
            probe: In place of a plain one that runs `body`.
            options: The tool's `timeout` and `approval`.
        """
        self.probe = probe or Probe(body)
        self._options = options | {"writes": can_write(self.kind, self.path) if writes is None else writes}
        self._rules, self._beside = rules or {}, beside
        async with AsyncExitStack() as self._stack:
            client = await self.another_process()
            async with asyncio.timeout(PATIENCE):
                yield client
        await until(lambda: not self.skills_set_up)

    async def another_process(self):
        """A client whose toolbox or agent shares nothing with earlier ones but the log, the probe and the database."""
        client = self.path.client(self)
        await client.open()
        return client

    async def declare(self):
        """New tools, and the rules to run them under. Both are keywords for a `Toolbox` or a `SkillsAgent`."""
        tools = await self.kind.declare(self, **self._options)
        tools["tools"] = [*tools.get("tools", ()), *self._beside]
        scopes = [*SCOPES, *tools.pop("scopes", ()), *self._rules.get("scopes", ())]
        return tools, self._rules | {"scopes": scopes, "log": self.log}

    async def call_until_timeout(self, client, stall):
        """The result of a call that stalls. The stall ends only after the timeout has been reported."""
        with stall:
            calling = asyncio.create_task(client.call(self.arguments))
            await until(lambda: calling.done() or (self.path.outwaits_writes and self.entries()))
        return await calling

    async def keep(self, manager):
        """Enter an async context manager until `serving` ends."""
        return await self._stack.enter_async_context(manager)

    def raised(self, error):
        """Note an exception that reached the application, and give it as text."""
        self.sent.append("".join(traceback.format_exception(error)))
        return f"Raised {type(error).__name__}: {error}"

    def entries(self, tool=None):
        """The log's entries for the tool, oldest first."""
        return self.log.logs(tool=tool or self.kind.name)[::-1]

    def reported(self):
        """What the `skills_di` logger was told, with tracebacks."""
        records = [record for record in self._caplog.records if record.name.partition(".")[0] == "skills_di"]
        return "\n".join(map(logging.Formatter().format, records))

    def places_with(self, value):
        places = {"sent": "\n".join(self.sent), "log": repr(self.log.logs()), "logger": self.reported()}
        return [place for place, text in places.items() if value in text]
