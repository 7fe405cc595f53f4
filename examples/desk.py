"""One agent for every tenant: its model, its prompt and its tools all come from the scope.

skills-di inspect examples/desk.py:agent --set org=acme --set role=clerk
"""

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Tool, view_action

org = Implicit[str]("org", identity=True)
role = Implicit[str]("role")


def is_manager(who: str = IgnoreDepends(role)) -> bool:
    return who == "manager"


@view_action(when=is_manager)
def revenue() -> int:
    """This month's revenue."""
    return 7000


@view_action
def hours() -> str:
    """When the shop is open."""
    return "9 to 5"


def org_tools(at: str = IgnoreDepends(org)) -> list[Tool]:
    return [Tool.from_function(hours)] if at == "acme" else []


def org_model(at: str = IgnoreDepends(org)) -> str:
    return "large" if at == "acme" else "small"


def greeting(at: str = IgnoreDepends(org)) -> str:
    return f"You answer for {at}."


agent = SkillsAgent(model=org_model, prompt=greeting, tools=[revenue, IgnoreDepends(org_tools)], require=[org])
