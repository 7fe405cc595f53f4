"""`Catalog`: the skills and tools that a toolbox was given, from which it makes its offers."""

from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.lifetimes import lifetime
from skills_di.injection.plans.graph import Kept
from skills_di.injection.running.run import Run
from skills_di.injection.state import Variable, default_of, defaults_of
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.bundles import Addable, Bundle, Nesting, parts_of
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.disclosure import disclosed
from skills_di.tools.gathering import Recent, gathered, warn_of_clash
from skills_di.tools.live import watch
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
        self.watchers: list[Callable[[], None]] = []
        """Each is called, on any thread, when the declared tools or loaders have changed."""
        self._scoped_setups = Setups(runtime.keeper)
        self._bundles: list[Bundle] = []
        self._sources: dict[str, Bundle] = {}
        """Where each tool came from."""
        self._offers: dict[bool, Offer] = {}

    def add(self, item: Addable) -> None:
        """Add all of a skill's tools, or one tool, or a loader of them. On an error nothing is added."""
        parts = list(parts_of(item, Nesting()))
        bundles = [part for part in parts if isinstance(part, Bundle)]
        loaders = [ScopedTools(*part, self._scoped_setups) for part in parts if not isinstance(part, Bundle)]
        settings = [loader.setting for loader in loaders]
        settings += [shelf.instructions for bundle in bundles for shelf in bundle.shelves if shelf.instructions]
        self._register(bundles, [implicit for setting in settings for implicit in setting.use.implicits()])
        self.loaders = [*self.loaders, *loaders]
        for bundle in bundles:
            self._bundles.append(bundle)
            if bundle.skill is not None:
                self._scoped_setups.declared[id(bundle.skill)] = bundle.skill
            if bundle.skill is not None and bundle.needs_setup:
                self.setups.append(Kept("agent", self._lifecycle(bundle.skill, len(self._bundles) - 1)))
        self._note_change()

    def _note_change(self) -> None:
        self._offers = {}
        for watcher in self.watchers:
            watcher()

    def _follow_change(self, position: int) -> None:
        """A server has changed its tools. A clash is nobody's mistake here, so it costs only the newcomer."""
        before = self._bundles[position]
        after, taken = before.read_again(), self.tools.keys() - before.names
        for name in taken.intersection(after.names):
            warn_of_clash(type(before.skill).__name__, name)
        after = after._replace(tools=tuple(tool for tool in after.tools if tool.name not in taken))
        if after.tools != before.tools:
            self._register([after], replacing=before.names)
            self._bundles[position] = after
            self._note_change()

    def _register(self, bundles: list[Bundle], implicits: Iterable[object] = (), replacing: Iterable[str] = ()) -> None:
        tools, sources = self.tools.copy(), self._sources.copy()
        for name in replacing:
            del tools[name], sources[name]
        for bundle in bundles:
            for tool in bundle.tools:
                if tool.name in tools:
                    raise DeclarationError(
                        f"two tools are named `{tool.name}`: one from {sources[tool.name].source} and one from "
                        f'{bundle.source}. Rename one with name=, or a skill\'s with skill.prefixed("x").'
                    )
                tools[tool.name], sources[tool.name] = tool, bundle
        blueprints = [blueprint_of(tool) for bundle in bundles for tool in bundle.tools]
        self.runtime.declare([*implicits, *(implicit for blueprint in blueprints for implicit in blueprint.implicits)])
        for blueprint in blueprints:
            provider = blueprint.injector and blueprint.injector.provider
            if provider and provider not in self.runtime.providers:
                self.runtime.providers.append(provider)
        self.tools, self._sources = tools, sources

    def _lifecycle(self, skill: SkillSet, position: int) -> Callable[..., Any]:
        async def set_up() -> None:
            await skill.setup()
            try:
                before = self._bundles[position]
                self._register([after := before.read_again()], replacing=before.names)
                self._bundles[position], self._offers = after, {}
                watch(skill, lambda: self._follow_change(position))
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
        """The tools that are known now, shelved or not, with no skill set up and no loader run for the purpose."""
        return self._declared(read_only).whole

    def _declared(self, read_only: bool) -> Offer:
        read_only = read_only or self.runtime.read_only
        if (offer := self._offers.get(read_only)) is None:
            policy = (self.runtime.policy,) if self.runtime.policy else ()
            listed = [bundle for bundle in self._bundles if bundle.nesting.shelf is None]
            offer = Offer(
                {name: blueprint_of(self.tools[name]) for name, its in self._sources.items() if not its.nesting.shelf},
                [Guidance(bundle.instructions, bundle.names) for bundle in listed if bundle.instructions],
                read_only=read_only,
                hooks=(*policy, *(loader.setting.use for loader in self.loaders)),
                varies=bool(self.loaders),
                shelves=tuple(shelf for bundle in listed if bundle.held for shelf in bundle.shelves),
            )
            if shelved := [bundle for bundle in self._bundles if bundle.nesting.shelf is not None]:
                offer = gathered(offer, shelved, "a shelf", Recent())
            self._offers[read_only] = offer
        return offer

    async def candidates(self, frame: Frame, wanted: str | None = None) -> Offer:
        """The declared tools and those that loaders give this frame, whatever their `when`. The door asks that.

        Args:
            wanted: The one tool that will be called. If that is a declared one with no `when` and no shelf to look
                through, no loader runs.
        """
        if self.setups:
            await self.set_up()
        declared = self._declared(frame.read_only)
        if not (self.loaders or declared.shelves):
            return declared
        tool = declared.get(wanted) if wanted else None
        if (
            tool
            and tool.options.condition is None
            and not any(tool.name in each.skill_tools for each in declared.shelves)
        ):
            return declared
        if frame.candidates is None or frame.candidates[0] is not declared:
            frame.candidates = declared, await self._with_scoped_tools(declared, frame)
        return self.known(frame)

    def known(self, frame: Frame) -> Offer:
        """`candidates`, as far as they are known with no skill set up and no loader run."""
        offer: Offer = frame.candidates[1] if frame.candidates else self._declared(frame.read_only)
        return offer

    async def offer(self, frame: Frame, *, whole: bool = False) -> Offer:
        """What this frame is offered now. With `whole`, the tools on shelves are listed, revealed or not."""
        offer = self._declared(frame.read_only)
        if self.setups or self.loaders or offer.shelves:
            offer = await self.candidates(frame)
        if offer.shelves:
            return await disclosed(offer, frame, whole=whole)
        return await offer.narrowed(frame.holds) if offer.has_conditions else offer

    async def _with_scoped_tools(self, declared: Offer, frame: Frame) -> Offer:
        offer = declared
        for loader in self.loaders:
            offer = await loader.add_to(offer, frame)
        for added in (offer, *(stock.offer for stock in offer.stocks[len(declared.stocks) :])):
            for tool in added.specimens if added is not declared else ():
                self._admit(tool, frame)
        return offer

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
