"""The agent, toolbox or skill that a command works on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from fast_depends.dependencies import Dependant

from skills_di import SkillsAgent, SkillSet, Tool, Toolbox
from skills_di.agent.hosting import agent_around, runtime_of
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.importing import find
from skills_di.cli.reporting import failing
from skills_di.cli.settings import Settings
from skills_di.cli.stores import store_url
from skills_di.cli.terminal import Terminal
from skills_di.injection.keepers.session import SessionKeeper
from skills_di.injection.state import Override, Scope, Variable, current_scope
from skills_di.injection.values import snapshot
from skills_di.stores import MemoryStore, open_store
from skills_di.tools.hosting import Blueprint, Offer, Prefixed, View, declared_options, unknown_tool, view_of, with_view


@dataclass
class Target:
    reference: str
    toolbox: Toolbox
    agent: SkillsAgent | None
    settings: tuple[Override, ...]
    terminal: Terminal

    @property
    def view(self) -> View:
        return view_of(self.toolbox)

    def scope(self) -> Scope:
        """What a call would run under, found without running any loader."""
        agent = self.view.runtime.keeper
        session = SessionKeeper(agent)
        scope = agent.over(current_scope.get()).kept_by(agent, session, session.secrets)
        return scope.under(self.view.overrides, "session", session)

    @property
    def varies(self) -> bool:
        """True if loaders decide which tools are offered."""
        declared = self.view.catalog.declared()
        return declared.varies or declared.has_conditions

    def offer(self, runner: asyncio.Runner) -> Offer:
        """What is offered under the settings. This runs each `when` and each loader of skills, if it has any."""
        declared = self.view.catalog.declared()
        if not self.varies:
            return declared
        view = self.view.for_conversation(None)
        assert view.conversation is not None
        try:
            return runner.run(view.offer(whole=True))
        finally:
            # A secret that came from a loader may be in a tool's description, or in an error.
            self.terminal.secrets.update(view.conversation.keeper.secrets)

    def tool(self, name: str, offer: Offer) -> Blueprint:
        """The offer's tool with this name, on the wire or as declared."""
        if (tool := offer.get(name)) is None:
            raise Failure(Exit.USAGE, str(unknown_tool(name, offer.tools)))
        if tool.name not in offer.tools:
            raise Failure(Exit.USAGE, f"`{tool.name}` may write, and {self.reference} is read-only.")
        return tool

    def check_required(self) -> None:
        self.view.runtime.check_required(self.scope())

    def check_tools(self, runner: asyncio.Runner) -> None:
        """Raise `UnboundError` now for what it takes to find the offer, or for what an offered tool would lack."""
        self.check_required()
        self.view.catalog.declared().check(self.scope())
        self.offer(runner).check(self.scope())

    def use_store(self, place: str | None) -> None:
        """Keep sessions there, and logs if they go with the sessions."""
        if place is not None:
            runtime_of(self.as_agent()).move_to(open_store(store_url(place)))

    def require_store(self) -> None:
        if type(self.as_agent().store) is MemoryStore:
            raise Failure(Exit.USAGE, f"{self.reference} keeps its sessions in memory. Add --store FILE_OR_URL.")

    def as_agent(self) -> SkillsAgent:
        """The agent, or one with the default model around the toolbox."""
        if self.agent is None:
            self.agent = agent_around(self.toolbox)
        return self.agent

    @contextmanager
    def running(self, *, set_up: bool = True) -> Iterator[asyncio.Runner]:
        """One event loop for the block, by default with the skills set up. Ctrl-C cancels what it runs."""
        with asyncio.Runner() as runner:
            try:
                if set_up:
                    runner.run(self.toolbox.__aenter__())
                yield runner
            finally:
                if self.view.runtime.stragglers:
                    self.terminal.note("Waiting for a tool that is still running. Ctrl-C abandons it.")
                runner.run(self._close())

    @contextmanager
    def listing(self, *, set_up: bool) -> Iterator[asyncio.Runner | None]:
        """For a block that only reads the tools. `setup` may add some, but may also connect to things."""
        with self.running() if set_up else nullcontext() as runner:
            if not set_up and self.view.catalog.setups:
                self.terminal.note("A skill's setup() did not run, and may find more tools. --setup runs it.")
            yield runner

    async def _close(self) -> None:
        await self.view.runtime.close()  # A view's own `close` would leave the skills set up.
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
    view = view_of(toolbox)
    bindings = settings.bindings(view.runtime, terminal)
    _refuse_second_identity(Target(reference, toolbox, agent, bindings, terminal))
    # On the agent and not on a session, so that `setup` and loaders with the agent's lifetime see them too.
    view.runtime.bind((*view.runtime.keeper.overrides, *bindings))
    if view.overrides:
        toolbox = with_view(toolbox, replace(view, overrides=(*view.overrides, *bindings)))
    target = Target(reference, toolbox, agent, bindings, terminal)
    target.scope().noting_in(terminal.secrets).note_bound_secrets()
    view.runtime.note_default_secrets(terminal.secrets)
    return target


def _refuse_second_identity(target: Target) -> None:
    entries = target.scope().entries
    for binding in target.settings:
        implicit, entry = binding.key, entries.get(binding.key)
        assert isinstance(implicit, Variable)
        if implicit.identity and entry is not None and snapshot(entry.override.target) != snapshot(binding.target):
            raise Failure(Exit.SCOPE, f"{target.reference} gives the identity `{implicit.name}` itself. Do not set it.")


def _is_target(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_addable, value))
    if isinstance(value, type) and issubclass(value, SkillsAgent | Toolbox):
        return value not in (SkillsAgent, Toolbox)
    return isinstance(value, SkillsAgent | Toolbox) or _is_addable(value)


def _is_addable(value: Any) -> bool:
    if isinstance(value, type):
        return issubclass(value, SkillSet) and value is not SkillSet
    if isinstance(value, SkillSet | Prefixed | Tool | Dependant):
        return True
    return callable(value) and declared_options(value) is not None
