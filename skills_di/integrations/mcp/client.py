"""An MCP server as a skill."""

import asyncio
import copy
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from skills_di.errors import DeclarationError, SkillsError
from skills_di.injection.lifetimes import lifetime
from skills_di.injection.markers import IgnoreDepends
from skills_di.injection.secrets import Secrets
from skills_di.injection.settings import is_loader, marker_for
from skills_di.injection.state import Loader
from skills_di.integrations.mcp.address import SHAPES, Address, read_address
from skills_di.integrations.mcp.link import Link
from skills_di.integrations.mcp.listing import RawTool, usable_tools
from skills_di.integrations.mcp.pool import Outages, Pool, agents_outages
from skills_di.integrations.mcp.results import value_of
from skills_di.limits import require_positive
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import (
    Approval,
    Frame,
    Keywords,
    LiveSkill,
    Pin,
    Pins,
    Tool,
    logger,
    open_frames,
    progress,
    schema_blueprints,
)


class MCPSkill(LiveSkill):
    # No docstring here: a skill's would join the system prompt.

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]] | Loader,
        *,
        pin: Pin | None = None,
        tools: Sequence[str] | None = None,
        trust_hints: bool = False,
        approval: Approval = False,
        timeout: float = 60,
        connect_timeout: float = 60,
        headers: Mapping[str, str] | Loader | None = None,
        env: Mapping[str, str] | Loader | None = None,
        max_connections: int = 100,
        idle_timeout: float = 300,
    ) -> None:
        """A skill whose tools are those of an MCP server.

        If `server`, `headers` and `env` are plain values, an agent or toolbox keeps one connection for all its sessions
        until it closes. If any is a loader, each set of credentials has its own connection and its own list of tools.
        When a server is then down, only its own tenants lose its tools.

        Args:
            server: A URL for streamable HTTP, or a command and its arguments for stdio. Or a loader that gives a URL,
                or None for a tenant who has no server.
            pin: Arguments to hide from the model and fill from loaders, as for `Tool.from_schemas`. A tool with a near
                miss is withheld, with a warning.
            tools: The server's names for the tools to use. The default is all of them.
            trust_hints: Believe the server when it says that a tool only reads or is idempotent. Otherwise every tool
                counts as a write.
            approval: As for `tool_method`, on each tool that counts as a write.
            timeout: Seconds for each call.
            connect_timeout: Seconds to start the server or reach it, and list its tools.
            headers: Headers for every HTTP request, or a loader of them.
            env: Environment variables for the command, or a loader of them. The command inherits only a few basic ones.
            max_connections: Past this many connections, or `Limits.held_identities`, the least recently used closes
                once it is idle.
            idle_timeout: Seconds after which a tenant's unused connection closes.
        """
        given: dict[str, Any] = {"server": server, "headers": headers, "env": env}
        values = {name: value for name, value in given.items() if not is_loader(value)}
        require_values(tools=tools, trust_hints=trust_hints, **values)
        require_positive("timeout", timeout, whole=False)
        require_positive("connect_timeout", connect_timeout, whole=False)
        require_positive("max_connections", max_connections, whole=True)
        require_positive("idle_timeout", idle_timeout, whole=False)
        if isinstance(tools, str):
            raise DeclarationError(f"tools= takes a list, as in [{tools!r}].")
        Pins(pin)
        # With a stand-in for each loader, so that what could never work is refused now.
        self._address = read_address(**{name: values.get(name, _STAND_INS[name]) for name in given})
        self._sources = {name: _source_of(value) for name, value in given.items()}
        self._is_scoped = len(values) < len(given)
        self._pin = pin
        self._wanted = tools
        self._trust_hints = trust_hints
        self._approval = approval
        self._timeout, self._connect_timeout = timeout, connect_timeout
        self._max_connections, self._idle_timeout = max_connections, idle_timeout
        self._tools: list[Tool] = []
        self._links: dict[object, Link] = {}
        """By task: each toolbox that has this skill sets it up and tears it down in a task of its own."""
        self._watchers: dict[Link, Callable[[], None]] = {}

    def extra_tools(self) -> list[Any]:
        return [self._loader] if self._is_scoped else self._tools

    async def setup(self) -> None:
        if self._is_scoped:
            return
        link = Link(self._address, asyncio.get_running_loop(), self._connect_timeout, self._adopt, self._note_reading)
        try:
            if (failure := await link.read(patient=True)) is not None:
                raise failure
        except BaseException:
            await link.close()
            raise
        self._links[asyncio.current_task()], self._tools = link, link.tools

    async def teardown(self) -> None:
        if (link := self._links.pop(asyncio.current_task(), None)) is not None:
            self._tools = []
            self._watchers.pop(link, None)
            await link.close()

    def _watch(self, on_change: Callable[[], None]) -> None:
        if (link := self._links.get(asyncio.current_task())) is not None:
            self._watchers[link] = on_change

    def _note_reading(self, link: Link, failure: SkillsError | None, seconds: float) -> None:
        """The one shared link keeps its tools while its server is down, and each call tries to connect again."""
        if link in self._watchers and failure is not None:
            logger.warning("%s", failure)
        elif link in self._watchers:
            self._tools = link.tools
            self._watchers[link]()

    def _for_loaders(self) -> LiveSkill:
        return self if self._is_scoped else self._scoped_twin

    @cached_property
    def _scoped_twin(self) -> "MCPSkill":
        twin = copy.copy(self)
        vars(twin)["_is_scoped"] = True
        return twin

    @lifetime("agent")
    async def _pool(self, outages: Outages = IgnoreDepends(agents_outages)) -> AsyncIterator[Pool]:
        """As a method, it also closes when a skill that a loader gave is no longer in use."""
        pool = Pool(outages, self._adopt, self._connect_timeout, self._idle_timeout)
        try:
            yield pool
        finally:
            await pool.close()

    @property
    def _loader(self) -> Any:
        sources = self._sources

        async def mcp_tools(
            server: Any = sources["server"],
            headers: Any = sources["headers"],
            env: Any = sources["env"],
            pool: Pool = IgnoreDepends(self._pool),
        ) -> AsyncIterator[list[Tool]]:
            if (address := self._tenants_address(server, headers, env)) is None:
                yield []
                return
            frame = open_frames()[-1]
            _hide_credentials(address, frame)
            async with pool.tools_at(address, min(self._max_connections, frame.limits.held_identities)) as tools:
                yield tools

        mcp_tools.__qualname__ = type(self).__name__
        return IgnoreDepends(mcp_tools)

    def _tenants_address(self, server: Any, headers: Any, env: Any) -> Address | None:
        try:
            # A tenant's settings may name a server, but must never name a program to run.
            if isinstance(server, list | tuple) and isinstance(self._address.server, str):
                raise DeclarationError(f"a loader may give only a URL: {SHAPES}")
            return None if server is None else read_address(server, headers, env)
        except DeclarationError as error:
            logger.warning("an MCP server's tools are left out for one tenant: %s", error)
            return None

    def _adopt(self, link: Link, listed: list[RawTool]) -> list[Tool]:
        label, secrets = link.address.label, Secrets()
        # Another header's value may be an argument's name or one of its choices, and to hide that would break the tool.
        secrets.add(link.address.sure_credentials)

        def left_out(tool: str, problem: object) -> None:
            if self._wanted is None or tool in self._wanted:
                warning = f"tool {tool!r:.200} of the MCP server {label} is withheld: {problem}"
                logger.warning("%s", link.address.everything.hide(warning))

        remotes = {remote["name"]: remote for remote in usable_tools(listed, left_out)}
        # Only the first list of a server that all tenants share must have everything that the options name.
        is_whole = not self._is_scoped and link.listed is None
        if self._wanted is not None:
            if is_whole and (missing := [name for name in self._wanted if name not in remotes]):
                raise DeclarationError(f"the MCP server {label} has no `{missing[0]}`. It has {[*remotes]!r:.1000}.")
            remotes = {name: remote for name, remote in remotes.items() if name in self._wanted}
        entries = [self._entry(link, remote, secrets) for remote in remotes.values()]
        return list(map(Tool, schema_blueprints(entries, Pins(self._pin, must_match=is_whole), left_out)))

    def _entry(self, link: Link, remote: dict[str, Any], secrets: Secrets) -> tuple[dict[str, Any], Any, Keywords]:
        definition = secrets.hide_within(
            {"description": remote.get("description"), "parameters": remote["inputSchema"]}
        )
        options: Keywords = {"timeout": self._timeout}
        if self._trust_hints and isinstance(hints := remote.get("annotations"), dict):
            options["writes"] = hints.get("readOnlyHint") is not True
            options["idempotent"] = hints.get("idempotentHint") is True
        if writes := options.get("writes", True):
            options["approval"] = self._approval
        return definition | {"name": remote["name"]}, partial(_call, link, remote["name"], writes), options


_STAND_INS: dict[str, Any] = {"server": "https://tenant.invalid", "headers": {}, "env": {}}


def _source_of(given: Any) -> Any:
    return marker_for(given if is_loader(given) else lambda: given)


def _hide_credentials(address: Address, frame: Frame) -> None:
    frame.secrets.add(address.credentials(public=list(map(str, frame.identity.values.values()))))


async def _call(link: Link, name: str, writes: bool, arguments: dict[str, Any]) -> Any:
    frame = open_frames()[-1]
    _hide_credentials(link.address, frame)
    return value_of(await link.call(name, arguments, writes, progress()), frame.limits.file_bytes)
