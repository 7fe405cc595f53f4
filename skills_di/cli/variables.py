"""Reading `--var`. No message repeats what follows an `=`."""

import json
from collections.abc import Sequence
from typing import Any

from skills_di.agent.hosting import AgentRuntime, runtime_of
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.importing import nearest
from skills_di.cli.settings import split
from skills_di.cli.targets import Target
from skills_di.injection.implicit import all_implicits


def give_variables(targets: Sequence[Target], items: Sequence[str] | None) -> None:
    """Lay each `name=value` over the own variables of every agent whose templates read it."""
    agents = [runtime_of(target.agent) for target in targets if target.agent is not None]
    given: set[str] = set()
    for item in items or ():
        name, text = split(item, "--var", "VALUE")
        if name in given:
            raise Failure(Exit.USAGE, f"the variable `{name}` is given twice.")
        given.add(name)
        if not (readers := [agent for agent in agents if name in _read_by(agent)]):
            raise Failure(Exit.USAGE, f"no template reads a variable named `{name}`. {_hint(name, agents)}")
        for agent in readers:
            agent.variables = {**agent.variables, name: _value(name, text, agent.variables.get(name))}


def _read_by(agent: AgentRuntime) -> set[str]:
    return {name for template in agent.templates for name in template.variables}


def _hint(name: str, agents: Sequence[AgentRuntime]) -> str:
    if any(implicit.name == name for implicit in all_implicits()):
        return "It is an implicit: give it with --set."
    names = sorted({known for agent in agents for known in _read_by(agent)})
    return nearest(name, names) or "The target has no template with variables."


def _value(name: str, text: str, own: Any) -> Any:
    """A variable has no declared type, so the agent's own value says whether it is text."""
    if own is None or isinstance(own, str):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Failure(
            Exit.USAGE,
            f"the agent's own `{name}` is of type {type(own).__name__}, so --var takes JSON for it, "
            'such as true, 3, ["a"] or "text" with its quotes.',
        ) from None
