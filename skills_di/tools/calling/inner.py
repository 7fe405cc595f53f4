"""Calls to tools from templates and sandboxed code, which get only what a model would."""

import json
import keyword
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from skills_di.errors import DeclarationError, ToolError
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.current import new_call_id
from skills_di.tools.calling.door import take_call
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.gates import InnerGate
from skills_di.tools.calling.screening import Attempt
from skills_di.tools.offer import Offer
from skills_di.tools.results import Finished


def by_name(blueprints: Iterable[Blueprint], caller: str) -> dict[str, Blueprint]:
    """The tools that were chosen for a caller that names them in its source."""
    named: dict[str, Blueprint] = {}
    for blueprint in blueprints:
        name = blueprint.name
        if not name.isidentifier() or keyword.iskeyword(name):
            raise DeclarationError(f"{caller} cannot call `{name}`, which is no Python name. Rename it: name=.")
        if named.setdefault(name, blueprint) is not blueprint:
            raise DeclarationError(f"{caller} is given two tools named `{name}`. Rename one with name=.")
    return named


async def call_for_value(
    frame: Frame, offer: Offer, gate: InnerGate, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The whole result as text or JSON values, with secrets hidden. Raises `ToolError` with what a model would read."""
    arguments = _named(await offer.find(name, partial(frame.holds, effects=gate.uncommitted)), args, kwargs)
    finished = await take_call(frame, offer, Attempt(new_call_id(frame, name, arguments), name, arguments), gate)
    assert isinstance(finished, Finished)
    result = finished.result
    if result.is_error:
        raise ToolError(f"`{name}`: {result.content.removeprefix('Error: ')}") from result.exception
    # It was cut. A model would read the notice, but a program would take the part for the whole.
    if len(result.content) > (limit := frame.limits.result_chars):
        raise ToolError(f"`{name}` returned more than {limit:,} characters. Ask it for less.")
    return result.content if isinstance(result.value, str | bytes) or result.files else json.loads(result.content)


def _named(tool: Blueprint, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names = list(tool.definition.parameters.get("properties", ()))
    if len(args) > len(names):
        raise ToolError(f"`{tool.name}` takes at most {len(names)} argument(s), but got {len(args)}.")
    arguments = dict(zip(names, args, strict=False))
    if twice := arguments.keys() & kwargs.keys():
        raise ToolError(f"`{tool.name}` got `{min(twice)}` twice, by position and by name.")
    return {**arguments, **kwargs}
