"""A scope on the wire: the names and JSON values of implicits. Anything else in one is refused."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables.signatures import name_of
from skills_di.injection.implicit import Implicit
from skills_di.injection.state import Override
from skills_di.integrations.temporal.wire import Binding
from skills_di.json_values import to_json_value
from skills_di.tools.hosting import Runtime

_SECRET = (
    "the implicit `{name}` is secret, and what a client sends stays in Temporal's history. Give the worker's agent "
    "a loader that looks it up from the identity: SkillsAgent(scopes={{{name}: look_up}})."
)


def to_binding(override: Override, *, ambient: bool) -> Binding:
    """Raises `UsageError` unless a worker can make the very same override from it."""
    implicit = override.key
    if not isinstance(implicit, Implicit) or override.signature is not None:
        where = "an enclosing `scope`" if ambient else "scopes="
        raise UsageError(
            f"{where} replaces a loader with `{name_of(override.target)}`, and code cannot travel to a worker. "
            "Give that override to the worker's agent, and send what varies as implicit.bind(value)."
        )
    if implicit.secret:
        raise UsageError(_SECRET.format(name=implicit.name))
    with suppress(ValueError):
        value = to_json_value(override.target)
        if implicit.bind(value).target == override.target:
            return Binding(name=implicit.name, value=value, identity=implicit.identity, ambient=ambient)
    raise UsageError(
        f"the value of `{implicit.name}`, a {type(override.target).__name__}, would not be the same after a trip "
        "through JSON. Declare its type, as Implicit[T], or bind an id and load the object on the worker."
    )


def to_override(binding: Binding, runtime: Runtime) -> Override:
    """The value, validated, under the worker's own implicit of that name."""
    name = binding.name
    found = runtime.implicits_named(name)
    if len(found) != 1:
        raise DeclarationError(
            f"the client bound `{name}`, and the worker has {len(found)} implicits of that name. It needs exactly one."
        )
    if found[0].secret:
        raise UsageError(_SECRET.format(name=name))
    if found[0].identity != binding.identity:
        raise DeclarationError(f"the client and the worker disagree on whether `{name}` has identity=True.")
    return found[0].bind(binding.value)


def to_variables(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Templates' variables. They have no declared type, so only plain JSON arrives as it left."""
    with suppress(ValueError):
        copied: dict[str, Any] = to_json_value(variables)
        if copied == dict(variables):
            return copied
    raise UsageError("variables= travel to a worker as JSON, so they hold only text, numbers, lists and dicts.")
