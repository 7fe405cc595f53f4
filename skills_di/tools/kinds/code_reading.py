"""Reading a function's name, docstring and parameters from its syntax tree. None of the source is executed."""

import ast
import datetime
import decimal
import functools
import operator
import textwrap
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import EMPTY, Parameter

LONGEST = 1024 * 1024
_UNKNOWN = object()
"""A default that only running the code would tell. It has no JSON form, so the schema leaves it out."""
_GENERICS: dict[str, Any] = {"list": list, "dict": dict, "tuple": tuple, "set": set}
_GENERICS |= {name.title(): generic for name, generic in _GENERICS.items()}
_TYPES: dict[str, Any] = {
    **_GENERICS,
    **{cls.__name__: cls for cls in (str, int, float, bool, decimal.Decimal, Any)},
    **{cls.__name__: cls for cls in (datetime.date, datetime.datetime, datetime.time, datetime.timedelta)},
}
_SUPPORTED = (
    "str, int, float, bool, None, Any, Decimal, date, datetime, time, timedelta, Literal, "
    "and list, dict, tuple, set or a union of those"
)


class Function(NamedTuple):
    source: str
    """Unindented and with plain newlines, so that the version does not depend on how a file was saved."""
    name: str
    docstring: str
    is_async: bool
    parameters: list[Parameter]
    awaited: set[str]
    """The names whose calls the source awaits."""


def read_source(source: str, hidden: Collection[str]) -> Function:
    """The one public function in the source. Its `hidden` parameters need no type that can be read."""
    if not isinstance(source, str) or len(source) > LONGEST:
        raise DeclarationError(f"the source of a code tool is text of at most {LONGEST:,} characters.")
    source = textwrap.dedent(source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise DeclarationError(f"line {error.lineno or 1} of the code is not valid Python: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise DeclarationError(f"the code cannot be parsed: {str(error) or 'it is nested too deeply'}.") from None
    node = _public_function(tree)
    arguments = node.args
    missing = [None] * (len(arguments.args) - len(arguments.defaults))
    defaults = [*missing, *arguments.defaults, *arguments.kw_defaults]
    parameters = [
        Parameter(arg.arg, None, False, _hint(node.name, arg, arg.arg in hidden), _default(default), None, "", False)
        for arg, default in zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True)
    ]
    calls = (part.value for part in ast.walk(tree) if isinstance(part, ast.Await))
    awaited = {call.func.id for call in calls if isinstance(call, ast.Call) and isinstance(call.func, ast.Name)}
    is_async = isinstance(node, ast.AsyncFunctionDef)
    return Function(source, node.name, ast.get_docstring(node) or "", is_async, parameters, awaited)


def _public_function(tree: ast.Module) -> ast.FunctionDef | ast.AsyncFunctionDef:
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    public = [node for node in functions if not node.name.startswith("_")]
    if len(public) != 1:
        found = ", ".join(f"`{node.name}`" for node in public) or "none"
        raise DeclarationError(
            f"the code must define one public function, but has {found}. Start helpers' names with _."
        )
    [node] = public
    if node.decorator_list:
        raise DeclarationError(f"`{node.name}` has a decorator. Remove it, and give options to Tool.from_code.")
    if node.args.posonlyargs or node.args.vararg or node.args.kwarg:
        raise DeclarationError(f"`{node.name}` has /, *args or **kwargs. A model passes each argument by its name.")
    return node


def _default(node: ast.expr | None) -> Any:
    if node is None:
        return EMPTY
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return _UNKNOWN


def _hint(function: str, argument: ast.arg, hidden: bool) -> Any:
    try:
        return _type(argument.annotation)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if hidden:
            return Any
        raise DeclarationError(
            f"parameter `{argument.arg}` of `{function}`, on line {argument.lineno}, needs a type from: {_SUPPORTED}."
        ) from None


def _type(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.Constant(value=str(text)):
            return _type(ast.parse(text, mode="eval").body)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _type(left) | _type(right)
        case ast.Subscript(value=value, slice=inside):
            return _subscripted(_name(value), inside.elts if isinstance(inside, ast.Tuple) else [inside])
    if (name := _name(node)) in _TYPES:
        return _TYPES[name]
    raise ValueError


def _subscripted(name: str, items: list[ast.expr]) -> Any:
    match name.lower(), items:
        case "literal", [_, *_]:
            values = tuple(map(ast.literal_eval, items))
            if all(isinstance(value, str | int | None) for value in values):
                return Literal[values]
        case "optional", [item]:
            return _type(item) | None
        case "union", _:
            return functools.reduce(operator.or_, map(_type, items))
        case "tuple", [item, ast.Constant(value=value)] if value is ...:
            return _GENERICS["tuple"][_type(item), ...]
        case ("list" | "set", [_]) | ("dict", [_, _]) | ("tuple", _):
            return _GENERICS[name.lower()][tuple(map(_type, items))]
    raise ValueError


def _name(node: ast.expr | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="typing" | "datetime" | "decimal"), attr=name):
            return name
    raise ValueError
