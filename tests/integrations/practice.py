"""A toolbox whose tools differ between tenants. Patient 1 is also a doctor, and patient 2 is not."""

from skills_di import IgnoreDepends, SkillSet, Toolbox, tool_method, view_action
from tests.integrations.clinic import patient

DOCTOR, VISITOR = 1, 2


def is_doctor(who: int = IgnoreDepends(patient)) -> bool:
    return who == DOCTOR


class Reception(SkillSet):
    """Be polite."""

    @view_action
    def hours(self) -> str:
        return "9 to 5"


class Pharmacy(SkillSet):
    """Check the dose."""

    @view_action(when=is_doctor)
    def stock(self) -> int:
        return 7


class Rota(SkillSet):
    """Mind the rota."""

    @view_action(name="mine")
    def shifts(self, week: int = 1) -> list[int]:
        return [week]

    @tool_method(approval=True)
    def swap(self, week: int) -> dict[str, int]:
        return {"swapped": week}


class Visits(SkillSet):
    """Mind the visits."""

    @view_action(name="mine")
    def visits(self) -> dict[str, str]:
        return {"next": "Monday"}


def own_skill(who: int = IgnoreDepends(patient)) -> SkillSet:
    return Rota() if who == DOCTOR else Visits()


def practice(**options):
    return Toolbox(skills=[Reception, Pharmacy, IgnoreDepends(own_skill)], **options)


TOOLS = {DOCTOR: ["hours", "stock", "mine", "swap"], VISITOR: ["hours", "mine"]}
INSTRUCTIONS = {DOCTOR: "Be polite.\n\nCheck the dose.\n\nMind the rota.", VISITOR: "Be polite.\n\nMind the visits."}


if __name__ == "__main__":
    import asyncio
    import sys

    from skills_di.integrations.mcp import serve_stdio

    asyncio.run(serve_stdio(practice(scopes=[patient.bind(int(sys.argv[1]))])))
