"""Fixing a call's arguments as JSON, so that what is approved now is what runs later, in any process."""

from collections.abc import Callable
from typing import Any

from skills_di.errors import UsageError
from skills_di.json_values import to_json_value
from skills_di.tools.schemas.arguments import Parameters

Arguments = dict[str, Any]


def freeze(
    parameters: Parameters, sent: Arguments, values: Arguments, validate: Callable[[Arguments], Arguments]
) -> tuple[Arguments, Arguments]:
    """The frozen arguments, and the values that they give. Raises `UsageError` if no JSON would give them reliably."""
    dumped = parameters.to_json(values)
    # The model's own arguments are frozen as it sent them. A validator that, say, doubles a number must not run twice.
    given = {name: to_json_value(sent[name]) for name in dumped if sent.get(name) is not None}
    # If they do not give the same values twice, a default factory is at work, and its values are frozen too.
    for frozen in (dumped | given, _merged(given, dumped)):
        thawed = validate(frozen)
        if parameters.to_json(thawed) == parameters.to_json(validate(frozen)):
            break
    else:
        raise UsageError("the arguments validate to other values each time, so they cannot be frozen for approval.")
    for name, value in values.items():
        # Refuse a loader's value that comes back different while its JSON looks the same, as a SecretStr's does.
        filled, again = parameters.to_json({name: value}), parameters.to_json({name: thawed.get(name)})
        if filled.keys().isdisjoint(given) and filled == again and thawed.get(name) != value:
            raise UsageError(f"the value of `{name}` does not survive as JSON, so it cannot be frozen for approval.")
    return frozen, thawed


def shown(parameters: Parameters, sent: Arguments, values: Arguments) -> Arguments:
    """The values as JSON, with whatever the model sent that their types leave out when they are dumped."""
    dumped = parameters.to_json(values, defaults=True)
    return {name: _merged(value, to_json_value(sent.get(name))) for name, value in dumped.items()}


def _merged(first: Any, second: Any) -> Any:
    """The first, with the keys that only the second has, at any depth."""
    if isinstance(first, dict) and isinstance(second, dict):
        kept = {key: _merged(value, second.get(key)) for key, value in first.items()}
        return kept | {key: value for key, value in second.items() if key not in first}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return list(map(_merged, first, second))
    return first
