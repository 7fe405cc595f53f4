"""From a function that declares a query's parameters to one that runs the query."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from skills_di import IgnoreDepends
from skills_di.errors import DeclarationError
from skillsets._database.failures import explained
from skillsets._database.statement import Statement
from skillsets._sql.transactions import Transaction

Declaration = Callable[..., None]
Query = Callable[..., dict[str, Any]]
_TRANSACTION = "_database_transaction"


def check(declared: Declaration, statements: Sequence[Statement]) -> None:
    """The SQL must use every parameter: an unused hidden one is most likely a forgotten tenant filter."""
    name, parameters = declared.__name__, inspect.signature(declared).parameters
    if inspect.iscoroutinefunction(declared):
        raise DeclarationError(f"query `{name}` is async, but runs on a worker thread. Declare it with a plain def.")
    if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters.values()):
        raise DeclarationError(f"query `{name}` has *args or **kwargs. Declare each parameter by name.")
    used = {placeholder for statement in statements for placeholder in statement.names}
    if missing := sorted(used - parameters.keys()):
        raise DeclarationError(f"the SQL of query `{name}` uses :{missing[0]}, which is not a parameter. Declare it.")
    if unused := sorted(parameters.keys() - used):
        raise DeclarationError(
            f"query `{name}` has the parameter `{unused[0]}`, which its SQL never uses. "
            f"Write :{unused[0]} in the SQL, outside quotes, or remove the parameter."
        )


def runnable(
    declared: Declaration, begin: Callable[..., Any], run: Callable[[Transaction, Mapping[str, Any]], dict[str, Any]]
) -> Query:
    """A function with the name, docstring and parameters of `declared`, and a hidden transaction from `begin`."""
    signature = inspect.signature(declared)

    @functools.wraps(declared)
    def query(*args: Any, **kwargs: Any) -> dict[str, Any]:
        current = kwargs.pop(_TRANSACTION)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        declared(*bound.args, **bound.kwargs)
        # Explained at once, so that no loader on the way out sees the driver's error, which may quote values.
        with explained(declared.__name__, write=current.write):
            return run(current, bound.arguments)

    # Last, so that no lock is held while the other loaders run.
    hidden = inspect.Parameter(_TRANSACTION, inspect.Parameter.KEYWORD_ONLY, default=IgnoreDepends(begin))
    query.__signature__ = signature.replace(parameters=[*signature.parameters.values(), hidden])  # type: ignore[attr-defined]
    declared.__annotations__["return"] = dict[str, Any]
    return query
