"""Turning a graph into straight-line Python.

The generated source refers to loaders and values by numbered globals, and never spells one out. So graphs with the same
structure share one code object, and nothing that a user or a model supplies can become code.
"""

import enum
import hashlib
import linecache
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType
from typing import Any

from skills_di.errors import UnboundError
from skills_di.injection.callables.casting import Caster
from skills_di.injection.callables.signatures import EMPTY, Kind, Parameter, has_field_default
from skills_di.injection.plans.graph import Node, Slot, Source


class Mode(enum.Enum):
    SYNC = enum.auto()
    ASYNC = enum.auto()
    """Sync loaders run inline, unless they are `blocking`."""
    PINNED = enum.auto()
    """Async, with every sync step on one worker thread."""


class MissingArgument(Exception):
    """The model left out a `Depends` parameter, and nothing in scope supplies it."""

    def __init__(self, name: str) -> None:
        self.name = name


def is_unbound(error: LookupError) -> bool:
    """True if the error is that of reading an implicit or a raw context variable that has no value."""
    return isinstance(error, UnboundError) or any(isinstance(argument, ContextVar) for argument in error.args)


class Writer:
    """Writes one function `plan(run, scope, args, kwargs)`."""

    def __init__(self, subject: str, mode: Mode, for_model: bool) -> None:
        self._subject = subject
        self._mode = mode
        self._for_model = for_model
        self._lines: list[str] = []
        self._indent = "    "
        self._values: dict[Node, str] = {}
        self._globals: dict[str, Any] = {"Missing": MissingArgument, "is_unbound": is_unbound}

    def constant(self, value: Any) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    def argument(self, where: int | str | Parameter) -> str:
        """The expression for an argument given by position, given by name, or left to its parameter's default."""
        if not isinstance(where, Parameter):
            return f"{'args' if isinstance(where, int) else 'kwargs'}[{where!r}]"
        default = self.constant(where.default)
        return f"{default}.get_default(call_default_factory=True)" if has_field_default(where) else default

    def value(self, node: Node) -> str:
        """Write what computes the node, unless that is written already, and return its variable."""
        if (name := self._values.get(node)) is None:
            expression = self._expression(node)
            name = self._values[node] = f"v{len(self._values)}"
            self.line(f"{name} = {expression}")
            if node.variable is not None:
                self.line(f"scope.note_read({self.constant(node.variable)}, {name})")
        return name

    def call(self, function: str, arguments: Sequence[str], kind: Kind, blocking: bool = False, then: str = "") -> str:
        """The expression that calls a function, on the right thread, and gives what it returns.

        `then` names a function through which the result passes, on that same thread.
        """
        awaits = kind is Kind.COROUTINE and self._mode is not Mode.SYNC
        text = f"{'await ' if awaits else ''}{function}({', '.join(arguments)})"
        text = f"{then}({text})" if then else text
        return f"await run.block(lambda: {text})" if kind is Kind.FUNCTION and self._threaded(blocking) else text

    def finish(self, result: str) -> Callable[..., Any]:
        head = "def" if self._mode is Mode.SYNC else "async def"
        lines = [f"{head} plan(run, scope, args, kwargs):", *self._lines, f"    return {result}\n"]
        exec(_compile("\n".join(lines)), self._globals)
        plan: Callable[..., Any] = self._globals.pop("plan")
        return plan

    def _threaded(self, blocking: bool) -> bool:
        return self._mode is Mode.PINNED or (blocking and self._mode is Mode.ASYNC)

    def _expression(self, node: Node) -> str:
        match node.source:
            case Source.ARGUMENT:
                return self.argument(node.target)
            case Source.PARAMETER:
                return self._parameter(*node.inputs[0])
            case Source.VALUE:
                return self._target(node.target)
            case Source.KEPT:
                return self._kept(node)
            case Source.UNBOUND:
                raise AssertionError("a plan with an unbound implicit is never compiled")
        arguments = [self._input(node, parameter, below) for parameter, below in node.inputs]
        text = self.call(self._target(node.target), arguments, node.kind, node.blocking)
        if node.kind is Kind.ASYNC_GENERATOR:
            return f"await run.enter_async({text})"
        if node.kind is Kind.GENERATOR and self._threaded(node.blocking):
            return f"await run.block(lambda: run.enter({text}, 'thread'))"
        return f"run.enter({text})" if node.kind is Kind.GENERATOR else text

    def _kept(self, node: Node) -> str:
        keeper, kept = f"scope.{node.target.level}", self.constant(node.target)
        if node.inputs:
            kept += f".given({', '.join(self.value(below) for _, below in node.inputs)})"
        if self._mode is Mode.SYNC:
            return f"{keeper}.get({kept}, run, scope)"
        return f"await {keeper}.get_async({kept}, run, scope, {self._threaded(node.blocking)})"

    def _target(self, target: Any) -> str:
        if not isinstance(target, Slot):
            return self.constant(target)
        return f"scope.entries[{self.constant(target.key)}]{'.beneath' * target.depth}.target"

    def _input(self, loader: Node, parameter: Parameter, below: Node) -> str:
        value = self.value(below)
        if parameter.marker is not None or below.source in (Source.ARGUMENT, Source.PARAMETER):
            value = self._cast(value, parameter, loader.name)
        return value if parameter.positional_only else f"{parameter.name}={value}"

    def _cast(self, value: str, parameter: Parameter, function: str) -> str:
        caster = Caster(parameter.hint, f"parameter `{parameter.name}` of `{function}`")
        if object in caster.classes or (parameter.marker is not None and not parameter.marker.cast):
            return value
        classes = self.constant(caster.classes[0] if len(caster.classes) == 1 else caster.classes)
        convert = self.constant(caster.convert)
        return f"({value} if isinstance({value}, {classes}) else {convert}({value}))"

    def _parameter(self, parameter: Parameter, node: Node) -> str:
        if not (self._for_model and parameter.visible):
            return self._cast(self.value(node), parameter, self._subject)
        missing = f"raise Missing({parameter.name!r})"
        self.line("try:")
        self._indent += "    "
        value = self.value(node)
        self.line("pass")
        self._indent = self._indent[4:]
        self.line("except LookupError as error:")
        self.line(f"    if is_unbound(error): {missing} from error")
        self.line("    raise")
        cast = self._cast(value, parameter, self._subject)
        if isinstance(None, Caster(parameter.hint, "").classes):
            return cast
        if parameter.default is not EMPTY:
            return f"{self.constant(parameter.default)} if {value} is None else {cast}"
        self.line(f"if {value} is None: {missing}")
        return cast


@lru_cache(maxsize=4096)
def _compile(source: str) -> CodeType:
    filename = f"<skills-di plan {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    # So that tracebacks and debuggers show the generated lines.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")
