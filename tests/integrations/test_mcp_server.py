import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from skills_di import Decision, IgnoreDepends, Limits, Toolbox, lifetime, tool_method, view_action
from skills_di.errors import DeclarationError, UsageError
from tests.integrations.clinic import API_KEY, patient
from tests.integrations.mcp_peers import answering, bearer, connected, http_client, identify, listening, text_of
from tests.support import services

pytestmark = pytest.mark.slow
both_eras = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
ROOT = Path(__file__).parents[2]
ACCEPT = {"accept": "application/json, text/event-stream"}


def mcp_app(toolbox, **options):
    from skills_di.integrations.mcp import MCPApp

    return MCPApp(toolbox, **options)


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def initialize(version="2025-11-25", **capabilities):
    client = {"name": "test", "version": "1"}
    return rpc("initialize", protocolVersion=version, capabilities=capabilities, clientInfo=client)


async def open_session(http, url, version="2025-11-25", **capabilities):
    opened = await http.post(url, json=initialize(version, **capabilities))
    http.headers.update({"mcp-session-id": opened.headers["mcp-session-id"], "mcp-protocol-version": version})
    await http.post(url, json={"jsonrpc": "2.0", "method": "notifications/initialized"})


async def events(response):
    async for line in response.aiter_lines():
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))


@both_eras
async def test_tools_have_their_exact_schemas_and_hints(toolbox, mode):
    async with listening(mcp_app(toolbox, identify=identify)) as url, connected(url, 1, mode=mode) as client:
        tools = (await client.list_tools()).tools
    assert {t.name: t.input_schema for t in tools} == {name: t.parameters for name, t in toolbox.tools.items()}
    assert [tool.name for tool in tools if tool.annotations.read_only_hint] == ["chart", "status"]


@dataclass
class Tree:
    children: "list[Tree]"


@both_eras
@pytest.mark.parametrize(
    ("hint", "value", "structured"),
    [
        (dict[str, int], {"a": 1}, {"a": 1}),
        (list[int], [1, 2], {"result": [1, 2]}),
        (str | None, "null", {"result": "null"}),
        (str | None, None, {"result": None}),
        (Tree, Tree([Tree([])]), {"result": {"children": [{"children": []}]}}),
        (str, "[1]", None),
        (socket.socket, "no schema", None),
    ],
)
async def test_results_are_structured_where_typed(mode, hint, value, structured):
    def give() -> hint:
        return value

    async with listening(mcp_app(Toolbox(tools=[give]))) as url, connected(url, mode=mode) as client:
        result = await client.call_tool("give")
    assert (result.is_error, result.structured_content) == (False, structured)


async def test_structured_results_are_redacted(toolbox):
    async with listening(mcp_app(toolbox, identify=identify)) as url, connected(url, 1) as client:
        result = await client.call_tool("status")
    assert result.structured_content == {"connected with": "[hidden]"}
    assert API_KEY not in result.model_dump_json()


@pytest.mark.parametrize("value", [list(range(1000)), ["no number"]])
async def test_a_result_that_is_cut_or_breaks_its_type_still_arrives_as_text(value):
    def numbers() -> list[int]:
        return value

    toolbox = Toolbox(tools=[numbers], limits=Limits(result_chars=50))
    async with listening(mcp_app(toolbox)) as url, connected(url) as client:
        result = await client.call_tool("numbers")
    assert result.structured_content is None
    assert text_of(result).startswith("The tool ran")
    assert text_of(result).endswith((await toolbox.call("numbers")).content)


@pytest.mark.parametrize("body", [initialize(), rpc("tools/list"), rpc("tools/call", name="chart")])
@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
async def test_a_request_with_no_identity_is_refused(toolbox, body, version):
    async with listening(mcp_app(toolbox, identify=identify)) as url, http_client(ACCEPT) as http:
        response = await http.post(url, json=body, headers={"mcp-protocol-version": version})
    assert (response.status_code, response.headers["www-authenticate"].split()[0]) == (401, "Bearer")


async def test_a_hook_that_fails_or_names_no_identity_lets_nobody_in(toolbox):
    from starlette.exceptions import HTTPException

    async def hook(request):
        if request.headers["case"] == "banned":
            raise HTTPException(403, "Banned.")
        return {"empty": [], "anonymous": {print: lambda: None}}[request.headers["case"]]

    async with listening(mcp_app(toolbox, identify=hook)) as url:
        for case, status in {"banned": 403, "empty": 401, "anonymous": 500, "crash": 500}.items():
            async with http_client(ACCEPT) as http:
                assert (await http.post(url, json=initialize(), headers={"case": case})).status_code == status


async def test_a_server_bound_to_one_identity_refuses_the_others(toolbox):
    app = mcp_app(toolbox.scoped([patient.bind(1)]), identify=identify)
    async with listening(app) as url, http_client(ACCEPT) as http:
        assert [(await http.post(url, json=initialize(), headers=bearer(n))).status_code for n in (1, 2)] == [200, 403]


async def test_a_session_id_is_worth_nothing_to_another_tenant(toolbox, clinic):
    call = rpc("tools/call", name="chart")
    async with listening(mcp_app(toolbox, identify=identify)) as url, http_client(ACCEPT | bearer(1)) as http:
        await open_session(http, url)
        assert (await http.post(url, json=call, headers=bearer(2))).status_code == 404
        assert (await http.delete(url, headers=bearer(2))).status_code == 404
        assert (await http.post(url, json=call, headers={"authorization": ""})).status_code == 401
        assert "patient 1" in (await http.post(url, json=call)).text
    assert clinic.entered == [("chart", 1)]


async def test_foreign_hosts_and_origins_are_refused_before_the_hook_runs(toolbox):
    seen = []

    def hook(request):
        seen.append(request.headers["host"])
        return [patient.bind(1)]

    app = mcp_app(toolbox, identify=hook, allowed_hosts=["clinic.example"])
    async with listening(app) as url, http_client(ACCEPT) as http:
        cases = [{"host": "other.example"}, {"origin": "https://other.example"}, {"host": "clinic.example:81"}]
        assert [(await http.post(url, json=initialize(), headers=h)).status_code for h in cases] == [421, 403, 200]
    assert seen == ["clinic.example:81"]


@pytest.mark.parametrize(("attach", "slash"), [("add_route", ""), ("mount", "/")])
async def test_it_runs_inside_fastapi(toolbox, attach, slash):
    from fastapi import FastAPI

    mcp = mcp_app(toolbox, identify=identify)
    app = FastAPI(lifespan=mcp.lifespan)
    getattr(app, attach)("/mcp", mcp)
    async with listening(app) as url, connected(url + slash, 7) as client:
        assert client.instructions == "Read and change the current patient's chart."
        assert (await client.call_tool("chart")).structured_content == {"name": "patient 7", "note": ""}


async def test_mistakes_in_setting_it_up_say_what_to_do(toolbox, clinic):
    from skills_di.integrations.mcp import serve_http

    with pytest.raises(UsageError, match=r"FastAPI\(lifespan=mcp.lifespan\)"):
        await mcp_app(toolbox)({"type": "http"}, None, None)
    with pytest.raises(DeclarationError, match="takes a Toolbox, not a Clinic"):
        mcp_app(clinic)
    with pytest.raises(DeclarationError, match="takes a function"):
        mcp_app(toolbox, identify=[patient.bind(1)])
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="cannot listen"):
        await serve_http(toolbox, port=taken.getsockname()[1])


async def test_each_request_closes_its_session_lifetime_values():
    log = []

    @lifetime("session")
    async def resource(who: int = IgnoreDepends(patient)):
        yield who
        log.append(who)

    def use(value=IgnoreDepends(resource)):
        return value

    async with listening(mcp_app(Toolbox(tools=[use]), identify=identify)) as url, connected(url, 3) as client:
        await client.call_tool("use")
        await client.call_tool("use")
        assert log == [3, 3]


@both_eras
async def test_an_approved_call_runs_once_as_it_was_shown(toolbox, clinic, mode):
    asked = []
    approve = answering("accept", {"approve": True}, asked)
    async with (
        listening(mcp_app(toolbox, identify=identify)) as url,
        connected(url, 4, mode=mode, elicitation_callback=approve) as client,
    ):
        assert text_of(await client.call_tool("book", {"day": "Monday\u202e"})) == "Booked."
    slot = clinic.notes()[4].rpartition(" ")[2]
    assert asked == [f'Run `book` with {{"day": "Monday\\u202e", "slot": {slot}}}?']
    assert clinic.entered == [("book", 4)]


@both_eras
async def test_a_policys_reason_cannot_redraw_the_form(mode):
    asked, send = [], tool_method(name="send")(lambda to: "sent")
    toolbox = Toolbox(tools=[send], policy=lambda call: Decision.ask(f"New payee {call.arguments['to']}."))
    async with (
        listening(mcp_app(toolbox, identify=identify)) as url,
        connected(url, 4, mode=mode, elicitation_callback=answering("decline", None, asked)) as client,
    ):
        await client.call_tool("send", {"to": "\x1b[2J\r\u202e"})
    assert [message.partition("? ")[2] for message in asked] == ["New payee \\u001b[2J\\r\\u202e."]


@both_eras
@pytest.mark.parametrize("answer", [("decline",), ("cancel",), ("accept", {"approve": False}), ("accept", {}), None])
async def test_anything_but_a_yes_refuses_the_call(toolbox, clinic, mode, answer):
    async with (
        listening(mcp_app(toolbox, identify=identify)) as url,
        connected(url, 4, mode=mode, elicitation_callback=answer and answering(*answer)) as client,
    ):
        result = await client.call_tool("book", {"day": "Monday"})
    assert result.is_error
    assert ("did not approve" if answer else "nobody can be asked") in text_of(result)
    assert clinic.entered == []


@both_eras
async def test_the_client_cannot_overrule_the_toolboxs_own_approver(clinic, mode):
    toolbox = Toolbox(skills=[clinic], scopes=clinic.scopes, approver=lambda call: False)
    async with (
        listening(mcp_app(toolbox, identify=identify)) as url,
        connected(url, 4, mode=mode, elicitation_callback=answering("accept", {"approve": True})) as client,
    ):
        assert "denied" in text_of(await client.call_tool("book", {"day": "Monday"}))
    assert clinic.entered == []


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_each_handshake_version_asks_if_it_has_elicitation(toolbox, clinic, version):
    async with listening(mcp_app(toolbox, identify=identify)) as url, http_client(ACCEPT | bearer(1)) as http:
        await open_session(http, url, version, elicitation={})
        async with http.stream("POST", url, json=rpc("tools/call", name="book", arguments={"day": "x"})) as response:
            async for event in events(response):
                if event.get("method") == "elicitation/create":
                    yes = {"jsonrpc": "2.0", "id": event["id"]}
                    yes["result"] = {"action": "accept", "content": {"approve": True}}
                    assert (await http.post(url, json=yes, headers=bearer(2))).status_code == 404
                    await http.post(url, json=yes)
    can_ask = version >= "2025-06-18"
    assert event["result"]["isError"] is not can_ask
    assert ("Booked." if can_ask else "nobody can be asked") in event["result"]["content"][0]["text"]
    assert clinic.entered == [("book", 1)] * can_ask


async def test_an_approval_is_for_one_identity_one_call_and_one_use(toolbox, clinic):
    from mcp.types import ElicitResult

    yes = {"approval": ElicitResult(action="accept", content={"approve": True})}
    async with (
        listening(mcp_app(toolbox, identify=identify)) as url,
        connected(url, 1, elicitation_callback=answering("decline")) as owner,
        connected(url, 2, elicitation_callback=answering("decline")) as other,
    ):
        ticket = (await owner.session.call_tool("book", {"day": "Monday"}, allow_input_required=True)).request_state

        async def told(client, day="Monday", ticket=ticket):
            result = await client.call_tool("book", {"day": day}, input_responses=yes, request_state=ticket)
            assert result.is_error is (text_of(result) != "Booked.")
            return text_of(result)

        invalid = "already used, has expired, or is for another call"
        assert invalid in await told(other)
        assert invalid in await told(owner, day="Friday")
        assert invalid in await told(owner, ticket="made up")
        assert "did not approve" in await told(owner, ticket=None)
        assert clinic.entered == []
        answers = await asyncio.gather(*(told(owner) for _ in range(5)))
        assert answers.count("Booked.") == 1
        assert sum(invalid in answer for answer in answers) == 4
    assert clinic.entered == [("book", 1)]


async def test_a_tenants_next_request_waits_for_its_write_that_timed_out():
    release, log = threading.Event(), []

    @tool_method(timeout=1)
    def slow():
        release.wait(60)
        log.append("written")

    @view_action
    def look():
        return list(log)

    async with (
        listening(mcp_app(Toolbox(tools=[slow, look]), identify=identify)) as url,
        connected(url, 1) as writer,
        connected(url, 2) as other,
    ):
        assert "outcome unknown" in text_of(await writer.call_tool("slow"))
        looking = asyncio.create_task(writer.call_tool("look"))
        assert text_of(await other.call_tool("look")) == "[]"
        release.set()
        assert text_of(await looking) == '["written"]'


@both_eras
async def test_stdio_is_one_conversation_with_approval(mode):
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=sys.executable, args=["-m", "tests.integrations.noisy_server"], cwd=ROOT)
    async with Client(server, mode=mode, elicitation_callback=answering("accept", {"approve": True})) as client:
        name = "\N{HONEYBEE}" * 50_000  # Several reads, which end in the middle of a character.
        assert text_of(await client.call_tool("choose", {"name": name})) == "Chosen."
        assert text_of(await client.call_tool("chosen")) == name


def test_nothing_that_is_printed_reaches_the_stdio_wire():
    command, pipe = [sys.executable, "-m", "tests.integrations.noisy_server"], subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as server:

        def exchange(*messages):
            print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        exchange(initialize(elicitation={}))
        ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        question = exchange(ready, rpc("tools/call", name="choose", arguments={"name": "bees"}))
        yes = {"action": "accept", "content": {"approve": True}}
        assert not exchange({"jsonrpc": "2.0", "id": question["id"], "result": yes})["result"]["isError"]
        server.stdin.close()
        rest, noise = server.stdout.read(), server.stderr.read()
    assert (server.returncode, rest) == (0, "")
    ways, times = ("print", "buffered", "descriptor", "child"), ("setup", "tool", "teardown")
    assert {f"{way} in {time}" for way in ways for time in times} <= set(noise.splitlines())


def test_ctrl_c_stops_a_stdio_server_whose_input_is_still_open():
    code = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "runpy.run_module('tests.integrations.noisy_server', run_name='__main__')"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, text=True, **pipes) as server:
        print(json.dumps(initialize()), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == -signal.SIGINT
        assert "print in teardown" in server.stderr.read()


@pytest.mark.parametrize("name", ["empty", os.devnull])
def test_a_stdio_server_whose_input_is_a_file_ends_with_it(tmp_path, name):
    (tmp_path / "empty").touch()
    with (tmp_path / name).open() as source:
        command = [sys.executable, "-m", "tests.integrations.noisy_server"]
        ran = subprocess.run(command, cwd=ROOT, stdin=source, capture_output=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (0, b"")


async def test_cancelling_serve_http_closes_its_connections():
    from skills_di.integrations.mcp import serve_http

    port = services.free_port()
    serving = asyncio.create_task(serve_http(Toolbox(), port=port))
    while not (serving.done() or services.listening(port)):
        await asyncio.sleep(0.01)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")
    serving.cancel()
    await asyncio.wait([serving])

    assert serving.cancelled()
    assert reader.at_eof()
    writer.close()


async def test_serve_http_listens_on_loopback_and_tears_down_when_terminated(tmp_path):
    port, log = services.free_port(), tmp_path / "log"
    code = (
        "import asyncio; from skills_di import Toolbox; from skills_di.integrations.mcp import serve_http\n"
        "from tests.integrations.noisy_server import Noisy\n"
        f"asyncio.run(serve_http(Toolbox(skills=[Noisy]), port={port}))"
    )
    command = [sys.executable, "-c", code]
    with log.open("w") as out, subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=out) as server:
        try:
            while server.poll() is None and not services.listening(port):
                await asyncio.sleep(0.1)
            async with connected(f"http://127.0.0.1:{port}/mcp") as client:
                assert text_of(await client.call_tool("chosen")) == "none"
        finally:
            server.send_signal(signal.SIGTERM)
    assert [log.read_text().count(f"descriptor in {time}") for time in ("setup", "teardown")] == [1, 1]


@both_eras
async def test_a_write_that_the_client_gives_up_on_is_rolled_back(mode):
    started, ended = asyncio.Event(), asyncio.Queue()

    async def transaction():
        try:
            yield
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)  # The SDK cancels again at each await, which clean-up must outlast.
            ended.put_nowait("rolled back")
            raise

    async def write(_=IgnoreDepends(transaction)):
        started.set()
        await asyncio.Event().wait()

    async with listening(mcp_app(Toolbox(tools=[write]))) as url, connected(url, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("write"))
        await started.wait()
        calling.cancel()
        assert await ended.get() == "rolled back"
