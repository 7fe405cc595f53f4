"""A function's compiled plans: one for each shape of scope and each form of call."""

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables import signatures
from skills_di.injection.callables.signatures import EMPTY, Kind, Parameter, Signature, name_of
from skills_di.injection.markers import IgnoreDepends, hidden
from skills_di.injection.plans import chains
from skills_di.injection.plans.compiler import MissingArgument, Mode, Writer
from skills_di.injection.plans.exposure import refuse_exposure
from skills_di.injection.plans.graph import Kept, Node, Resolver, Source
from skills_di.injection.state import Defaults, Loader, Scope, Shape, Variable, remember

_SPELLED_OUT = 8


class Purpose(enum.IntEnum):
    # A plain Enum is slow to hash, and this one is hashed for each call.
    DIRECT = enum.auto()
    """Python code calls the function, and may pass any parameter."""
    TOOL = enum.auto()
    """A model calls it. A sync function runs on a worker thread."""
    FILL = enum.auto()
    """As TOOL, but only the visible `Depends` are resolved, and are returned in a dict. The body does not run."""
    HOOK = enum.auto()
    """The framework calls it on the event loop. Like a loader, it takes only the arguments that it names."""


@dataclass(slots=True, eq=False, repr=False)
class Plan:
    function: Callable[..., Any]
    mode: Mode
    needs_run: bool
    """False if it has nothing to clean up, so that it can be called with no `Run`."""
    needs_task: bool
    """True if its clean-up awaits, and so has to be kept from cancellation."""
    may_wait: bool
    """False if none of its loaders can await, so that a time limit would have nothing to stop."""
    epoch: int
    nodes: Mapping[str, Node]
    """For each parameter that a loader supplies."""


def all_nodes(roots: Iterable[Node]) -> list[Node]:
    seen: set[Node] = set()
    return [node for root in roots for node in root.walk(seen)]


def first_unbound(root: Node) -> Node | None:
    return next((node for node in root.walk() if node.source is Source.UNBOUND), None)


def make_plan(writer: Writer, result: str, mode: Mode, roots: Mapping[str, Node], epoch: int) -> Plan:
    nodes = all_nodes(roots.values())
    needs_task = mode is not Mode.SYNC and any(node.kind is Kind.ASYNC_GENERATOR or node.blocking for node in nodes)
    needs_run = needs_task or any(node.kind.yields or node.source is Source.KEPT for node in nodes)
    may_wait = any(node.kind.is_async or node.blocking or node.source is Source.KEPT for node in nodes)
    return Plan(writer.finish(result), mode, needs_run, needs_task, may_wait, epoch, roots)


class Injector:
    """Compiles and caches the plans of one function. Its hints are read at first use, when forward references exist."""

    def __init__(
        self,
        function: Loader,
        provider: Defaults | None = None,
        subject: str = "",
        *,
        all_hidden: bool = False,
        spread: str | None = None,
        then: Callable[[Any], Any] | None = None,
    ) -> None:
        """For a tool: the argument `spread` is a dict for its `**`, and `then` takes its result before any clean-up."""
        self._all_hidden, self._spread, self._then = all_hidden, spread, then
        self.function = signatures.unwrap(function)
        self.provider = provider or signatures.provider_of(function)
        self.subject = subject or f"`{name_of(function)}`"
        self._plans: dict[Hashable, Plan] = {}
        self._requirements: dict[Hashable, Any] = {}

    @cached_property
    def signature(self) -> Signature:
        signature = signatures.signature_of(self.function)
        signatures.refuse_request_fields(self.function, signature)
        if not self._all_hidden:
            return signature
        parameters = (replace(p, marker=hidden(p.marker)) if p.marker else p for p in signature.parameters)
        return Signature(signature.kind, tuple(parameters))

    def plan(self, scope: Scope, purpose: Purpose, positional: int, names: Iterable[str]) -> Plan:
        """The plan for a call with this many positional arguments and these keywords."""
        shape = scope.shape
        key: tuple[Hashable, ...]
        if shape.private:
            cache, key = shape.plans, (self, purpose, positional)
        else:
            cache, key = self._plans, (shape, purpose, positional)
        if names:
            key += tuple(names)
        plan: Plan | None = cache.get(key)
        if plan is None or plan.epoch != Shape.epoch:
            remember(cache, key, plan := self._compile(scope, purpose, positional, tuple(names)))
        return plan

    def resolve(self, scope: Scope, purpose: Purpose, positional: int, names: Iterable[str]) -> dict[str, Node]:
        """The graph below each parameter that a loader would supply, visible ones first."""
        roots = self._roots(scope, purpose, positional, names)
        for root in roots.values():
            if root.inputs[0][0].visible and purpose is not Purpose.DIRECT:
                refuse_exposure(self.subject, root, scope)
        return roots

    def _roots(self, scope: Scope, purpose: Purpose, positional: int, names: Iterable[str]) -> dict[str, Node]:
        given = self._given(positional, names)
        # In a model's call, loaders may take only the named arguments. The rest, such as `self`, are not the model's.
        shared = {name: where for name, where in given.items() if purpose is Purpose.DIRECT or isinstance(where, str)}
        wanted = []
        for parameter in self.signature.parameters:
            if parameter.name in given:
                continue
            if parameter.marker is not None:
                if parameter.visible or purpose is not Purpose.FILL:
                    wanted.append(parameter)
            elif parameter.default is not EMPTY:
                if parameter.opaque:
                    raise signatures.unresolved_hint(self.function, parameter)
                shared[parameter.name] = parameter
            elif purpose is Purpose.DIRECT:
                raise TypeError(f"{name_of(self.function)}() missing required argument: {parameter.name!r}")
        resolver = Resolver(self.function, self.signature, scope, shared, direct=purpose is Purpose.DIRECT)
        return resolver.parameters(self.provider, sorted(wanted, key=lambda parameter: not parameter.visible))

    def requirements(self, scope: Scope, purpose: Purpose, positional: int, names: Iterable[str]) -> list[Kept]:
        """Raise `UnboundError` if a hidden parameter cannot be supplied; return the kept values that they need."""
        shape = scope.shape
        cache, owner = (shape.plans, self) if shape.private else (self._requirements, shape)
        key = (owner, "requirements", purpose, positional, *names)
        epoch, needed = cache.get(key, (-1, []))
        if epoch != Shape.epoch:
            epoch, needed = Shape.epoch, self._find_requirements(scope, purpose, positional, names)
            remember(cache, key, (epoch, needed))
        return cast(list[Kept], needed)

    def _find_requirements(self, scope: Scope, purpose: Purpose, positional: int, names: Iterable[str]) -> list[Kept]:
        roots = self.resolve(scope, purpose, positional, names)
        required = [root for root in roots.values() if not root.inputs[0][0].visible]
        # A visible parameter that a hidden loader takes is the model's to supply.
        seen = {root for root in roots.values() if root not in required}
        nodes = [node for root in required for node in root.walk(seen)]
        for node in nodes:
            if node.source is Source.UNBOUND:
                raise chains.unbound(self.subject, node.name, node.chain)
        return [node.target for node in nodes if node.source is Source.KEPT]

    def _given(self, positional: int, names: Iterable[str]) -> dict[str, int | str | Parameter]:
        given: dict[str, int | str | Parameter] = {name: name for name in names}
        for parameter in self.signature.parameters:
            if parameter.position is not None and parameter.position < positional:
                given[parameter.name] = parameter.position
        return given

    def _compile(self, scope: Scope, purpose: Purpose, positional: int, names: tuple[str, ...]) -> Plan:
        epoch = Shape.epoch
        for_model = purpose in (Purpose.TOOL, Purpose.FILL)
        if for_model:
            self._check_supplied(scope, positional, names)
        roots = self.resolve(scope, purpose, positional, names)
        for root in roots.values():
            self._settle_unbound(root, for_model)
        mode = self._mode(purpose, all_nodes(roots.values()))
        writer = Writer(name_of(self.function), mode, for_model)
        values = {name: writer.value(root) for name, root in roots.items()}
        if purpose is Purpose.FILL:
            result = "{" + ", ".join(f"{name!r}: {value}" for name, value in values.items()) + "}"
        else:
            if purpose is Purpose.TOOL:
                writer.line("run.begin()")
            arguments = self._arguments(writer, purpose, positional, names, values)
            then = writer.constant(self._then) if self._then else ""
            result = writer.call(writer.constant(self.function), arguments, self.signature.kind, then=then)
        return make_plan(writer, result, mode, roots, epoch)

    def _check_supplied(self, scope: Scope, positional: int, names: tuple[str, ...]) -> None:
        """A `Depends` that the model supplied runs no loader, but this scope may still tie it to an identity."""
        marked = {parameter.name for parameter in self.signature.parameters if parameter.marker and parameter.visible}
        for name in filter(marked.__contains__, names):
            try:
                roots = self._roots(scope, Purpose.FILL, positional, [other for other in names if other != name])
            except DeclarationError:
                continue  # A loader that cannot run for this tool ties it to nothing, and this call does not need it.
            if name in roots:
                refuse_exposure(self.subject, roots[name], scope)

    def _settle_unbound(self, root: Node, for_model: bool) -> None:
        """An unbound `Depends` falls back on its default, then on the model. Anything else is an error."""
        if (node := first_unbound(root)) is None:
            return
        parameter = root.inputs[0][0]
        if parameter.visible and parameter.default is not EMPTY:
            root.source, root.target, root.inputs = Source.ARGUMENT, parameter, ()
        elif parameter.visible and for_model:
            raise MissingArgument(parameter.name)
        else:
            raise chains.unbound(self.subject, node.name, node.chain)

    def _mode(self, purpose: Purpose, nodes: list[Node]) -> Mode:
        if purpose is Purpose.DIRECT and self.signature.kind is Kind.COROUTINE and self._then is None:
            # With nothing to await or to clean up, the plan can hand back the function's own coroutine.
            is_plain = all(n.kind is Kind.FUNCTION and not n.blocking and n.source is not Source.KEPT for n in nodes)
            return Mode.SYNC if is_plain else Mode.ASYNC
        if self.signature.kind.is_async or purpose is Purpose.HOOK:
            return Mode.ASYNC
        awaited = next((node for node in nodes if node.kind.is_async), None)
        if awaited is None:
            return Mode.SYNC
        if purpose is Purpose.DIRECT:
            raise async_in_sync(self.subject, awaited.name)
        return Mode.PINNED

    def _arguments(
        self, writer: Writer, purpose: Purpose, positional: int, names: tuple[str, ...], values: dict[str, str]
    ) -> list[str]:
        # `*args` would make Python build a dict of the keywords for each call.
        arguments = list(map(writer.argument, range(positional))) if positional <= _SPELLED_OUT else ["*args"]
        keywords = dict.fromkeys(names)
        for parameter in self.signature.parameters:
            name = parameter.name
            if parameter.position is not None and parameter.position < positional:
                continue
            if name in keywords and (purpose is not Purpose.HOOK or parameter.default is EMPTY):
                value = writer.argument(name)
                del keywords[name]
            elif name in values:
                value = values[name]
            elif parameter.default is EMPTY:
                raise DeclarationError(f"{self.subject} needs `{name}`, which is not an argument of the call.")
            elif parameter.positional_only or signatures.has_field_default(parameter):
                value = writer.argument(parameter)
            else:
                continue
            arguments.append(value if parameter.positional_only else f"{name}={value}")
        if self._spread is not None:
            arguments.append(f"**{writer.argument(self._spread)}")
        if keywords and purpose is Purpose.DIRECT:
            arguments.append("**{" + ", ".join(f"{name!r}: {writer.argument(name)}" for name in keywords) + "}")
        return arguments


def reader_of(implicit: Variable) -> Injector:
    """A function that only returns the implicit's value. Its plans run whichever loader supplies that."""
    if (reader := vars(implicit).get("_reader")) is None:
        marker = IgnoreDepends(cast(Loader, implicit))

        def read(value: Any = marker) -> Any:
            return value

        reader = vars(implicit)["_reader"] = Injector(read, subject=f"`{implicit.name}.get()`")
    return reader


def async_in_sync(subject: str, loader: str) -> UsageError:
    return UsageError(
        f"{subject} is called synchronously, but needs the async loader `{loader}`. "
        "Make the function async, pass that parameter, or run it through a Toolbox."
    )
