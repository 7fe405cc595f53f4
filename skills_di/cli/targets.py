"""The agent, toolbox or skill that a command works on."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from skills_di import SkillsAgent, SkillSet, Tool, Toolbox, ToolError
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.importing import find
from skills_di.cli.reporting import failing
from skills_di.cli.settings import Settings
from skills_di.cli.stores import store_url
from skills_di.cli.terminal import Terminal
from skills_di.injection.lifetimes import Owner
from skills_di.injection.state import Override, Scope, Variable, current_scope
from skills_di.stores import MemoryStore
from skills_di.tools.catalog import Offer
from skills_di.tools.kinds.function import declared_options
from skills_di.tools.skillset import Prefixed


@dataclass
class Target:
    reference: str
    toolbox: Toolbox
    agent: SkillsAgent | None
    settings: tuple[Override, ...]
    terminal: Terminal

    def scope(self) -> Scope:
        """What a call would run under, found without running any loader."""
        agent, caller = self.toolbox._runtime.owner, current_scope.get()
        session = Owner("session", self.toolbox._overrides, parent=agent)
        session.identity = tuple(
            entry.override for key, entry in caller.entries.items() if isinstance(key, Variable) and key.identity
        )
        return session.over(agent.over(caller))

    def tool(self, name: str) -> Tool:
        """The tool on offer with this name, on the wire or as declared."""
        runtime = self.toolbox._runtime
        try:
            tool = runtime.catalog.find(name, runtime.read_only)
        except ToolError as error:
            raise Failure(Exit.USAGE, str(error)) from None
        if tool.name not in self.toolbox.tools:
            raise Failure(Exit.USAGE, f"`{tool.name}` may write, and {self.reference} is read-only.")
        return tool

    def check_bound(self, tools: Mapping[str, Tool] | None = None) -> None:
        """Raise `UnboundError` now for what these tools, or all, would lack when called."""
        policy = self.toolbox._runtime.policy
        Offer(dict(tools or self.toolbox.tools), (policy,) if policy else ()).check(self.scope())

    def use_store(self, place: str | None) -> None:
        """Keep sessions there, and logs if they go with the sessions."""
        if place is not None:
            agent = self.as_agent()
            engine, store = agent._engine, agent._open(store_url(place))
            assert not isinstance(store, str)
            if engine.runtime.log is engine.store:
                engine.runtime.log = store
            engine.store = store

    def require_store(self) -> None:
        if type(self.as_agent().store) is MemoryStore:
            raise Failure(Exit.USAGE, f"{self.reference} keeps its sessions in memory. Add --store FILE_OR_URL.")

    def as_agent(self) -> SkillsAgent:
        """The agent, or one with the default model around the very toolbox, whose scopes and policy so still hold."""
        if self.agent is None:
            self.agent = SkillsAgent()
            self.agent._toolbox, self.agent._engine.runtime = self.toolbox, self.toolbox._runtime
        return self.agent

    @contextmanager
    def running(self) -> Iterator[asyncio.Runner]:
        """One event loop for the block, with the skills set up. Ctrl-C cancels what it runs."""
        with asyncio.Runner() as runner:
            try:
                runner.run(self.toolbox.__aenter__())
                yield runner
            finally:
                if self.toolbox._runtime.stragglers:
                    self.terminal.note("Waiting for a tool that is still running. Ctrl-C abandons it.")
                runner.run(self._close())

    @contextmanager
    def listing(self, *, set_up: bool) -> Iterator[None]:
        """For a block that only reads the tools. `setup` may add some, but may also connect to things."""
        with self.running() if set_up else nullcontext():
            if not set_up and self.toolbox._runtime.catalog._setups:
                self.terminal.note("A skill's setup() did not run, and may find more tools. --setup runs it.")
            yield

    async def _close(self) -> None:
        await self.toolbox._runtime.close()  # A view's own `close` would leave the skills set up.
        if self.agent is not None:
            await self.agent.close()


def load(reference: str, settings: Settings, terminal: Terminal) -> Target:
    """Import the target, and bind the settings."""
    found = find(reference, _is_target, "an agent, a toolbox, a skill, a tool or a list of skills and tools")
    with failing(Exit.TARGET, f"cannot load {reference}"):
        if isinstance(found, type) and issubclass(found, SkillsAgent | Toolbox):
            found = found()
        agent = found if isinstance(found, SkillsAgent) else None
        toolbox = agent.toolbox if agent else found
        if not isinstance(toolbox, Toolbox):
            toolbox = Toolbox(skills=found if isinstance(found, list | tuple) else [found])
    target = Target(
        reference, toolbox, agent, settings.bindings(toolbox._runtime.catalog.implicits, terminal), terminal
    )
    _bind(target)
    scope = target.scope().noting_in(terminal.secrets)
    scope.note_bound_secrets()
    toolbox._runtime.catalog.note_default_secrets(scope)
    return target


def _bind(target: Target) -> None:
    """On the agent and not on a session, so that `setup` and loaders with the agent's lifetime see them too."""
    toolbox, entries = target.toolbox, target.scope().entries
    for binding in target.settings:
        implicit, entry = binding.key, entries.get(binding.key)
        assert isinstance(implicit, Variable)
        if implicit.identity and entry is not None and entry.override.target != binding.target:
            raise Failure(Exit.SCOPE, f"{target.reference} gives the identity `{implicit.name}` itself. Do not set it.")
    runtime = toolbox._runtime
    runtime.catalog.implicits = runtime.catalog.with_implicits(binding.key for binding in target.settings)
    runtime.owner.overrides += target.settings
    if toolbox._overrides:
        toolbox._overrides += target.settings


def _is_target(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_addable, value))
    if isinstance(value, type) and issubclass(value, SkillsAgent | Toolbox):
        return value not in (SkillsAgent, Toolbox)
    return isinstance(value, SkillsAgent | Toolbox) or _is_addable(value)


def _is_addable(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, SkillSet) and value is not SkillSet
    return isinstance(value, SkillSet | Prefixed | Tool) or (callable(value) and declared_options(value) is not None)
