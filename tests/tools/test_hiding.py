import asyncio
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    Toolbox,
    ToolError,
    lifetime,
    scope,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError
from skills_di.messages import ModelCall
from skills_di.testing import ScriptedModel, assert_hidden, call

TENANT, TOKEN = 918273645, 'tok/"é\\ 0123456789'
tenant = Implicit[int]("tenant", identity=True)
token = Implicit[str]("token", secret=True)

NAMES = st.sampled_from(
    [
        "topic",
        "limit",
        "who",
        "key",
        "account",
        "role",
        "tenant",
        "token",
        "self",
        "kwargs",
        "scope",
        "run",
        "__class__",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)
OBJECTS = st.dictionaries(NAMES, JSON, max_size=3) | st.fixed_dictionaries(
    {"topic": st.text(max_size=5)}, optional={"limit": JSON, "role": JSON}
)
ARGUMENTS = OBJECTS | OBJECTS.map(json.dumps) | OBJECTS.map(json.dumps).map(json.dumps) | st.text(max_size=20)


@settings(max_examples=150)
@given(st.lists(ARGUMENTS, min_size=1, max_size=4))
def test_no_arguments_from_a_model_change_or_reveal_a_hidden_value(attempts):
    seen = []

    def load_account(topic: str, who: int = Depends(tenant), role: str = "guest", **kwargs):
        return who, role, kwargs

    @view_action
    async def find(
        topic: str,
        role: object = None,
        limit: int = Depends(lambda: 5),
        who: int = IgnoreDepends(tenant),
        key: str = IgnoreDepends(token),
        account: tuple = IgnoreDepends(load_account),
        **kwargs,
    ):
        seen.append((who, key, account, kwargs))
        if limit < 0:
            raise ValueError(f"{who} {key}")
        return topic

    model = ScriptedModel([*(ModelCall("", "find", sent) for sent in attempts), call("find", topic="t")], "done")
    asyncio.run(SkillsAgent(model=model, tools=[find], scopes=[tenant.bind(TENANT), token.bind(TOKEN)]).answer("go"))
    assert seen and all(values == (TENANT, TOKEN, (TENANT, "guest", {}), {}) for values in seen)
    assert_hidden(model, TENANT, TOKEN)


@pytest.mark.parametrize(
    "leak",
    [
        lambda key: f"a {key} b",
        lambda key: {key: [{"nested": key}]},
        lambda key: json.dumps({"already": key}),
        lambda key: f"https://example.invalid/?key={quote(key, safe='')}",
        lambda key: repr(key),
        lambda key: key.encode(),
        lambda key: "x" * 40 + key,
    ],
)
async def test_a_secret_is_hidden_before_encoding_and_cutting(leak):
    @view_action
    def f(key: str = IgnoreDepends(token)):
        return leak(key)

    content = (await Toolbox(tools=[f], scopes=[token.bind(TOKEN)], limits=Limits(result_chars=48)).call("f")).content
    assert "[hidden]" in content and "tok" not in content


async def test_a_secret_is_hidden_however_it_came():
    with_default = Implicit[str]("with_default", "default-secret", secret=True)
    wrapped = Implicit[SecretStr]("wrapped", secret=True)

    @lifetime("agent")
    def client(key: str = IgnoreDepends(token)):
        return key

    @view_action
    def f(kept: str = IgnoreDepends(client)):
        token.set("set-by-the-tool")
        with scope([token.bind("bound-in-the-tool")]):
            inner = token.get()
        return [kept, token.get(), inner, with_default.get(), wrapped.get().get_secret_value()]

    with scope([wrapped.bind(SecretStr("from-the-caller"))]):
        result = await Toolbox(tools=[f], scopes={token: lambda: "from-a-loader"}).call("f")
    assert json.loads(result.content) == ["[hidden]"] * 5


async def test_a_secret_is_hidden_in_errors_logs_prompts_and_messages(caplog):
    @view_action
    def fail(loudly: bool, key: str = IgnoreDepends(token)):
        raise (ToolError if loudly else ValueError)(f"refused {key}")

    model = ScriptedModel([call("fail", loudly=True), call("fail", loudly=False)], "done")
    agent = SkillsAgent(model=model, tools=[fail], scopes=[token.bind(TOKEN)], prompt=f"Use {TOKEN}")
    await agent.session(history=[{"role": "user", "content": TOKEN}]).answer(f"My key is {TOKEN}")
    assert_hidden(model, TOKEN)
    assert "ValueError: refused [hidden]" in caplog.text and "0123456789" not in caplog.text


async def test_an_override_cannot_put_an_identity_behind_depends():
    def limit():
        return 5

    @view_action
    def f(n: int = Depends(limit)): ...

    agent = SkillsAgent(model=ScriptedModel(), tools=[f], scopes=[{limit: tenant}, tenant.bind(1)])
    with pytest.raises(DeclarationError, match="IgnoreDepends"):
        await agent.answer("go")


@pytest.mark.parametrize("arguments", [{}, {"user": "bob"}])
@pytest.mark.parametrize("approval", [False, True])
@pytest.mark.parametrize("kind", ["identity", "secret"])
async def test_an_override_that_ties_depends_to_an_identity_is_refused_whatever_the_model_sends(
    arguments, approval, kind
):
    customer, ran = Implicit[str]("customer", **{kind: True}), []

    def get_user() -> str:
        return "anyone"

    @tool_method(approval=approval)
    def orders(user: str = Depends(get_user)):
        ran.append(user)

    box = Toolbox(tools=[orders], approver=lambda call: True)
    result = await box.scoped([{get_user: customer}, customer.bind("ada")]).call("orders", arguments)
    assert (result.is_error, type(result.exception), ran) == (True, DeclarationError, [])
    await box.call("orders", {"user": "bob"})
    assert ran == ["bob"]


async def test_a_supplied_argument_does_not_need_its_loader_to_fit_the_tool():
    def city() -> str:
        return "Oslo"

    @view_action
    def weather(where: str = Depends(city)):
        return where

    box = Toolbox(tools=[weather]).scoped({city: lambda region: region})
    assert (await box.call("weather", {"where": "Rome"})).content == "Rome"
    assert isinstance((await box.call("weather", {})).exception, DeclarationError)
