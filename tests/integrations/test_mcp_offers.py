"""An MCP client is shown only what its caller is offered."""

import asyncio
import gc
import sys
import weakref
from typing import TypedDict

import pytest

from skills_di import IgnoreDepends, Implicit, Tool, Toolbox, ToolError, view_action
from tests.integrations.clinic import API_KEY, api_key, patient
from tests.integrations.mcp_peers import answering, bearer, connected, http_client, identify, listening, text_of
from tests.integrations.practice import (
    DOCTOR,
    INSTRUCTIONS,
    TOOLS,
    VISITOR,
    Pharmacy,
    Reception,
    Rota,
    is_doctor,
    practice,
)
from tests.support.services import ROOT

pytestmark = pytest.mark.slow
both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


def served(toolbox):
    from skills_di.integrations.mcp import MCPApp

    return listening(MCPApp(toolbox, identify=identify))


async def seen_by(client):
    listing, mine = await client.list_tools(), await client.call_tool("mine")
    assert (listing.cache_scope, listing.ttl_ms) == ("private", 0)
    (schema,) = (tool.output_schema for tool in listing.tools if tool.name == "mine")
    return [tool.name for tool in listing.tools], client.instructions, "properties" in schema, mine.structured_content


SEEN = [
    (TOOLS[DOCTOR], INSTRUCTIONS[DOCTOR], True, {"result": [1]}),
    (TOOLS[VISITOR], INSTRUCTIONS[VISITOR], False, {"next": "Monday"}),
]


@both_eras
async def test_each_caller_has_its_own_tools_instructions_and_output_schemas(mode):
    async def visit(tenant):
        async with connected(url, tenant, mode=mode) as client:
            return await seen_by(client)

    async with served(practice()) as url:
        assert await asyncio.gather(*map(visit, [DOCTOR, VISITOR] * 3)) == SEEN * 3


async def test_stdio_offers_what_the_toolboxes_own_scope_has():
    from mcp import Client, StdioServerParameters

    async def visit(tenant, mode):
        arguments = ["-m", "tests.integrations.practice", str(tenant)]
        async with Client(StdioServerParameters(command=sys.executable, args=arguments, cwd=ROOT), mode=mode) as client:
            return await seen_by(client)

    assert await asyncio.gather(visit(DOCTOR, "legacy"), visit(VISITOR, "auto")) == SEEN


@both_eras
async def test_a_scoped_tool_is_approved_by_elicitation_and_its_result_is_structured(mode):
    asked = []
    person = answering("accept", {"approve": True}, asked)
    async with served(practice()) as url, connected(url, DOCTOR, mode=mode, elicitation_callback=person) as client:
        result = await client.call_tool("swap", {"week": 3})
    assert (asked, result.structured_content) == (['Run `swap` with {"week": 3}?'], {"swapped": 3})


@pytest.mark.parametrize("how", ["when", "loader", "added later"])
async def test_a_calls_headers_are_checked_only_against_the_callers_own_tools(how):
    schema = {"type": "object", "properties": {"ward": {"type": "string", "x-mcp-header": "Ward"}}}
    tool = Tool.from_schema({"name": "rounds", "parameters": schema}, lambda arguments: "ok", when=is_doctor)
    toolbox = Toolbox(tools={"when": [tool], "loader": [IgnoreDepends(lambda: tool)], "added later": []}[how])

    async def call_with_a_wrong_header(tenant, name):
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": name, "arguments": {"ward": "A"}, "_meta": meta}
        headers = {
            "mcp-protocol-version": "2026-07-28",
            "mcp-method": "tools/call",
            "mcp-name": name,
            "mcp-param-ward": "B",
        }
        async with http_client(bearer(tenant) | {"accept": "application/json, text/event-stream"}) as http:
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            response = await http.post(url, json=body, headers=headers)
        return response.status_code, response.text.replace(name, "NAME")

    async with served(toolbox) as url:
        if how == "added later":
            toolbox.add(tool)
        else:
            status, text = await call_with_a_wrong_header(DOCTOR, "rounds")
            assert (status, "Mcp-Param-Ward" in text) == (400, True)
        withheld = await call_with_a_wrong_header(VISITOR, "rounds")
        assert withheld == await call_with_a_wrong_header(VISITOR, "unheard_of")
        assert "There is no tool named" in withheld[1]


@both_eras
async def test_a_skill_that_is_added_later_is_not_in_the_instructions_of_those_who_lack_it(mode):
    toolbox = Toolbox(skills=[Reception])
    async with served(toolbox) as url:
        toolbox.add(Pharmacy)
        for tenant, instructions in {DOCTOR: "Be polite.\n\nCheck the dose.", VISITOR: "Be polite."}.items():
            async with connected(url, tenant, mode=mode) as client:
                assert client.instructions == instructions


@both_eras
@pytest.mark.parametrize("kind", ["crash", "upstream", "tool error"])
async def test_a_failing_loader_shows_the_client_no_secret_and_no_internals(mode, kind, caplog):
    from mcp import MCPError

    failing = False

    def own_tools(key: str = IgnoreDepends(api_key)):
        text = f"db.internal refused {key}"
        if failing:
            raise {"crash": RuntimeError(text), "upstream": MCPError(-32000, text), "tool error": ToolError(text)}[kind]

    toolbox = Toolbox(skills=[Reception, IgnoreDepends(own_tools)], scopes=[api_key.bind(API_KEY)])
    expected = (
        "db.internal refused [hidden]"
        if kind == "tool error"
        else "The server could not serve this request. Its log has the reason."
    )
    async with served(toolbox) as url, connected(url, DOCTOR, mode=mode) as client:
        await client.list_tools()
        failing = True
        for request in (client.list_tools, lambda: client.call_tool("mine")):
            with pytest.raises(MCPError) as raised:
                await request()
            assert (raised.value.error.code, raised.value.error.message, raised.value.error.data) == (
                -32603,
                expected,
                None,
            )
    assert "db.internal refused [hidden]" in caplog.text
    assert API_KEY not in caplog.text


@pytest.mark.parametrize("hook", [None, identify])
async def test_nothing_is_listed_or_called_without_what_the_toolbox_requires(hook, caplog):
    from mcp import MCPError

    from skills_di.integrations.mcp import MCPApp

    app = MCPApp(Toolbox(skills=[Reception], require=[Implicit[str]("branch")]), identify=hook)
    async with listening(app) as url, connected(url, DOCTOR, mode="2026-07-28") as client:
        for request in (client.list_tools, lambda: client.call_tool("hours")):
            with pytest.raises(MCPError) as raised:
                await request()
            assert raised.value.error.code == -32603
            assert "branch" not in repr(raised.value.error)
    assert "requires `branch`, which is not bound" in caplog.text


@both_eras
async def test_a_list_that_is_the_same_for_all_is_given_without_asking_who_calls(mode):
    from mcp import Client

    from skills_di.integrations.mcp.server import build_server

    asked = []
    async with Client(build_server(Toolbox(skills=[Reception]), "desk", asked.append), mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["hours"]
        assert client.instructions == "Be polite."
    assert asked == []


async def test_the_server_keeps_no_tenants_skill():
    made = weakref.WeakSet()

    def own_skill(who: int = IgnoreDepends(patient)):
        made.add(skill := Rota())
        return skill

    async with served(Toolbox(skills=[IgnoreDepends(own_skill)])) as url:
        async with connected(url, DOCTOR) as client:
            assert text_of(await client.call_tool("mine")) == "[1]"
            await client.list_tools()
        gc.collect()
        assert list(made) == []


async def test_a_result_is_structured_though_the_call_withdrew_its_own_tool():
    used = []

    @view_action(when=lambda: not used)
    def once() -> list[int]:
        used.append(1)
        return used

    async with served(Toolbox(tools=[once])) as url, connected(url, DOCTOR) as client:
        await client.list_tools()
        assert (await client.call_tool("once")).structured_content == {"result": [1]}
        assert (await client.list_tools()).tools == []


class Slot(TypedDict):
    day: int


class Week(TypedDict):
    slots: list[Slot]


async def test_a_typed_dict_of_the_standard_library_gives_an_output_schema():
    def week() -> Week:
        return {"slots": [{"day": 3}]}

    async with served(Toolbox(tools=[week])) as url, connected(url, DOCTOR) as client:
        (tool,), result = (await client.list_tools()).tools, await client.call_tool("week")
    assert tool.output_schema["required"] == ["slots"]
    assert tool.output_schema["$defs"]["Slot"]["properties"]["day"]["type"] == "integer"
    assert result.structured_content == {"slots": [{"day": 3}]}
