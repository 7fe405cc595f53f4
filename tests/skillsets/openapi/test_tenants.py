"""Credentials, and the connections that tenants share."""

import asyncio
import base64
import json
import logging
import os

import pytest
from pydantic import SecretStr

from skills_di import File, IgnoreDepends, SkillsAgent, Toolbox
from skills_di.errors import UnboundError
from skills_di.testing import ScriptedModel, call
from skillsets import OpenAPI, ToolSearch
from tests.skillsets.asking import ask
from tests.skillsets.openapi.apis import BINARY, PNG, UNUSED, connected, listening, one, org, parameter, posting, reply

KEY = "made/by+a-loader-1234"


async def test_tenants_at_once_get_their_own_address_and_headers_and_no_cookies():
    async with listening(reply(Set_Cookie="session=first")) as north, listening() as south:
        servers = {"ann": north, "bob": north, "cyd": south}

        async def address(who: str = IgnoreDepends(org)):
            return servers[who].url

        def headers(who: str = IgnoreDepends(org)):
            yield {"X-Key": SecretStr(f"key-of-{who}\n"), "X-Unset": None}

        skill = OpenAPI(one(parameter("who")), base_url=address, headers=IgnoreDepends(headers, blocking=True))
        async with Toolbox(skills=[skill]) as toolbox:
            for _ in range(2):
                await asyncio.gather(*(ask(toolbox.scoped([org.bind(who)]), "act", who=who) for who in servers))
    seen = [(sent.target, sent.headers["x-key"], api) for api in (north, south) for sent in api.requests]
    assert [seen.count((f"/x?who={who}", f"key-of-{who}", api)) for who, api in servers.items()] == [2, 2, 2]
    assert not any({"cookie", "x-unset"} & sent.headers.keys() for sent in north.requests)


async def test_what_the_loaders_need_is_checked_before_the_model_is_asked():
    model = ScriptedModel()
    agent = SkillsAgent(
        model=model, skills=[OpenAPI(one(), base_url=UNUSED, headers=lambda who=IgnoreDepends(org): {})]
    )
    with pytest.raises(UnboundError, match="api_org"):
        await agent.answer("Hi")
    assert model.requests == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": f"Bearer {KEY}"},
        lambda: {"X-Api-Key": KEY},
        lambda: {"Cookie": f"a=b; session={KEY}"},
        lambda: {"Authorization": "Basic " + base64.b64encode(f"ann:{KEY}".encode()).decode()},
    ],
)
@pytest.mark.parametrize(
    "answer",
    [
        reply({"key": KEY}),
        reply(json.dumps({"bad": KEY}).replace("/", "\\/").encode(), 401),
        reply(f"{'. ' * 994}{KEY} and more".encode(), 401, "text/plain"),
    ],
    ids=["reply", "escaped", "at the cut"],
)
async def test_a_credential_that_the_api_quotes_is_hidden(headers, answer):
    async with connected(one(), answer, headers=headers) as (view, _):
        said = (await view.call("act")).content
    assert "[hidden]" in said or said.endswith("[cut]")
    assert "made" not in said


async def test_a_version_header_is_no_secret():
    async with connected(one(), reply(["2022-11-28"]), headers={"X-Api-Version": "2022-11-28"}) as (view, _):
        assert await ask(view, "act") == ["2022-11-28"]


async def test_a_loaded_address_reaches_no_model_store_or_log(caplog):
    async def echo(request):
        return reply({"at": url, "query": request.target, "password": "open-sesame"})

    caplog.set_level(logging.DEBUG)
    async with listening(echo) as api:
        url = api.url.replace("//", "//ann:open-sesame@") + "/v1?key=query-key-5678"
        model = ScriptedModel(call("act"), "Done.")
        async with SkillsAgent(model=model, skills=[OpenAPI(one(), base_url=lambda: url)]) as agent:
            await agent.answer("Go")
    assert api.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"ann:open-sesame").decode()
    assert json.loads(model.requests[1].messages[-1]["content"]) == {
        "at": "[hidden]",
        "query": "/v1/x?key=[hidden]",
        "password": "[hidden]",
    }
    assert "query-key" not in caplog.text


@pytest.mark.parametrize("value", [None, "", f"ftp://{KEY}"])
async def test_a_loader_that_gives_no_address_never_falls_back_on_the_documents(value, caplog):
    async with listening() as api:
        skill = OpenAPI(one() | {"servers": [{"url": api.url}]}, base_url=lambda: value)
        async with Toolbox(skills=[skill]) as toolbox:
            result = await toolbox.call("act")
    assert (result.is_error, api.requests) == (True, [])
    assert "`base_url`" in str(result.exception)
    assert KEY not in caplog.text


async def test_the_environments_proxy_is_used(monkeypatch):
    async with listening() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.delenv("NO_PROXY", raising=False)
        async with connected(one()) as (view, api):
            await ask(view, "act")
    assert ([sent.target for sent in proxy.requests], api.requests) == ([f"{api.url}/x"], [])


async def test_a_connection_is_reused_and_closes_with_the_toolbox():
    async with listening() as api:
        skill = OpenAPI(one(), base_url=api.url)
        async with Toolbox(skills=[skill, skill.prefixed("other")]) as toolbox:
            for name in ("act", "other_act"):
                await ask(toolbox, name)
            [line] = api.lines
            assert not line.done()
        await asyncio.wait_for(asyncio.shield(line), 30)


async def test_a_toolbox_works_on_one_event_loop_after_another_and_on_two_at_once():
    async with listening() as api, Toolbox(skills=[OpenAPI(one(), base_url=api.url)]) as toolbox:
        for _ in range(2):
            await asyncio.to_thread(asyncio.run, ask(toolbox, "act"))
            await ask(toolbox, "act")
    assert (len(api.requests), len(api.lines)) == (4, 3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
async def test_a_forked_child_opens_its_own_connection():
    async def in_child():
        async with toolbox:
            return (await toolbox.call("act")).is_error

    def fork():
        if (child := os.fork()) == 0:
            try:
                os._exit(asyncio.run(in_child()))
            finally:
                os._exit(2)
        return os.waitpid(child, 0)[1]

    async with listening() as api, Toolbox(skills=[OpenAPI(one(), base_url=api.url)]) as toolbox:
        await ask(toolbox, "act")
        assert await asyncio.to_thread(fork) == 0
        await ask(toolbox, "act")
    assert (len(api.requests), len(api.lines)) == (3, 2)


async def test_a_model_can_upload_the_files_of_its_own_session_only():
    async with listening() as api:
        upload = call("act", body={"file": "scan.png"})
        model = ScriptedModel(upload, "Sent.", upload, "Not sent.")
        async with SkillsAgent(model=model, skills=[OpenAPI(posting(BINARY, "image/*"), base_url=api.url)]) as agent:
            await agent.session(scopes=[org.bind("ann")]).answer(["Send it.", File(PNG, "image/png", "scan.png")])
            await agent.session(scopes=[org.bind("bob")]).answer("Send it.")
    assert [(sent.headers["content-type"], sent.body) for sent in api.requests] == [("image/png", PNG)]
    assert "no file named 'scan.png'. It has: none." in model.requests[3].messages[-1]["content"]


async def test_an_operation_that_search_finds_runs_under_the_tenants_pins():
    async with listening() as api:
        document = one(path="/{org_id}/invoices")
        model = ScriptedModel(call("find_tools", query="invoices"), call("act"), "Done.")
        search = ToolSearch(skills=[OpenAPI(document, base_url=api.url, pin={"org_id": org})])
        async with SkillsAgent(model=model, skills=[search]) as agent:
            await agent.session(scopes=[org.bind("ann")]).answer("Any invoices?")
    assert [[tool.name for tool in each.tools] for each in model.requests[:2]] == [
        ["find_tools"],
        ["find_tools", "act"],
    ]
    assert [sent.target for sent in api.requests] == ["/ann/invoices"]
