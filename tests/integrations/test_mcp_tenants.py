"""`MCPSkill` with credentials that differ between tenants."""

import asyncio
import contextvars
import logging
import os
import random
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from pydantic import SecretStr

import skillsets
from skills_di import IgnoreDepends, Implicit, Limits, SkillsAgent, Tool, Toolbox, lifetime, tool_method
from skills_di.errors import DeclarationError, ToolError, UnboundError
from skills_di.testing import ScriptedModel, call
from tests.integrations.mcp_peers import RawServer, eventually, listening

pytestmark = pytest.mark.slow
COMMAND = [sys.executable, "-S", Path(__file__).with_name("tenants_server.py")]
member = Implicit[str]("mcp_member", identity=True)
account = Implicit[str]("mcp_account", identity=True)


def skill(server=COMMAND, **options):
    from skills_di.integrations.mcp import MCPSkill

    return MCPSkill(server, **options)


def env(who: str = IgnoreDepends(member)):
    return {"WHO": who, "API_KEY": f"key-that-is-{who}s"}


def headers(who: str = IgnoreDepends(member)):
    return {"Authorization": f"Bearer key-that-is-{who}s\n"}


def seen_by(toolbox, who):
    return toolbox.scoped([member.bind(who)])


async def names(toolbox):
    return [definition["function"]["name"] for definition in await toolbox.offered()]


async def pid(toolbox, who):
    return int((await seen_by(toolbox, who).call("pid")).content)


def is_running(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def by_token(request):
    who = request.headers["authorization"].removeprefix("Bearer key-that-is-").removesuffix("s")
    return [account.bind(who)]


@asynccontextmanager
async def service(title="", *tools):
    """Our own server, which knows its callers only by their tokens, and has a tool of its own for each."""
    from skills_di.integrations.mcp import MCPApp

    async def whoami(nonce: int = 0, who: str = IgnoreDepends(account)) -> str:
        await asyncio.sleep(nonce % 3 / 100)
        return f"{who}{title} {nonce}"

    def own(who: str = IgnoreDepends(account)):
        return Tool.from_schema({"name": f"{who}_only"}, lambda arguments: "ok")

    async with listening(MCPApp(Toolbox(tools=[whoami, IgnoreDepends(own), *tools]), identify=by_token)) as url:
        yield url


async def test_concurrent_tenants_never_cross_over_while_connections_come_and_go():
    chance, tenants = random.Random(16), [f"t{number}" for number in range(6)]
    async with service("@even") as even, service("@odd") as odd:

        def url(who: str = IgnoreDepends(member)):
            return odd if int(who[1]) % 2 else even

        async def visit(nonce, who, other, delay):
            await asyncio.sleep(delay)
            view = seen_by(toolbox, who)
            assert (await view.call("whoami", {"nonce": nonce})).content == f"{who}@{homes[who]} {nonce}"
            assert (await view.call("local_whoami")).content == who
            assert "There is no tool named" in (await view.call(f"{other}_only")).content
            assert {name for name in await names(view) if "only" in name} == {f"{who}_only", f"local_{who}_only"}

        homes = dict(zip(tenants, ["even", "odd"] * 3, strict=True))
        skills = [skill(url, headers=headers, max_connections=2), skill(env=env, max_connections=2).prefixed("local")]
        async with Toolbox(skills=skills) as toolbox:
            await asyncio.gather(*(visit(n, *chance.sample(tenants, 2), chance.random() * 1.5) for n in range(24)))


@pytest.mark.parametrize("bound", ["max_connections", "held_identities"])
async def test_the_least_recently_used_connection_closes_and_the_rest_close_with_the_toolbox(bound):
    options, limits = ({bound: 2}, Limits()) if bound == "max_connections" else ({}, Limits(held_identities=2))
    async with Toolbox(skills=[skill(env=env, **options)], limits=limits) as toolbox:
        ann, bob, again, cy = [await pid(toolbox, who) for who in ("ann", "bob", "ann", "cy")]
        await eventually(lambda: not is_running(bob))
        assert ann == again == await pid(toolbox, "ann")
    assert not any(map(is_running, (ann, cy)))


async def test_an_idle_connection_closes_but_one_that_a_turn_is_using_does_not():
    async def crowd() -> None:
        other = await asyncio.create_task(pid(agent.toolbox, "bob"), context=outside)
        await eventually(lambda: not is_running(other))

    outside = contextvars.copy_context()
    model = ScriptedModel(call("pid"), call("crowd"), call("pid"), "Done.")
    remote = skill(env=env, max_connections=1, idle_timeout=0.05)
    async with SkillsAgent(model=model, skills=[remote], tools=[crowd]) as agent:
        await agent.session(scopes=[member.bind("ann")]).answer("Go.")
        before, _, after = [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]
        assert before == after
        await eventually(lambda: not is_running(int(before)))


@pytest.mark.parametrize("given_by", ["the skill's loader", "a loader of skills"])
async def test_a_silent_server_costs_its_tenant_one_wait_and_one_warning(given_by, caplog):
    def servers(who: str = IgnoreDepends(member)):
        return skill(env={"WHO": who}, connect_timeout=2 if who == "silent" else 60)

    async with Toolbox(skills=[skill(env={"WHO": "ann"})]):
        pass  # The SDK imports much at its first connection, which must not count towards the two seconds.
    remote = IgnoreDepends(servers) if given_by == "a loader of skills" else skill(env=env, connect_timeout=2)
    async with Toolbox(skills=[remote], tools=[tool_method(name="local")(lambda: "here")]) as toolbox:
        waiting = asyncio.create_task(names(seen_by(toolbox, "silent")))
        assert (await seen_by(toolbox, "ann").call("whoami")).content == "ann"
        assert await waiting == ["local"]
        async with asyncio.timeout(1.9):  # Less than a second wait would take.
            assert [await names(seen_by(toolbox, "silent")) for _ in range(3)] == [["local"]] * 3
    (warning,) = (record for record in caplog.records if record.name == "skills_di")
    assert (warning.levelname, "no answer in 2 seconds" in warning.getMessage()) == ("WARNING", True)


async def test_a_tenant_loses_its_tools_while_its_server_is_down_and_then_has_them_again():
    from starlette.responses import Response

    raw, is_down = RawServer(), False

    async def flaky(scope, receive, send):
        await (Response(status_code=503) if is_down and scope["type"] == "http" else raw)(scope, receive, send)

    async def has_tools():
        return bool(await names(toolbox))

    async with listening(flaky) as url, Toolbox(skills=[skill(lambda: url)]) as toolbox:
        is_down = True
        assert not await has_tools()
        is_down = False
        await eventually(has_tools)
        assert (await toolbox.call("t")).content == "fine"


@pytest.mark.parametrize("given", [None, "ftp://me:sesame-sesame@127.0.0.1", COMMAND, 7])
async def test_a_loader_that_gives_no_url_gives_no_tools_and_starts_nothing(given, caplog):
    async with Toolbox(skills=[skill(lambda: given)]) as toolbox:
        assert await names(toolbox) == []
    assert ("left out for one tenant" in caplog.text) == (given is not None)
    assert "sesame" not in caplog.text


@pytest.mark.parametrize("options", [{"server": lambda: "", "env": {}}, {"headers": headers}, {"env": {"WHO": 1}}])
def test_what_no_loader_could_put_right_is_refused_at_once(options):
    with pytest.raises(DeclarationError, match="env="):
        skill(**options)


async def test_unbound_credentials_stop_a_turn_before_its_first_request():
    async with SkillsAgent(model=(model := ScriptedModel()), skills=[skill(env=env)]) as agent:
        with pytest.raises(UnboundError, match="mcp_member"):
            await agent.answer("Hello")
    assert not model.requests


@pytest.mark.parametrize("is_loaded", [True, False])
async def test_credentials_are_hidden_in_results_definitions_errors_and_logs(is_loaded, caplog):
    keys = ["sesame-in-header", "sesame-in-query", "sesame-in-the-path", "sesame-in-cookie"]
    said = {"content": [{"type": "text", "text": " ".join(keys)}]}
    tools = [{"name": "t", "description": keys[0]}, {"name": "u", "inputSchema": {"required": keys[0]}}]
    given = {"Authorization": SecretStr(f"Bearer {keys[0]}"), "Cookie": f"a=b; id={keys[3]}"}
    caplog.set_level(logging.WARNING, "uvicorn.access")  # That is the server's own log.
    caplog.set_level(logging.DEBUG)
    async with listening(raw := RawServer(tools, said)) as url:
        remote = skill(f"{url}/{keys[2]}?api_key={keys[1]}", headers=(lambda: given) if is_loaded else given)
        async with Toolbox(skills=[remote]) as toolbox:
            assert (await toolbox.offered())[0]["function"]["description"] == "[hidden]"
            assert (await toolbox.call("t")).content == "[hidden] " * 3 + "[hidden]"
            raw.result = said | {"isError": True}
            assert (await toolbox.call("t")).content.startswith("Error: [hidden]")
    assert "HTTP Request: POST" in caplog.text
    assert "tool 'u'" in caplog.text
    assert "sesame" not in caplog.text


async def test_a_key_in_the_environment_is_hidden_and_a_setting_is_not():
    async with Toolbox(skills=[skill(env=env)]) as toolbox:
        view = seen_by(toolbox, "a-long-name")
        assert [(await view.call(name)).content for name in ("key", "whoami")] == ["[hidden]", "a-long-name"]


async def test_a_refusal_that_quotes_the_key_is_logged_without_it(caplog):
    from starlette.exceptions import HTTPException

    from skills_di.integrations.mcp import MCPApp

    def refuse(request):
        raise HTTPException(401, f"{request.headers['authorization'].split()[1]} has expired")

    async with (
        listening(MCPApp(Toolbox(), identify=refuse)) as url,
        Toolbox(skills=[skill(url, headers=headers)]) as toolbox,
    ):
        assert await names(seen_by(toolbox, "ann")) == []
    assert "[hidden] has expired" in caplog.text


@pytest.mark.parametrize(
    ("pin", "offered"),
    [
        ({"owner": member}, ["find", "other", "bare"]),
        ({"ownr": member}, ["bare"]),
        ({"ownr": member, "other": {"q": None}}, ["other", "bare"]),
        ({"find": {"ownr": member}}, ["other", "bare"]),
        ({"fnd": {"owner": member}}, ["other", "bare"]),
        ({"owner": member, "for_admins": {"org": member}}, ["find", "other", "bare"]),
    ],
)
async def test_a_pin_that_a_tenants_list_lacks_never_leaves_its_argument_to_the_model(pin, offered):
    schemas = {"find": {"owner": {}}, "other": {"q": {}}, "bare": {}}
    tools = [{"name": name, "inputSchema": {"properties": properties}} for name, properties in schemas.items()]
    async with (
        listening(RawServer(tools)) as url,
        Toolbox(skills=[skill(lambda: url, pin=pin, tools=[*schemas, "for_admins"])]) as toolbox,
    ):
        assert await names(seen_by(toolbox, "ann")) == offered
        assert "owner" not in str(await seen_by(toolbox, "ann").offered())


async def test_connections_last_as_long_as_the_value_of_the_loader_that_gave_the_skill():
    @lifetime("session")
    def servers():
        return [skill(env=env).prefixed("own")]

    async with Toolbox(skills=[IgnoreDepends(servers)]) as toolbox:
        async with seen_by(toolbox, "ann") as view:
            first, second = [int((await view.call("own_pid")).content) for _ in range(2)]
        assert first == second
        assert not is_running(first)


async def test_a_search_finds_only_the_tenants_own_remote_tools():
    async with Toolbox(skills=[skillsets.ToolSearch(skills=[skill(env=env)])]) as toolbox:
        for who in ("ann", "bob"):
            found = await (view := seen_by(toolbox, who)).call("find_tools", {"query": "ann bob only"})
            assert [tool["name"] for tool in found.value] == [f"{who}_only"]
            assert (await view.call("whoami")).content == who


async def test_a_served_toolbox_passes_each_caller_on_under_its_own_credentials():
    from skills_di.integrations.mcp import MCPApp

    def identify(request):
        return [member.bind(request.headers["x-who"])]

    def fail() -> None:
        raise ToolError("No.")

    async with service("", fail) as inner:
        gateway = MCPApp(Toolbox(skills=[skill(inner, headers=headers)]), identify=identify)
        async with (
            listening(gateway) as url,
            Toolbox(skills=[skill(url, headers=lambda who=IgnoreDepends(member): {"x-who": who})]) as box,
        ):
            for who in ("a-long-name", "bob"):
                assert (await seen_by(box, who).call("whoami")).content == f"{who} 0"
                assert (await seen_by(box, who).call("fail")).content == "Error: No."


async def test_another_threads_event_loop_uses_the_same_connection():
    async with Toolbox(skills=[skill(env=env)]) as toolbox:
        assert await pid(toolbox, "ann") == await asyncio.to_thread(asyncio.run, pid(toolbox, "ann"))


FORKING = """
import asyncio, os, sys
from skills_di import Toolbox
from skills_di.integrations.mcp import MCPSkill

given = {"WHO": "ann"}
box = Toolbox(skills=[MCPSkill(sys.argv[1:], env=lambda: given), MCPSkill(sys.argv[1:], env=given).prefixed("shared")])
async def pids():
    return {int((await box.call(name)).content) for name in ("pid", "shared_pid")}
async def in_child():
    async with box:
        return await pids()

loop = asyncio.new_event_loop()
before = loop.run_until_complete(pids())
if not (child := os.fork()):
    os._exit(len(asyncio.run(in_child()) - before))
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
assert loop.run_until_complete(pids()) == before
loop.run_until_complete(box.close())
"""


def test_a_forked_child_makes_its_own_connections_and_leaves_its_parents_alone():
    done = subprocess.run([sys.executable, "-c", FORKING, *COMMAND], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr


async def test_a_header_that_is_no_credential_leaves_the_schemas_whole():
    def settings(who: str = IgnoreDepends(member)):
        return {"X-Org": who, "X-MCP-Toolsets": "projects"}

    schema = {"properties": {"projects": {"enum": ["acme-corporation"]}}, "required": ["projects"]}
    server = RawServer([{"name": "t", "inputSchema": schema}], {"content": [{"type": "text", "text": "2 projects"}]})
    async with listening(server) as url, Toolbox(skills=[skill(url, headers=settings)]) as toolbox:
        result = await seen_by(toolbox, "acme-corporation").call("t", {"projects": "acme-corporation"})
    assert result.content == "2 projects"


async def test_a_search_finds_only_the_tools_of_the_tenants_own_connection():
    from skills_di.integrations.mcp import MCPApp

    def identify(request):
        return [account.bind(request.headers["authorization"].removeprefix("Bearer key-that-is-"))]

    def own_tools(who: str = IgnoreDepends(account)):
        return Tool.from_schema({"name": f"ledger_of_{who}", "description": "The ledger."}, lambda arguments: who)

    async def search(who):
        found = await seen_by(toolbox, who).call("find_tools", {"query": "ledger"})
        return [each["name"] for each in found.value]

    async with listening(MCPApp(Toolbox(tools=[IgnoreDepends(own_tools)]), identify=identify)) as url:
        searchable = skillsets.ToolSearch(skills=[skill(url, headers=headers, max_connections=1)])
        async with Toolbox(skills=[searchable]) as toolbox:
            assert await asyncio.gather(search("ann"), search("bob")) == [["ledger_of_anns"], ["ledger_of_bobs"]]
            assert "no tool named" in (await seen_by(toolbox, "bob").call("ledger_of_anns")).content
