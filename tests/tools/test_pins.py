"""`pin=` on schema tools. The rules of matching are also tried against MCP servers, in test_mcp_skill.py."""

import json
import threading
from functools import partial
from typing import Annotated

import pytest

from skills_di import IgnoreDepends, Implicit, Tool, Toolbox
from skills_di.errors import DeclarationError, UnboundError

owner = Implicit[str]("pins_owner", identity=True)
region = Implicit[str]("pins_region")


def definition(name, *arguments, **more):
    properties = {argument: {"type": "string"} for argument in arguments}
    return {"name": name, "parameters": {"type": "object", "properties": properties, "required": [*arguments], **more}}


def echo(arguments):
    return arguments


def plain(arguments, where: str = IgnoreDepends(region)):
    assert threading.current_thread() is not threading.main_thread()
    return [arguments, where]


async def clashing(arguments, accountId: Annotated[str, IgnoreDepends(region)]):
    return [arguments, accountId]


async def by_position(arguments, unused=1, where: "str" = IgnoreDepends(region), /):
    return [arguments, where]


class Handlers:
    async def __call__(self, arguments, *, where=IgnoreDepends(region)):
        return [arguments, where]

    def bound(self, first, arguments, where=IgnoreDepends(region)):
        return [arguments, where]


@pytest.mark.parametrize("handler", [plain, clashing, by_position, Handlers(), partial(Handlers().bound, 1)])
async def test_any_handler_gets_each_tenants_pinned_value_beside_its_own_parameters(handler):
    tool = Tool.from_schema(definition("find", "accountId", "text"), handler, pin={"account_id": owner})
    assert (list(tool.parameters["properties"]), tool.parameters["required"]) == (["text"], ["text"])
    box = Toolbox(tools=[tool], scopes=[region.bind("eu")])
    for name in ("ann", "bob"):
        result = await box.scoped([owner.bind(name)]).call("find", {"text": "x"})
        assert result.value == [{"text": "x", "accountId": name}, "eu"]
    assert isinstance((await box.call("find", {"text": "x"})).exception, UnboundError)


@pytest.mark.parametrize("forged", ["account", "Account", "account_id"])
async def test_an_open_schema_takes_no_spelling_of_a_pinned_name(forged):
    tool = Tool.from_schema(definition("find", "account", additionalProperties=True), echo, pin={"account": owner})
    box = Toolbox(tools=[tool], scopes=[owner.bind("ann")])
    assert f"`{forged}`" in (await box.call("find", {forged: "bob"})).content
    assert (await box.call("find", {"other": 1})).value == {"other": 1, "account": "ann"}


@pytest.mark.parametrize(
    ("handler", "pin", "message"),
    [
        (echo, {"acount": owner}, "no tool has such an argument"),
        (echo, {"account": owner}, "resembles a pinned one"),
        (echo, {"account": "ann"}, "must be pinned to a loader"),
        (None, {"account": owner, "find": {"account_id": None}}, "no handler"),
    ],
)
def test_a_pin_that_could_not_hold_is_refused(handler, pin, message):
    with pytest.raises(DeclarationError, match=message):
        Tool.from_schema(definition("find", "account", "account_id"), handler, pin=pin)


def test_among_many_tools_a_near_miss_or_a_broken_schema_costs_only_its_own():
    definitions = [definition("a", "Account"), definition("b", "account_id"), definition("c", "org", minProperties="1")]
    entries = [(each, echo, {"writes": False}) for each in (*definitions, definition("d", "text"))]
    errors = {}
    tools = Tool.from_schemas(entries, pin={"account": owner, "org": owner}, left_out=errors.__setitem__)
    assert {tool.name: list(tool.parameters["properties"]) for tool in tools} == {"a": [], "d": ["text"]}
    assert "{'b': {'account_id': loader}}" in str(errors["b"])
    assert "not a valid JSON Schema" in str(errors["c"])

    settled = Tool.from_schemas(entries[:2], pin={"account": owner, "b": {"account_id": None}})
    assert list(settled[1].parameters["properties"]) == ["account_id"]
    with pytest.raises(DeclarationError, match="`acount`"):
        Tool.from_schemas(entries, pin={"acount": owner}, left_out=errors.__setitem__)


def test_one_pin_covers_a_file(tmp_path):
    (path := tmp_path / "tools.json").write_text(json.dumps([definition("a", "account"), definition("b", "text")]))
    tools = Tool.from_schema_file(path, {"a": echo, "b": None}, pin={"account": owner})
    assert [list(tool.parameters["properties"]) for tool in tools] == [[], ["text"]]
