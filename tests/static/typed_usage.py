"""Checked by mypy, never run. Under --strict an ignore that is not needed is an error, so each asserts a type error."""

from collections.abc import Iterator
from typing import assert_type

from pydantic import BaseModel

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    Provider,
    SkillsAgent,
    SkillSet,
    inject,
    lifetime,
    scope,
    tool_method,
    view_action,
)

patient = Implicit[int]("patient")
assert_type(patient.get(), int)
patient.bind("x")  # type: ignore[arg-type]
patient.set("x")  # type: ignore[arg-type]
Implicit[int]("other", default="x")  # type: ignore[arg-type]


@lifetime("agent")
def pool() -> Iterator[str]:
    yield "pool"


@inject(dependency_overrides_provider=Provider())
def plain(text: str, who: int = Depends(patient)) -> bytes:
    return b""


class Records(SkillSet):
    @view_action
    def visits(self, limit: int = 5, who: int = IgnoreDepends(patient)) -> list[str]:
        return []

    @tool_method(approval=True)
    @staticmethod
    @inject
    async def book(day: str) -> bool:
        return True


class Visit(BaseModel):
    day: str


async def main(agent: SkillsAgent) -> None:
    assert_type(pool(), Iterator[str])
    assert_type(plain("a"), bytes)
    assert_type(Records().visits(1), list[str])
    assert_type(await Records.book("monday"), bool)
    assert_type(await agent.answer("a"), str)
    assert_type(await agent.session().answer("a", output=list[Visit]), list[Visit])
    assert_type(agent.answer_sync("a", output=int | None), int | None)
    plain(1)  # type: ignore[arg-type]
    Records().visits("many")  # type: ignore[arg-type]
    tool_method(aproval=True)  # type: ignore[call-overload]
    SkillsAgent(skills=[Records, Records().prefixed("x")], scopes=[patient.bind(1), {pool: lambda: "other"}])
    scope({patient: lambda: 1})
