from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel

from skills_di import Depends, IgnoreDepends, SkillSet, Toolbox, view_action
from skills_di.errors import DeclarationError

if TYPE_CHECKING:
    from sqlite3 import Connection

    from elsewhere import CurrentUser, marker


def connect() -> Connection:
    return "db"


def make_skill():
    class Query(BaseModel):
        text: str

    def local_loader():
        return "local"

    @dataclass
    class Repository:
        source: Annotated[str, IgnoreDepends(local_loader)]

    def outer(inner: Annotated[str, IgnoreDepends(local_loader)], timeout: Connection | None = None):
        return inner

    class Skill(SkillSet):
        @view_action
        def find(
            self,
            query: Query,
            a: Annotated[Connection, IgnoreDepends(connect)],
            b: list[Connection] = IgnoreDepends(outer),
            c: Repository = IgnoreDepends(Repository),
        ) -> Connection:
            return query.text, a, b, c.source

    return Skill


async def test_hints_resolve_one_by_one_after_their_function_has_returned():
    box = Toolbox(skills=[make_skill()])
    assert list(box.tools["find"].parameters["properties"]) == ["query"]
    assert (await box.call("find", {"query": {"text": "q"}})).value == ("q", "db", "local", "local")


def loader(user: CurrentUser): ...
def whole_hint(user: CurrentUser): ...
def with_default(user: CurrentUser = 0): ...
def in_metadata(user: Annotated[int, marker(1)]): ...
def visible(user: Connection = Depends(connect)): ...
def in_a_loader(user: int, found: str = IgnoreDepends(loader)): ...


@pytest.mark.parametrize("tool", [whole_hint, with_default, in_metadata, visible, in_a_loader])
def test_a_hint_that_may_conceal_a_marker_is_never_a_visible_parameter(tool):
    with pytest.raises(DeclarationError, match=r"`user`.*is not defined"):
        Toolbox(tools=[tool])
