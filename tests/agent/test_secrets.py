"""A secret is hidden on every outward path, whatever holds it and whoever supplies it."""

import asyncio
import traceback

import pytest

from skills_di import (
    IgnoreDepends,
    Implicit,
    Provider,
    SkillsAgent,
    SkillsError,
    SkillSet,
    Toolbox,
    ToolError,
    data_tables,
    inject,
    lifetime,
    view_action,
)
from skills_di.errors import ModelError, TemplateError
from skills_di.prompts import Template
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, assert_hidden, call
from tests.agent.scripts import tenant

KEY = "-".join(["made", "up", "value", "123456"])
key, credential = Implicit[str]("key", secret=True), Implicit("credential", secret=True)


class Login:
    def __init__(self, token):
        self._token = token


class SlottedLogin:
    __slots__ = ("token",)

    def __init__(self, token):
        self.token = token


@pytest.mark.parametrize(
    "held", [Login(KEY), SlottedLogin(KEY), Login({"nested": Login(KEY)}), f" {KEY}\r\n", bytearray(KEY.encode())]
)
async def test_whatever_holds_it(held):
    @view_action
    def refuse():
        raise ToolError(f"rejected {KEY}.")

    result = await Toolbox(tools=[refuse], scopes=[credential.bind(held)]).call("refuse")
    assert result.content == "Error: rejected [hidden]."


@view_action
def plan(secret=IgnoreDepends(key)):
    raise RuntimeError(f"401 for /plan?key={secret}")


def fails_with_the_key(request):
    try:
        raise OSError(f"refused {KEY}")
    except OSError as error:
        raise ModelError(f"bad key {KEY}", 401) from error


class Opaque(Exception):
    def __str__(self):
        return KEY


class FailsToSetUp(SkillSet):
    async def setup(self):
        raise ValueError(key.get())


def authenticate(secret=IgnoreDepends(key)):
    raise PermissionError(secret)


FAILING_AGENTS = {
    "template": (TemplateError, lambda: {"prompt": Template("{{ plan() }}", tools=[plan])}),
    "model": (ModelError, lambda: {"model": ScriptedModel(fails_with_the_key)}),
    "own text": (SkillsError, lambda: {"model": ScriptedModel(Opaque())}),
    "group": (SkillsError, lambda: {"model": ScriptedModel(ExceptionGroup("several", [OSError(KEY)]))}),
    "setup": (ValueError, lambda: {"skills": [FailsToSetUp]}),
    "identity": (PermissionError, lambda: {"scopes": [key.bind(KEY), {tenant: authenticate}]}),
}


@pytest.mark.parametrize(("raised", "options"), FAILING_AGENTS.values(), ids=FAILING_AGENTS)
async def test_in_a_raised_traceback_and_in_the_log_of_a_caller(raised, options, caplog):
    def agent():
        return SkillsAgent(**{"model": ScriptedModel(), "scopes": [key.bind(KEY)], "name": "inner"} | options())

    with pytest.raises(raised) as caught:
        await agent().answer("Hi")
    await Toolbox(tools=[agent().as_tool()]).call("inner", {"question": "Hi"})
    for text in ("".join(traceback.format_exception(caught.value)), caplog.text):
        assert "[hidden]" in text and KEY not in text


async def test_in_the_error_of_a_value_that_fails_to_close():
    @lifetime("session")
    def client(secret=IgnoreDepends(key)):
        yield
        raise OSError(f"cannot log {secret} out")

    view = Toolbox(tools=[view_action(name="use")(lambda _=IgnoreDepends(client): None)]).scoped([key.bind(KEY)])
    await view.call("use")
    with pytest.raises(OSError, match=r"cannot log \[hidden\] out"):
        await view.close()


async def test_in_the_value_that_a_tool_got_from_another_toolbox():
    inner = Toolbox(tools=[view_action(name="get")(lambda secret=IgnoreDepends(key): secret)], scopes=[key.bind(KEY)])

    async def relay():
        return (await inner.call("get")).value

    assert (await Toolbox(tools=[relay]).call("relay")).content == "[hidden]"


async def test_in_a_views_tables():
    @view_action
    def fetch(secret=IgnoreDepends(key), tables=IgnoreDepends(data_tables)):
        tables.publish("links", [{"url": f"/x?key={secret}"}])

    shout = view_action(name="shout")(lambda tables=IgnoreDepends(data_tables): tables["links"][0]["url"].upper())
    view = Toolbox(tools=[fetch, shout]).scoped([key.bind(KEY)])
    await view.call("fetch")
    assert (await view.call("shout")).content == "/X?KEY=[HIDDEN]"


async def test_from_a_loader_and_pasted_by_the_user():
    model, history = ScriptedModel("Noted."), [{"role": "user", "content": KEY}, {"role": "assistant", "content": "?"}]
    agent = SkillsAgent(model=model, scopes={key: lambda: KEY}, prompt=Template("{{ note }}"), variables={"note": KEY})
    await agent.session("a").attach("pasted", [{"key": KEY}])
    await agent.session("b", history=history).answer(f"My key is {KEY}")
    assert_hidden(model, KEY)
    stored = repr([agent.store.read(name, "{}") for name in "ab"])
    assert stored.count("[hidden]") == 3 and KEY not in stored


async def test_from_a_loader_and_in_a_logged_argument():
    log, echo = MemoryStore(), view_action(name="echo")(lambda text: len(text))
    await Toolbox(tools=[echo], scopes={key: lambda: KEY}, log=log).call("echo", {"text": KEY})
    assert [entry.arguments for entry in log.logs()] == [{"text": "[hidden]"}]


async def test_a_secrets_loader_that_fails_fails_only_the_tools_that_need_it():
    model = ScriptedModel(call("plan"), lambda request: request.messages[-1]["content"])
    answer = await SkillsAgent(model=model, tools=[plan], scopes={key: lambda: 1 / 0}).answer("Hi")
    assert answer == "Error: the tool failed."


async def test_from_a_providers_default_and_pasted_by_the_user():
    provider, model = Provider(), ScriptedModel("Noted.")
    provider.override(key, lambda: KEY)
    use = view_action(name="use")(inject(dependency_provider=provider)(lambda secret=IgnoreDepends(key): None))
    await SkillsAgent(model=model, tools=[use]).answer(f"My key is {KEY}")
    assert_hidden(model, KEY)


async def test_a_secrets_loader_that_stalls_holds_a_turn_up_only_for_a_while(monkeypatch):
    async def stalled():
        await asyncio.Event().wait()

    monkeypatch.setattr("skills_di.tools.calling.frame.SECRET_SECONDS", 0.01)
    assert await SkillsAgent(model=ScriptedModel("Hello."), scopes={key: stalled}).answer("Hi") == "Hello."


async def test_a_secrets_loader_may_use_a_logged_toolbox():
    runs, vault = [], Toolbox(tools=[view_action(name="fetch")(lambda: KEY)], log=MemoryStore())

    async def fetch():
        runs.append(1)
        return (await vault.call("fetch")).value

    await SkillsAgent(model=ScriptedModel("Hello."), scopes={key: fetch}).answer("Hi")
    assert runs == [1]
