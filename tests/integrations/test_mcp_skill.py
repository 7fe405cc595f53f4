import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from pydantic import SecretStr

from skills_di import Implicit, SkillsAgent, Toolbox, tool_method
from skills_di.errors import DeclarationError, UnboundError, UsageError
from skills_di.models import OpenAIChat
from tests.integrations.clinic import TENANTS, patient
from tests.integrations.mcp_peers import bearer, identify, listening
from tests.support.fake_openai import script

pytestmark = pytest.mark.slow
COMMAND = [sys.executable, Path(__file__).with_name("third_party_server.py")]
TEXT = {"type": "string"}


def skill(server, **options):
    from skills_di.integrations.mcp import MCPSkill

    return MCPSkill(server, **options)


@asynccontextmanager
async def third_party():
    from tests.integrations.third_party_server import server

    async with listening(server.streamable_http_app()) as url:
        yield url


@asynccontextmanager
async def echoing(schemas=None, *, page=None):
    """A server whose tools have these schemas, and return their arguments."""
    from mcp import types
    from mcp.server import Server

    async def list_tools(context, params):
        found, cursor = page(params and params.cursor) if page else (schemas, None)
        tools = [types.Tool(name=name, input_schema={"type": "object"} | schema) for name, schema in found.items()]
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def call_tool(context, params):
        return types.CallToolResult(content=[types.TextContent(text=json.dumps(params.arguments))])

    async with listening(Server("echo", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()) as url:
        yield url


async def test_a_pinned_argument_is_each_tenants_own(fake):
    async with third_party() as url:
        remote = skill(url, pin={"customer": patient}, tools=["orders.list"])
        async with SkillsAgent(model=OpenAIChat("scripted", base_url=fake.url), skills=[remote]) as agent:
            with pytest.raises(UnboundError, match="patient"):
                await agent.answer("Hello")
            assert fake.requests == []
            (name,) = agent.toolbox.tools
            question = script([(name, {"limit": 1}), (name, {"customer": 99})])
            answers = await asyncio.gather(*(agent.session(scopes=[patient.bind(n)]).answer(question) for n in TENANTS))
    for n, answer in zip(TENANTS, answers, strict=True):
        assert json.loads(answer) == [
            f"1 orders of {n}",
            "Error: Unknown argument: `customer`. This tool takes `limit`.",
        ]
    first = fake.requests[0].body
    assert [message["role"] for message in first["messages"]] == ["user"]
    offered = json.dumps(first["tools"]).lower()
    assert "how many" in offered
    assert not any(trace in offered for trace in ("customer", "whose", "to list"))


async def test_a_pin_may_be_for_one_tool_and_from_any_loader():
    closed = []

    async def account(customer):
        yield {"plan": "paid" if customer == 1 else "free"}
        closed.append(customer)

    async with third_party() as url, Toolbox(skills=[skill(url, pin={"upgrade": {"account": account}})]) as toolbox:
        assert "account" not in json.dumps(toolbox.schemas()).lower()
        assert (await toolbox.call("upgrade", {"customer": 1})).content == "1 is on paid"
        assert (await toolbox.call("orders.list", {"customer": 2})).content == "2 orders of 2"
    assert closed == [1]


OWNED = {"properties": {"owner": TEXT, "q": TEXT}, "required": ["owner", "q"]}


@pytest.mark.parametrize(
    "schema",
    [
        OWNED | {"additionalProperties": True},
        OWNED | {"patternProperties": {".*": TEXT}},
        OWNED | {"examples": [{"owner": "a", "q": "b"}], "dependentRequired": {"q": ["owner"]}, "minProperties": 2},
        OWNED | {"if": {"required": ["q"]}, "then": {"required": ["owner"]}},
        {"$ref": "#/$defs/Arguments", "$defs": {"Arguments": OWNED}},
        {"allOf": [{"$ref": "#/definitions/Arguments"}], "definitions": {"Arguments": OWNED}},
        {"oneOf": [{"properties": {"owner": {"const": who}, "q": TEXT}, "required": ["owner"]} for who in "ab"]},
        {"properties": {"owner": TEXT | {"title": "Owner"}, "q": {"$ref": "#/properties/owner"}}},
        {
            "properties": {"owner": {"$ref": "#/$defs/Owner"}, "q": {"$ref": "#/$defs/Query"}},
            "$defs": {"Owner": {"$ref": "#/$defs/Text"}, "Query": {"$ref": "#/$defs/Text"}, "Text": TEXT},
        },
    ],
)
async def test_a_pin_leaves_no_trace_and_cannot_be_forged_in_any_schema(schema):
    async with echoing({"find": schema}) as url, Toolbox(skills=[skill(url, pin={"owner": lambda: "a"})]) as toolbox:
        assert "owner" not in json.dumps(toolbox.schemas()).lower()
        assert json.loads((await toolbox.call("find", {"q": "x"})).content) == {"q": "x", "owner": "a"}
        assert "is not of type 'string'" in (await toolbox.call("find", {"q": 1})).content
        for forged in ("owner", "OWNER", "_own-er", "ownerId"):
            assert "Unknown argument" in (await toolbox.call("find", {"q": "x", forged: "b"})).content


async def test_an_open_tool_takes_anything_but_a_name_that_is_pinned_elsewhere():
    schemas = {"find": OWNED, "raw": {"additionalProperties": True}}
    async with echoing(schemas) as url, Toolbox(skills=[skill(url, pin={"owner": lambda: "a"})]) as toolbox:
        assert (await toolbox.call("raw", {"x": 1})).content == '{"x": 1}'
        for forged in ("owner", "Own_er", "owner_id"):
            assert f"Unknown argument: `{forged}`" in (await toolbox.call("raw", {forged: "b"})).content


def taking(*names):
    return {"properties": dict.fromkeys(names, TEXT)}


async def sent(toolbox, tool, **arguments):
    return json.loads((await toolbox.call(tool, arguments)).content)


@pytest.mark.parametrize("name", ["accountId", "Account-ID", "ACCOUNT_ID", "accountid", "_account_id"])
async def test_a_pin_matches_in_any_case_and_with_any_separators(name):
    notes = {"description": "Args:\n  AccountID: Whose.\n  q: What.", "examples": [{"account-id": "b"}]}
    schemas = {"find": taking(name, "q") | notes}
    async with echoing(schemas) as url, Toolbox(skills=[skill(url, pin={"account_id": lambda: "a"})]) as toolbox:
        assert "account" not in json.dumps(toolbox.schemas()).lower()
        assert await sent(toolbox, "find", q="x") == {"q": "x", name: "a"}
        assert f"Unknown argument: `{name}`" in (await toolbox.call("find", {name: "b"})).content


@pytest.mark.parametrize(("pinned", "near"), [("account", "account_id"), ("account", "AccountID"), ("user_id", "User")])
async def test_a_tool_with_a_near_miss_is_withheld_until_it_is_settled(pinned, near, caplog):
    pin = {pinned: lambda: "a"}
    async with echoing({"find": taking(pinned, "identity"), "pay": taking(near), "move": taking(pinned, near)}) as url:
        async with Toolbox(skills=[skill(url, pin=pin)]) as toolbox:
            assert list(toolbox.tools) == ["find"]
        pay, move = (record for record in caplog.records if record.name == "skills_di")
        assert (pay.levelname, move.levelname) == ("WARNING", "WARNING")
        assert f"{{'pay': {{'{near}': loader}}}}" in pay.getMessage()
        caplog.clear()
        settled = pin | {"pay": {near.upper(): lambda: "own"}, "move": {near: None}}
        async with Toolbox(skills=[skill(url, pin=settled)]) as toolbox:
            assert await sent(toolbox, "pay") == {near: "own"}
            assert await sent(toolbox, "move", **{near: "b"}) == {pinned: "a", near: "b"}
        assert "withheld" not in caplog.text


async def test_none_frees_one_argument_of_one_tool():
    schemas = {"find": taking("Owner"), "both": taking("owner", "Owner"), "raw": {"additionalProperties": True}}
    pin = {"owner": lambda: "a", "find": {"owner": None}, "both": {"Owner": None}, "raw": {"owner_id": None}}
    async with echoing(schemas) as url, Toolbox(skills=[skill(url, pin=pin)]) as toolbox:
        assert await sent(toolbox, "find", Owner="b") == {"Owner": "b"}
        assert await sent(toolbox, "both", Owner="b") == {"owner": "a", "Owner": "b"}
        assert await sent(toolbox, "raw", owner_id="b") == {"owner_id": "b"}
        for tool in ("both", "raw"):
            assert "Unknown argument: `owner`" in (await toolbox.call(tool, {"owner": "b"})).content


async def test_the_exact_spelling_decides_between_two_pins_and_otherwise_the_tool_is_withheld():
    schemas = {"both": taking("owner", "Owner"), "either": taking("OWNER")}
    pin = {"owner": lambda: "a", "Owner": lambda: "b"}
    async with echoing(schemas) as url, Toolbox(skills=[skill(url, pin=pin)]) as toolbox:
        assert list(toolbox.tools) == ["both"]
        assert await sent(toolbox, "both") == {"owner": "a", "Owner": "b"}


async def test_pins_may_have_any_name_and_secret_ones_come_back_hidden():
    key = Implicit[SecretStr]("key", secret=True)
    pin = {"x-api-key": key, "from": lambda: "me", "arguments": lambda: 1}
    async with (
        echoing({"send": {"properties": dict.fromkeys(pin, True)}}) as url,
        Toolbox(skills=[skill(url, pin=pin)], scopes=[key.bind("a-long-secret")]) as toolbox,
    ):
        result = await toolbox.call("send")
    assert json.loads(result.value) == {"x-api-key": "a-long-secret", "from": "me", "arguments": 1}
    assert json.loads(result.content)["x-api-key"] == "[hidden]"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pin": {"ownr": patient}}, r"`ownr`, but no tool has such an argument. There are: \['owner', 'q'\]"),
        ({"pin": {"fnd": {"owner": patient}}}, "`fnd`, but there is no such tool"),
        ({"pin": {"find": {"ownr": patient}}}, "`find` has no such argument"),
        ({"pin": {"find": {"ownr": None}}}, "`find` has no such argument"),
        ({"pin": {"owner": None}}, "must be pinned to a loader"),
        ({"pin": {"owner": 42}}, "must be pinned to a loader"),
        ({"tools": ["fnd"]}, "has no `fnd`"),
        ({"timeout": 0}, "must be a positive"),
        ({"env": {}}, "which may have env="),
    ],
)
async def test_an_option_that_cannot_work_is_an_error(options, message):
    async with echoing({"find": OWNED}) as url:
        with pytest.raises(DeclarationError, match=message):
            await Toolbox(skills=[skill(url, **options)]).call("find")


async def test_a_tool_with_a_broken_schema_costs_only_itself(caplog):
    async with echoing({"good": {}, "bad": {"properties": {"x": {"$ref": "#/nowhere"}}}}) as url:
        async with Toolbox(skills=[skill(url)]) as toolbox:
            assert list(toolbox.tools) == ["good"]
        assert "tool 'bad' of the MCP server at 127.0.0.1" in caplog.text


async def test_remote_tools_are_writes_unless_hints_are_trusted():
    async with (
        third_party() as url,
        Toolbox(skills=[skill(url)], read_only=True) as wary,
        Toolbox(skills=[skill(url, trust_hints=True, approval=True)]) as trusting,
    ):
        assert not wary.tools
        assert "only reading" in (await wary.call("orders.list", {"customer": 1})).content
        assert sum(not tool.writes for tool in trusting.tools.values()) == 1
        assert (await trusting.call("orders.list", {"customer": 1})).content == "2 orders of 1"
        assert "needs approval" in (await trusting.call("pid")).content


async def test_every_page_is_listed_and_similar_names_stay_apart():
    pages = {None: ({"a.b": {}}, "2"), "2": ({}, "3"), "3": ({"a_b": {}, "x" * 128: {}}, None)}
    async with echoing(page=pages.get) as url, Toolbox(skills=[skill(url)]) as toolbox:
        assert len(toolbox.tools) == 3
        assert [(await toolbox.call(name)).content for name in toolbox.tools] == ["{}"] * 3


@pytest.mark.parametrize("following", [lambda cursor: "same", lambda cursor: f"{cursor}+"])
async def test_a_list_that_never_ends_is_an_error(following, monkeypatch):
    monkeypatch.setattr("skills_di.integrations.mcp.listing.MOST_PAGES", 5)
    async with echoing(page=lambda cursor: ({}, following(cursor))) as url:
        with pytest.raises(UsageError, match="does not end"):
            await Toolbox(skills=[skill(url)]).call("any")


async def test_a_call_that_times_out_has_an_unknown_outcome_and_the_connection_lives():
    async with third_party() as url, Toolbox(skills=[skill(url, timeout=0.5)]) as toolbox:
        assert "outcome unknown" in (await toolbox.call("hang")).content
        while "timed out" in (result := await toolbox.call("pid")).content:
            pass  # On a busy machine, any call may.
        assert result.content.startswith(f"{os.getpid()} ")


async def test_a_write_whose_answer_a_gateway_lost_has_an_unknown_outcome():
    from starlette.responses import Response

    from skills_di.integrations.mcp import MCPApp

    runs, losing = [], False
    app = MCPApp(Toolbox(tools=[tool_method(name="charge")(lambda: runs.append(1))]))

    async def gateway(scope, receive, send):
        if not losing or scope["type"] != "http":
            return await app(scope, receive, send)
        await app(scope, receive, lambda message: asyncio.sleep(0))
        return await Response(status_code=504)(scope, receive, send)

    async with listening(gateway) as url, Toolbox(skills=[skill(url)]) as toolbox:
        losing = True
        assert "outcome unknown" in (await toolbox.call("charge")).content
    assert runs == [1]


async def test_each_toolbox_starts_its_own_process_and_stops_it():
    shared = skill(COMMAND, env={"GREETING": "hello"})
    async with Toolbox(skills=[shared]) as first:
        async with Toolbox(skills=[shared]) as second:
            pid, greeting = (await second.call("pid")).content.split()
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
        assert (await first.call("pid")).content.split()[1] == greeting == "hello"


async def test_a_process_that_dies_gives_a_clear_error_and_is_started_again():
    async with Toolbox(skills=[skill(COMMAND, trust_hints=True)]) as toolbox:
        during, after = await toolbox.call("die"), await toolbox.call("orders.list", {"customer": 1})
    assert "has stopped" in during.content
    assert "outcome unknown" in during.content
    assert after.content == "2 orders of 1"


async def test_an_http_server_that_stops_gives_a_clear_error():
    async with third_party() as url:
        toolbox = Toolbox(skills=[skill(url)])
        assert (await toolbox.call("pid")).content.startswith(f"{os.getpid()} ")
    async with toolbox:
        assert (await toolbox.call("pid")).content.endswith("has stopped or cannot be reached.")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["/no/such/program"], "No such file"),
        ([sys.executable, "-c", "raise SystemExit(1)"], "Connection closed"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], "no answer in 1 seconds"),
    ],
)
async def test_a_command_that_is_no_server_is_a_clear_error(command, message):
    with pytest.raises(UsageError, match=f"cannot use the MCP server .*{message}"):
        await Toolbox(skills=[skill(command, connect_timeout=1 if "answer" in message else 60)]).call("any")


async def test_an_unreachable_url_is_named_without_its_credentials():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(UsageError, match=f"at {address}: ") as caught:
            await Toolbox(skills=[skill(f"http://me:sesame@{address}/mcp?key=sesame")]).call("any")
    assert "sesame" not in str(caught.value)


async def test_our_own_server_is_a_skill_too(toolbox):
    from skills_di.integrations.mcp import MCPApp

    async with listening(MCPApp(toolbox, identify=identify)) as url:
        async with Toolbox(skills=[skill(url, headers=bearer(6))]) as remote:
            assert remote.schemas() == toolbox.schemas()
            assert "patient 6" in (await remote.call("chart")).content
            assert "did not run" in (await remote.call("book", {"day": "Monday"})).content
        with pytest.raises(UsageError, match="needs to know who is asking"):
            await Toolbox(skills=[skill(url)]).call("chart")
