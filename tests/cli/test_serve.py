"""`serve` in a process of its own, with the official MCP client, which is slow to import and so imported late."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from contextlib import asynccontextmanager

import pytest

from tests.cli.processes import COMMAND, on_terminal, piped
from tests.support.services import free_port, listening, serving

AGENT = ("shop.py:agent", "--set", "customer=1")


@pytest.mark.slow
async def test_stdio_serves_tools_and_asks_the_client_for_approval(folder, events):
    from mcp import Client, StdioServerParameters, types

    async def accept(context, question):
        return types.ElicitResult(action="accept", content=dict.fromkeys(question.requested_schema["properties"], True))

    arguments = [*COMMAND[1:], "serve", *AGENT]
    server = StdioServerParameters(command=COMMAND[0], args=arguments, cwd=folder, env=os.environ | {"SHOP_NOISE": "1"})
    async with Client(server, elicitation_callback=accept) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools["orders"].input_schema["properties"]) == ["limit"]
        assert json.loads((await client.call_tool("orders", {})).content[0].text)["customer"] == 1
        forged = await client.call_tool("orders", {"who": 2})
        assert forged.is_error and "Unknown argument: `who`" in forged.content[0].text
        assert (await client.call_tool("refund", {"why": "late"})).content[0].text == "refunded 1 at north"
    assert events()[:3] == ["pool opened", "connected", "refunded"]


@pytest.mark.slow
@pytest.mark.parametrize("terminated", [False, True])
def test_nothing_but_messages_is_on_the_stream(monkeypatch, events, terminated):
    """The official client skips a line that it cannot read, so this reads the bytes."""
    monkeypatch.setenv("SHOP_NOISE", "1")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    requests = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "echo", "arguments": {"text": "hi", "noisy": True}}},
        {"id": 3, "method": "tools/call", "params": {"name": "orders"}},
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "serve", *AGENT], text=True, **pipes) as server:
        for request in requests:
            print(json.dumps({"jsonrpc": "2.0", **request}), file=server.stdin, flush=True)
            if "id" in request:
                assert json.loads(server.stdout.readline())["id"] == request["id"]
        if terminated:
            server.terminate()
            server.wait(60)
        rest, noise = server.communicate()
    assert (server.returncode, rest, events()[-1]) == (0, "", "pool closed")
    for when in ("at import", "in a tool", "at exit"):
        assert f"print {when}\ndescriptor {when}\nchild {when}\n" in noise


@pytest.mark.slow
@pytest.mark.parametrize(("key", "code"), [("\x04", 0), ("\x03", 130)])
def test_stdio_on_a_terminal_says_what_it_is_and_can_be_ended(key, code):
    with on_terminal("serve", *AGENT) as person:
        person.sees("Serving MCP")
        person.types('{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        person.sees('"id":1')
        person.types(key)
        assert person.exit_code() == code


@asynccontextmanager
async def client_of(url, credential):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {credential}"}, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield client


@pytest.mark.slow
async def test_http_gives_each_caller_their_own_scope_and_stops_cleanly(folder, events):
    import httpx2

    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"

    async def customer(credential):
        async with client_of(url, credential) as client:
            return json.loads((await client.call_tool("orders", {})).content[0].text)["customer"]

    # The hook's module is named in the other way, and must still be the same module.
    command = [*COMMAND, "serve", "shop.py:agent", "--http", "--port", str(port), "--identify", "shop:identify"]
    with serving(command, lambda: listening(port), folder / "log") as server:
        assert await asyncio.gather(*map(customer, ["one", "two"] * 3)) == [1, 2] * 3
        async with httpx2.AsyncClient(trust_env=False) as stranger:
            assert (await stranger.post(url, json={})).status_code == 401
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
    assert events()[-1] == "pool closed"
    assert (folder / "log").read_text() == f"Starting MCP at {url}. Ctrl-C stops it.\n"


@pytest.mark.slow
def test_a_port_in_use_is_a_short_message():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = piped("serve", *AGENT, "--http", "--port", str(taken.getsockname()[1]))
    assert ran.returncode == 2
    assert ran.stderr.splitlines()[-1].startswith("error: cannot listen on 127.0.0.1")


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--http"]])
def test_a_server_whose_tools_could_never_run_does_not_start(cli, options):
    assert cli("serve", "shop.py:agent", *options)[:2] == (4, "")


def test_an_identity_hook_is_never_silently_ignored(cli):
    ran = cli("serve", *AGENT, "--identify", "shop:identify")
    assert ran.code == 2
    assert "need --http" in ran.err
