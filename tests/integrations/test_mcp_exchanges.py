"""What passes between `MCPSkill` and a server besides plain text: files, progress, changes, faults and recovery."""

import asyncio
import gzip
import json
import os
import signal
from base64 import b64encode

import pytest

from skills_di import File, IgnoreDepends, Implicit, Limits, SkillsAgent, Toolbox, progress, tool_method, view_action
from skills_di.events import ToolProgress
from skills_di.testing import ScriptedModel, call
from tests.integrations.mcp_peers import RawServer, connected, eventually, http_client, identify, listening
from tests.integrations.test_mcp_tenants import is_running, names, skill

pytestmark = pytest.mark.slow
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
MODES = ["legacy", "auto"]


def app(*tools, **options):
    from skills_di.integrations.mcp import MCPApp

    return MCPApp(Toolbox(tools=tools), **options)


def text(words):
    return {"type": "text", "text": words}


def image(data, media_type="image/png"):
    return {"type": "image", "data": b64encode(data).decode(), "mimeType": media_type}


@pytest.mark.parametrize("status", [404, 400])
async def test_calls_on_a_forgotten_session_run_once_on_one_new_session(status):
    async with listening(raw := RawServer()) as url, Toolbox(skills=[skill(url)]) as toolbox:
        raw.sessions, raw.unknown_session = set(), status
        results = await asyncio.gather(*(toolbox.call("t") for _ in range(5)))
    assert ([result.content for result in results], raw.calls, raw.opened) == (["fine"] * 5, 5, 2)


async def test_a_process_that_died_while_idle_is_started_again_for_the_next_call():
    async with Toolbox(skills=[skill(env={"WHO": "ann"})]) as toolbox:
        os.kill(first := int((await toolbox.call("pid")).content), signal.SIGKILL)
        await eventually(lambda: not is_running(first))
        await asyncio.sleep(0.1)
        assert int((await toolbox.call("pid")).content) != first


async def test_a_call_that_may_have_run_is_never_sent_again(monkeypatch):
    from starlette.responses import Response

    monkeypatch.setattr("skills_di.integrations.mcp.connection.MESSAGE_BYTES", 5000)
    as_json = {"content-type": "application/json"}
    cases = {
        "answered with an error": Response(status_code=502),
        "has stopped": Response(media_type="text/event-stream"),
        "more than 5,000 bytes": Response(b" " * 5001, headers=as_json),
        "compressed": Response(gzip.compress(b"{}"), headers=as_json | {"content-encoding": "gzip"}),
        "Unexpected content type": Response("<html>", media_type="text/html"),
        "HTTP 429": Response(status_code=429),
    }
    async with listening(raw := RawServer()) as url, Toolbox(skills=[skill(url)]) as toolbox:
        for number, (words, raw.refusal) in enumerate(cases.items(), 1):
            content = (await toolbox.call("t")).content
            assert (words in content, "outcome unknown" in content, raw.calls) == (True, "429" not in words, number)
        raw.refusal, raw.result = None, {"content": 7}
        assert "not a valid result. It may or may not" in (await toolbox.call("t")).content


async def test_a_malformed_tool_is_repaired_or_left_out_with_a_warning(caplog):
    good = [
        {"name": "bare"},
        {"name": "nulls", "inputSchema": {"properties": None, "required": None}, "outputSchema": [], "icons": 1},
        {"name": "letters", "inputSchema": {"type": "object", "properties": {"x": {"pattern": r"^\p{L}+$"}}}},
    ]
    bad = [
        {"name": "bare"},
        {"name": "array", "inputSchema": {"type": "array"}},
        {"name": "typo", "inputSchema": {"type": "object", "properties": {"x": {"type": "str"}, "y": 1}}},
        {"name": "task", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}},
        {"name": "wordy", "description": ["a"]},
        {"description": "It has no name."},
        None,
    ]
    async with listening(RawServer(good + bad)) as url, Toolbox(skills=[skill(url)]) as toolbox:
        assert list(toolbox.tools) == ["bare", "nulls", "letters"]
        assert (await toolbox.call("letters", {"x": "Åsa"})).content == "fine"
    assert caplog.text.count("is withheld") == len(bad)


async def test_nothing_that_the_server_said_is_lost_or_said_twice():
    link = {"type": "resource_link", "name": "b", "uri": "notes://b"}
    note = {"type": "resource", "resource": {"uri": "notes://c", "text": "c"}}
    cases = [
        ({"content": [text("a"), link, note]}, "a\n[resource: notes://b]\nc"),
        ({"content": [], "structuredContent": {"n": 1}}, '{"n":1}'),
        ({"content": [text("Found one.")], "structuredContent": {"n": 1}}, 'Found one.\n{"n":1}'),
        ({"content": [text('{"n": 1}')], "structuredContent": {"n": 1}}, '{"n": 1}'),
        ({"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}}, "1\n2"),
        ({"content": [text("No.")], "structuredContent": {"code": 7}, "isError": True}, 'Error: No.\n{"code":7}'),
        ({"content": [text("a"), image(PNG)]}, "a\n[file: image/png, 28 bytes]"),
        ({"content": [image(b"abc")]}, "[file: application/octet-stream, 3 bytes]"),
        (
            {"content": [text("a"), image(PNG * 9)]},
            "a\n[a file was left out: a file has 252 bytes, and the limit is 99]",
        ),
    ]
    async with (
        listening(raw := RawServer()) as url,
        Toolbox(skills=[skill(url)], limits=Limits(file_bytes=99)) as toolbox,
    ):
        for raw.result, expected in cases:
            assert (await toolbox.call("t")).content == expected


FILES = [
    File(PNG + bytes(2_000_000), "image/png", "a b.png"),
    File(b"RIFF", "audio/wav"),
    File(b"a,b", "text/csv", "ü.csv"),
]


@pytest.mark.parametrize("returns", [list[str | File], list, None])
async def test_files_pass_through_our_server_and_our_client_unchanged(returns):
    def draw(report=IgnoreDepends(progress)):
        report("Drawing")  # So that the result comes as an event, for which the SDK's own limit is 1 MiB.
        return ["Here:", *FILES, "That is all."]

    draw.__annotations__ = {"return": returns} if returns else {}
    direct = await Toolbox(tools=[draw]).call("draw")
    async with listening(app(draw)) as url, Toolbox(skills=[skill(url)]) as toolbox, connected(url) as client:
        result = await toolbox.call("draw")
        kinds = [block.type for block in (await client.call_tool("draw")).content]
    assert kinds == ["text", "image", "audio", "resource", "text"]
    assert list(result.files) == FILES
    assert result.content.startswith(direct.content)


key = Implicit[str]("mcp_exchange_key", secret=True, default="sesame-sesame")


def count(report=IgnoreDepends(progress), secret: str = IgnoreDepends(key)) -> str:
    for step in ("one", f"two {secret}"):
        report(step)
    return "Counted."


@pytest.mark.parametrize("mode", MODES)
async def test_our_server_sends_progress_in_order_and_without_secrets(mode):
    heard = []

    async def hear(*said):
        heard.append(said)

    async with listening(app(count)) as url, connected(url, mode=mode) as client:
        await client.call_tool("count", progress_callback=hear)
        await eventually(lambda: len(heard) == 2)
    assert heard == [(1, None, "one"), (2, None, "two [hidden]")]


async def test_a_servers_progress_reaches_the_sessions_stream():
    async with (
        listening(app(count)) as url,
        SkillsAgent(model=ScriptedModel(call("count"), "Done."), skills=[skill(url)]) as agent,
        agent.session().stream("Count.") as events,
    ):
        heard = [(event.tool, event.text) async for event in events if isinstance(event, ToolProgress)]
    assert heard == [("count", "one"), ("count", "two [hidden]")]


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("mode", MODES)
async def test_a_change_to_the_list_is_announced_and_followed(mode, is_loaded):
    from starlette.responses import Response

    from skills_di.integrations.mcp import MCPApp

    served, streams = Toolbox(tools=[count]), []
    inner = MCPApp(served)

    async def server(scope, receive, send):
        if mode == "legacy" and (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", ()):
            return await Response(status_code=400)(scope, receive, send)

        async def noting(message):
            await send(message)
            if mode == "auto" or scope.get("method") == "GET":
                streams.append(message)

        return await inner(scope, receive, noting)

    async def has_changed():
        return len(await names(toolbox)) == 3

    local = view_action(name="local")(lambda: "mine")
    async with (
        listening(server) as url,
        Toolbox(skills=[skill((lambda: url) if is_loaded else url)], tools=[local]) as toolbox,
    ):
        assert sorted(await names(toolbox)) == ["count", "local"]
        await eventually(lambda: streams)
        served.add(tool_method(name="local")(lambda: "theirs"))
        served.add(tool_method(name="newer")(lambda: "new"))
        await eventually(has_changed)
        assert [(await toolbox.call(name)).content for name in ("newer", "local")] == ["new", "mine"]


async def test_a_server_that_announces_nothing_is_asked_again_in_time(monkeypatch):
    monkeypatch.setattr("skills_di.integrations.mcp.link.LIST_SECONDS", 0.05)
    async with listening(raw := RawServer()) as url, Toolbox(skills=[skill(url)]) as toolbox:
        raw.tools = [{"name": "u"}]
        await eventually(lambda: list(toolbox.tools) == ["u"])


async def test_in_one_conversation_a_call_that_changes_the_offer_is_announced():
    from mcp import Client, types

    from skills_di.integrations.mcp.server import build_server

    unlocked, heard = Implicit[bool]("mcp_unlocked", default=False), []

    async def hear(message):
        heard.append(type(message))

    tools = [
        tool_method(name="unlock")(lambda: unlocked.set(True)),
        view_action(name="inside", when=unlocked)(lambda: 1),
    ]
    async with Client(build_server(Toolbox(tools=tools).scoped(), "s"), mode="legacy", message_handler=hear) as client:
        assert client.server_capabilities.tools.list_changed
        assert len((await client.list_tools()).tools) == 1
        await client.call_tool("unlock")
        await eventually(lambda: heard)
        assert (heard, len((await client.list_tools()).tools)) == ([types.ToolListChangedNotification], 2)


async def test_a_session_that_ends_is_no_longer_attended():
    async with listening(served := app(count)) as url:
        async with connected(url, mode="legacy"):
            await eventually(lambda: served._notifier._listeners)
        await eventually(lambda: not served._notifier._listeners)


async def test_a_tool_may_ask_the_clients_model_but_not_tell_it_a_secret():
    from mcp import types

    from skills_di.integrations.mcp import client_model

    async def consult(ask=IgnoreDepends(client_model), secret: str = IgnoreDepends(key)) -> str:
        return await ask(f"Is {secret} safe?")

    async def model(context, params):
        said = types.TextContent(text=params.messages[0].content.text.upper())
        return types.CreateMessageResult(role="assistant", content=said, model="scripted")

    async with listening(app(consult)) as url:
        async with connected(url, mode="legacy", sampling_callback=model) as client:
            assert (await client.call_tool("consult")).content[0].text == "IS [HIDDEN] SAFE?"
        for options in ({"mode": "legacy"}, {"sampling_callback": model}):
            async with connected(url, **options) as client:
                assert "needs an MCP client that offers" in (await client.call_tool("consult")).content[0].text
    assert "needs an MCP client" in (await Toolbox(tools=[consult]).call("consult")).content


async def test_only_an_allowed_page_passes_the_preflight_and_reads_answers():
    page = {"origin": "https://app.example"}
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization, mcp-name"}
    async with listening(app(identify=identify, allowed_origins=[page["origin"]])) as url, http_client() as http:
        allowed, answer = await http.options(url, headers=page | asking), await http.post(url, headers=page, json={})
        other = await http.options(url, headers={"origin": "https://other.example"} | asking)
    assert (allowed.status_code, answer.status_code, other.status_code) == (204, 401, 403)
    assert allowed.headers["access-control-allow-headers"] == "authorization, mcp-name"
    assert {response.headers["access-control-allow-origin"] for response in (allowed, answer)} == {page["origin"]}
    assert {"WWW-Authenticate", "Mcp-Session-Id"} < set(answer.headers["access-control-expose-headers"].split(", "))
    assert "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize("how", ["alone", "route", "route and well-known path", "mount"])
async def test_a_401_leads_to_the_authorization_server_however_the_app_is_served(how):
    from fastapi import FastAPI
    from mcp.shared.auth import ProtectedResourceMetadata

    mcp = app(identify=identify, authorization_servers=["https://login.example/"])
    outer = FastAPI(lifespan=mcp.lifespan)
    (outer.mount if how == "mount" else outer.add_route)("/mcp", mcp)
    if "well-known" in how:
        outer.add_route("/.well-known/oauth-protected-resource/mcp", mcp)
    async with listening(mcp if how == "alone" else outer) as url, http_client() as http:
        url += "/" * (how == "mount")
        scheme, address, _ = (await http.post(url, json={})).headers["www-authenticate"].split('"')
        metadata = ProtectedResourceMetadata.model_validate((await http.get(address)).json())
    assert (scheme, "/.well-known/" in address) == ("Bearer resource_metadata=", how == "alone" or "well-known" in how)
    assert (str(metadata.resource), str(metadata.authorization_servers[0])) == (url, "https://login.example/")


async def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_length():
    async def in_parts():
        for _ in range(5):
            yield bytes(1024 * 1024)

    async with listening(app()) as url, http_client() as http:
        for body in (bytes(4 * 1024 * 1024 + 1), in_parts()):
            assert (await http.post(url, content=body)).status_code == 413


async def test_serve_http_sends_at_once_and_stops_though_a_client_listens(monkeypatch, caplog):
    import socket

    from sse_starlette.sse import AppStatus

    from skills_di.integrations.mcp import serve_http

    listeners, create = [], socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda *a, **k: listeners.append(create(*a, **k)) or listeners[0])
    monkeypatch.setattr("uvicorn.Config.configure_logging", lambda self: None)
    monkeypatch.setattr(AppStatus, "should_exit", False)
    serving = asyncio.create_task(serve_http(Toolbox(tools=[count]), port=0))
    await eventually(lambda: listeners)
    assert listeners[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    async with Toolbox(skills=[skill(f"http://127.0.0.1:{listeners[0].getsockname()[1]}/mcp")]):
        serving.cancel()
        await asyncio.wait([serving])
    assert "graceful shutdown exceeded" not in caplog.text


@pytest.mark.parametrize("status", [400, 404])
async def test_an_error_status_on_a_session_that_is_still_known_is_the_calls_own(status):
    from starlette.responses import JSONResponse

    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32602, "message": "the year is too early"}}
    async with listening(raw := RawServer()) as url, Toolbox(skills=[skill(url)]) as toolbox:
        raw.refusal = JSONResponse(error, status)
        assert "the year is too early" in (await toolbox.call("t")).content
    assert (raw.calls, raw.opened) == (1, 1)


async def test_an_odd_part_of_a_result_costs_only_itself():
    done, picture = {"type": "text", "text": "done"}, {"type": "image", "data": b64encode(PNG).decode()}
    cases = [
        ({"structuredContent": {"a": 1}}, '{"a":1}'),
        ({"content": None}, ""),
        ({"content": [done, {"type": "json", "json": 1}, "bare"]}, 'done\n{"type": "json", "json": 1}\nbare'),
        ({"content": [done, {"type": "blob", "x": "x" * 3000}]}, "done\n[a part that cannot be read was left out]"),
        ({"content": [done, picture]}, "done\n[file: image/png, 28 bytes]"),
    ]
    async with listening(raw := RawServer()) as url, Toolbox(skills=[skill(url)]) as toolbox:
        for raw.result, content in cases:
            result = await toolbox.call("t")
            assert (result.is_error, result.content) == (False, content)


async def test_nulls_are_repaired_at_any_depth_and_an_empty_cursor_may_end_the_list(caplog):
    from starlette.responses import JSONResponse

    class EmptyCursor(RawServer):
        async def respond(self, request):
            if b'"tools"' not in (response := await super().respond(request)).body:
                return response
            reply = json.loads(response.body)
            return JSONResponse(reply | {"result": reply["result"] | {"nextCursor": ""}})

    rows = {"type": "array", "description": None, "default": None, "items": {"required": None, "enum": None}}
    server = EmptyCursor([{"name": "t", "inputSchema": {"properties": {"rows": rows}}}])
    async with listening(server) as url, Toolbox(skills=[skill(url)]) as toolbox:
        assert toolbox.tools["t"].parameters["properties"] == {"rows": {"type": "array", "default": None, "items": {}}}
    assert "withheld" not in caplog.text
