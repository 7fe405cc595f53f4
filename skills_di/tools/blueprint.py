"""`Blueprint`: everything about a tool that does not depend on the agent or the call. A `Tool` is its public face."""

import copy
import inspect
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import EMPTY
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.plans.uses import Use
from skills_di.injection.state import Variable, remember
from skills_di.messages import ToolDefinition
from skills_di.records import ToolVersion
from skills_di.tools.conditions import Condition
from skills_di.tools.options import Access, Options, wire_name
from skills_di.tools.schemas.arguments import Parameters
from skills_di.tools.schemas.canonical import digest


@dataclass(frozen=True, kw_only=True, eq=False)
class Blueprint:
    definition: ToolDefinition
    parameters: Parameters
    options: Options
    injector: Injector | None
    """None if the application supplies the result."""
    positional: int = 0
    """How many arguments go by position: a method's instance, or a handler's dict."""
    bound: tuple[Any, ...] = ()
    """The instance, for a method."""
    keywords: tuple[str, ...] = ()
    """The visible parameters that have no loader."""
    fillable: frozenset[str] = frozenset()
    """The visible parameters that have one."""
    takes_dict: bool = False
    """True for a handler, whose first parameter gets all the arguments. Its loaders still take them by name."""
    returns: Any = Any
    source: str = ""
    """Content besides the definition that the version covers."""
    declared_in: str = ""
    calls: tuple["Blueprint", ...] = ()
    """Tools that this one may call under its own scope, to be checked along with it."""
    agent: Any = None
    """The `AgentRuntime` of the agent that it calls, if it is an agent as a tool."""

    @property
    def name(self) -> str:
        """The name on the wire."""
        return self.definition.name

    @cached_property
    def writes(self) -> bool:
        return self.options.access is not Access.VIEW

    @property
    def runs_read_only(self) -> bool:
        return self.options.access in (Access.VIEW, Access.DELEGATE)

    @cached_property
    def version_record(self) -> ToolVersion:
        """The version, with what it is the hash of."""
        definition = self.definition
        content = {"name": definition.name, "description": definition.description, "parameters": definition.parameters}
        content |= {"source": self.source} if self.source else {}
        return ToolVersion(tool=self.name, version=digest(content), definition=content)

    @cached_property
    def version(self) -> str:
        return self.version_record.version

    @cached_property
    def implicits(self) -> frozenset[Variable]:
        return frozenset(implicit for use in self.uses() for implicit in use.implicits())

    @cached_property
    def _own_parameters(self) -> frozenset[str]:
        return frozenset(p.name for p in self.injector.signature.parameters) if self.injector else frozenset()

    def copy_of_schema(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self.definition.parameters))

    def bound_to(self, *instance: Any) -> "Blueprint":
        """For a method of one instance. A plain copy, unlike `replace`, keeps what is cached for all instances."""
        _ = self.version, self._renamed, self.conditions
        bound = copy.copy(self)
        vars(bound)["bound"] = instance
        return bound

    def renamed(self, name: str) -> "Blueprint":
        if (unbound := self._renamed.get(name)) is None:
            unbound = replace(self, definition=replace(self.definition, name=wire_name(name)), bound=()).checked()
            remember(self._renamed, name, unbound)
        return unbound.bound_to(*self.bound)

    @cached_property
    def _renamed(self) -> dict[str, "Blueprint"]:
        return {}

    def checked(self) -> "Blueprint":
        """Itself, once every graph has resolved. Raises `DeclarationError` otherwise."""
        _ = self.implicits
        for predicate in self.options.predicates.values():
            self._check_predicate(predicate)
        return self

    def _check_predicate(self, predicate: Injector) -> None:
        """If a predicate did not get the argument that it means to test, it would let every call through."""
        visible = (*self.keywords, *self.fillable)
        for parameter in (p for p in predicate.signature.parameters if p.marker is None):
            if parameter.default is EMPTY and parameter.name not in visible:
                raise DeclarationError(
                    f"{predicate.subject} needs `{parameter.name}`, "
                    f"which is not a visible argument of tool `{self.name}`."
                )
            if parameter.default is not EMPTY and parameter.name in visible:
                raise DeclarationError(
                    f"{predicate.subject} has a default for `{parameter.name}`, so it would never get the tool's "
                    "argument. Remove the default."
                )
        declared = inspect.signature(predicate.function).parameters.values()
        if any(parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) for parameter in declared):
            raise DeclarationError(f"{predicate.subject} gets only the arguments that it names. Remove * and **.")

    @cached_property
    def own_uses(self) -> tuple[Use, ...]:
        """Its body, then its predicates."""
        uses = []
        if self.injector is not None:
            keywords = tuple(self.call_form(dict.fromkeys(self.keywords))[1])
            uses.append(Use(self.injector, Purpose.TOOL, self.positional, keywords))
        for predicate in self.options.predicates.values():
            names = self.predicate_arguments(predicate, dict.fromkeys((*self.keywords, *self.fillable)))
            uses.append(Use(predicate, Purpose.HOOK, 0, tuple(names)))
        return tuple(uses)

    def uses(self) -> Iterator[Use]:
        """Its own, then its `when`, then those of the tools that it calls."""
        yield from self.own_uses
        if self.options.condition is not None:
            yield self.options.condition.setting.use
        for blueprint in self.calls:
            yield from blueprint.uses()

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """Its `when`, and those of the tools that it calls."""
        own = () if self.options.condition is None else (self.options.condition,)
        return (*own, *(condition for blueprint in self.calls for condition in blueprint.conditions))

    def is_offered(self, met: Container[Condition]) -> bool:
        return self.options.condition is None or self.options.condition in met

    def reachable(self, met: Container[Condition]) -> Iterator["Blueprint"]:
        """Itself and the tools that it calls, as far as they are offered where these conditions hold."""
        if self.is_offered(met):
            yield self
            for blueprint in self.calls:
                yield from blueprint.reachable(met)

    def call_form(self, values: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The `args` and `kwargs` for its plan."""
        if not self.takes_dict:
            return self.bound, values
        # A property named like one of the handler's injected parameters must not take that parameter's place.
        return (values,), self._named(values, (name for name in self.keywords if name not in self._own_parameters))

    def predicate_arguments(self, predicate: Injector, values: Mapping[str, Any]) -> dict[str, Any]:
        """The visible arguments that the predicate and its loaders may take by name."""
        own = {p.name for p in predicate.signature.parameters if p.marker or p.default is not EMPTY}
        return self._named(values, (name for name in (*self.keywords, *sorted(self.fillable)) if name not in own))

    def _named(self, values: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
        return {name: values[name] if name in values else self._defaults.get(name) for name in names}

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        if self.injector is not None and not self.takes_dict:
            return {parameter.name: parameter.default for parameter in self.injector.signature.parameters}
        properties = self.definition.parameters.get("properties", {})
        return {name: schema.get("default") for name, schema in properties.items() if isinstance(schema, dict)}
