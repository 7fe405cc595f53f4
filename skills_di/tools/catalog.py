"""`Catalog`: the skills and tools that a toolbox was given, from which it makes its offers."""

from collections.abc import AsyncIterator, Callable, Collection
from functools import lru_cache
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.lifetimes import lifetime
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.injection.settings import is_marker, marker_for
from skills_di.injection.state import Variable, default_of, defaults_of
from skills_di.tools.audit.logs import logger
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.bundles import Addable, Bundle, bundle_of
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.offer import Guidance, Offer
from skills_di.tools.scoped import ScopedTools
from skills_di.tools.setups import Setups
from skills_di.tools.skillset import SkillSet
from skills_di.tools.tool import Tool, blueprint_of


class Catalog:
    """It knows its tools in three degrees: `declared`, then a frame's `candidates`, then its `offer`."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.tools: dict[str, Tool] = {}
        self.loaders: list[ScopedTools] = []
        self.setups: list[Kept] = []
        """A declared skill's `setup` is a value that the agent keeps: made once, and undone when the agent closes."""
        self._scoped_setups = Setups(runtime.keeper)
        self._guidance: list[Guidance] = []
        self._sources: dict[str, str] = {}
        """Where each tool came from, for errors."""
        self._offers: dict[bool, Offer] = {}

    def add(self, item: Addable) -> None:
        """Add all of a skill's tools, or one tool, or a loader of them. On an error nothing is added."""
        if is_marker(item):
            loader = ScopedTools(marker_for(item), self._scoped_setups)
            self.runtime.declare(loader.setting.use.implicits())
            self.loaders, self._offers = [*self.loaders, loader], {}
            return
        bundle = bundle_of(item)
        self._register(bundle)
        self._guidance.append(_guidance_of(bundle))
        if bundle.skill is not None:
            self._scoped_setups.declared[id(bundle.skill)] = bundle.skill
        if bundle.skill is not None and bundle.needs_setup:
            self.setups.append(Kept("agent", self._lifecycle(bundle.skill, bundle, len(self._guidance) - 1)))

    def _register(self, bundle: Bundle, replacing: Collection[str] = ()) -> None:
        tools = {name: tool for name, tool in self.tools.items() if name not in replacing}
        for tool in bundle.tools:
            if tool.name in tools:
                raise DeclarationError(
                    f"two tools are named `{tool.name}`: one from {self._sources.get(tool.name, bundle.source)} and "
                    f'one from {bundle.source}. Rename one with name=, or a skill\'s with skill.prefixed("x").'
                )
            tools[tool.name] = tool
        self.runtime.declare(implicit for tool in bundle.tools for implicit in blueprint_of(tool).implicits)
        for blueprint in map(blueprint_of, bundle.tools):
            self._sources[blueprint.name] = bundle.source
            provider = blueprint.injector and blueprint.injector.provider
            if provider and provider not in self.runtime.providers:
                self.runtime.providers.append(provider)
        self.tools, self._offers = tools, {}

    def _lifecycle(self, skill: SkillSet, bundle: Bundle, position: int) -> Callable[..., Any]:
        async def set_up() -> None:
            await skill.setup()
            try:
                self._register(whole := bundle.read_again(), replacing=self._guidance[position].tools)
                self._guidance[position] = _guidance_of(whole)
            except BaseException:
                await skill.teardown()
                raise

        async def set_up_and_tear_down() -> AsyncIterator[None]:
            await set_up()
            yield
            await skill.teardown()

        return lifetime("agent")(set_up if type(skill).teardown is SkillSet.teardown else set_up_and_tear_down)

    async def set_up(self) -> None:
        keeper = self.runtime.keeper
        try:
            for kept in self.setups:
                await keeper.get_async(kept, Run(), keeper.scope)
        except Exception as error:
            keeper.secrets.keep_out_of(error)
            raise

    def declared(self, *, read_only: bool = False) -> Offer:
        """The tools that are known now, with no skill set up and no loader run for the purpose."""
        read_only = read_only or self.runtime.read_only
        if (offer := self._offers.get(read_only)) is None:
            policy = (self.runtime.policy,) if self.runtime.policy else ()
            offer = self._offers[read_only] = Offer(
                {name: blueprint_of(tool) for name, tool in self.tools.items()},
                [part for part in self._guidance if part.text],
                read_only=read_only,
                hooks=(*policy, *(loader.setting.use for loader in self.loaders)),
                varies=bool(self.loaders),
            )
        return offer

    async def candidates(self, frame: Frame, wanted: str | None = None) -> Offer:
        """The declared tools and those that loaders give this frame, whatever their `when`. The door asks that.

        Args:
            wanted: The one tool that will be called. If that is a declared one with no `when`, no loader runs.
        """
        if self.setups:
            await self.set_up()
        declared = self.declared(read_only=frame.read_only)
        if not self.loaders or (wanted and (tool := declared.get(wanted)) and tool.options.condition is None):
            return declared
        if frame.candidates is None or frame.candidates[0] is not declared:
            frame.candidates = declared, await self._with_scoped_tools(declared, frame)
        return self.known(frame)

    def known(self, frame: Frame) -> Offer:
        """`candidates`, as far as they are known with no skill set up and no loader run."""
        offer: Offer = frame.candidates[1] if frame.candidates else self.declared(read_only=frame.read_only)
        return offer

    async def offer(self, frame: Frame) -> Offer:
        """What this frame is offered now."""
        offer = (
            await self.candidates(frame) if self.setups or self.loaders else self.declared(read_only=frame.read_only)
        )
        return await offer.narrowed(frame.holds) if offer.has_conditions else offer

    async def _with_scoped_tools(self, declared: Offer, frame: Frame) -> Offer:
        added: dict[str, Blueprint] = {}
        guidance = []
        for loader in self.loaders:
            for bundle in await loader.load(frame):
                names = []
                for tool in map(blueprint_of, bundle.tools):
                    if tool.name in self.tools or tool.name in added:
                        _warn_of_clash(loader.name, tool.name)
                    else:
                        added[tool.name] = tool
                        names.append(tool.name)
                if bundle.instructions and (names or not bundle.tools):
                    guidance.append(Guidance(bundle.instructions, tuple(names)))
        for tool in added.values():
            self._admit(tool, frame)
        return declared.with_tools(added, guidance)

    def _admit(self, tool: Blueprint, frame: Frame) -> None:
        """What `_register` does for a declared tool, but with nothing kept beyond the frame."""
        self.runtime.check_names(tool.implicits)
        for implicit in tool.implicits:
            if implicit.secret and default_of(implicit) is not EMPTY:
                frame.secrets.add(default_of(implicit))
        provider = tool.injector and tool.injector.provider
        for key in defaults_of(provider) if provider and provider not in self.runtime.providers else ():
            if isinstance(key, Variable) and key.identity and key not in frame.identity.values:
                raise DeclarationError(
                    f"tool `{tool.name}` comes from a loader, and takes the identity `{key.name}` from its provider, "
                    f"which is too late to tell whose session this is. Bind it with scopes=[{key.name}.bind(...)]."
                )


def _guidance_of(bundle: Bundle) -> Guidance:
    return Guidance(bundle.instructions, tuple(tool.name for tool in bundle.tools))


@lru_cache(maxsize=256)
def _warn_of_clash(loader: str, tool: str) -> None:
    logger.warning("`%s` gave a tool named `%s`, which is left out: an earlier tool has that name.", loader, tool)
