"""A model's key and URL from loaders, and what of the environment goes with them."""

import asyncio
import gc
import logging
import traceback
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import fastapi
import openai
import pytest
from pydantic import SecretStr

from skills_di import IgnoreDepends, Implicit, SkillsAgent, scope
from skills_di.errors import DeclarationError, ModelError, SkillsError, UnboundError, UsageError
from skills_di.injection.plans.uses import Requirements
from skills_di.injection.secrets import Secrets
from skills_di.injection.state import NO_SCOPE, current_scope
from skills_di.models import OpenAIChat, OpenAIResponses, dialects
from skills_di.models.openai import chat
from skills_di.models.served import endpoint
from skills_di.models.served.model import settings_of
from skills_di.testing import ScriptedModel
from tests.models.asking import CLOSED, COUNT, answered, ask, user
from tests.models.test_pool import until
from tests.support.fake_openai import FakeOpenAI, Raw, failure

key, url = Implicit[str]("key"), Implicit[str]("url")
KEY = "sk-of-a-tenant"


@pytest.fixture
def operator(monkeypatch, tmp_path):
    """The operator's own server, and every credential that the environment can hold."""
    netrc = tmp_path / ".netrc"
    netrc.write_text("machine 127.0.0.1 login operator password operator-password\n")
    with FakeOpenAI() as server:
        for name, value in {
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": "operator-key",
            "OPENAI_ADMIN_KEY": "operator-admin",
            "OPENAI_ORG_ID": "operator-org",
            "OPENAI_PROJECT_ID": "operator-project",
            "OPENAI_CUSTOM_HEADERS": "X-Gate: operator-gate\nauthorization: operator-auth\nopenai-project: operator-2",
            "NETRC": str(netrc),
            "HOME": str(tmp_path),
        }.items():
            monkeypatch.setenv(name, value)
        yield server


def of_operator(request):
    return {name for name, value in request.headers.items() if "operator" in value}


@contextmanager
def setting(variable, value):
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


async def test_tenants_of_one_agent_each_send_their_own_key_to_their_own_server(api, transport):
    agent = SkillsAgent(model=api("m", base_url=url, api_key=key))

    async def converse(server, name):
        with scope([url.bind(server.url), key.bind(f"key-of-{name}")]):
            return await agent.session().answer(name)

    with FakeOpenAI(gather=2) as one, FakeOpenAI(gather=2) as two:
        await asyncio.gather(converse(one, "ann"), converse(two, "bob"), converse(one, "cyd"), converse(two, "dee"))
    for server, names in ((one, ["ann", "cyd"]), (two, ["bob", "dee"])):
        sent = {r.headers["authorization"]: (r.body.get("messages") or r.body["input"])[-1] for r in server.requests}
        assert sent == {f"Bearer key-of-{name}": user(name) for name in names}


async def test_a_shared_generator_runs_once_a_request_and_stays_open_during_it(fake, stream):
    events = []

    async def account():
        events.append(("open", len(fake.requests)))
        yield fake.url, SecretStr(KEY)
        events.append(("close", len(fake.requests)))

    model = OpenAIChat(
        "m",
        base_url=lambda found=IgnoreDepends(account): found[0],
        api_key=IgnoreDepends(lambda found=IgnoreDepends(account): found[1], blocking=True),
    )
    await ask(model, stream=stream)
    await ask(model, stream=stream)
    assert events == [("open", 0), ("close", 1), ("open", 1), ("close", 2)]
    assert fake.requests[0].headers["authorization"] == f"Bearer {KEY}"


async def test_a_fastapi_dependency_gives_the_key(fake):
    await ask(OpenAIChat("m", base_url=fake.url, api_key=fastapi.Depends(lambda: KEY)))
    assert fake.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(("given", "sent"), [(None, None), (lambda: "", None), (KEY, f"Bearer {KEY}")])
async def test_nothing_from_the_environment_goes_to_a_loaded_url(operator, fake, transport, given, sent):
    await ask(OpenAIChat("m"))
    await ask(OpenAIChat("m", base_url=lambda: fake.url, api_key=given))
    assert of_operator(operator.requests[0]) == {"authorization", "openai-organization", "openai-project", "x-gate"}
    assert of_operator(fake.requests[0]) == set()
    assert fake.requests[0].headers.get("authorization") == sent


@pytest.mark.parametrize("given", [KEY, ""])
async def test_a_loaded_key_goes_without_the_operators_account(operator, transport, given):
    await ask(OpenAIChat("m", api_key=lambda: given))
    assert of_operator(operator.requests[0]) == {"x-gate"}
    assert operator.requests[0].headers.get("authorization") == (f"Bearer {given}" if given else None)


async def test_a_model_that_a_loader_gave_is_scoped_where_it_differs_from_the_environment(operator, fake, transport):
    elsewhere = OpenAIChat("m", base_url=fake.url)
    await ask(elsewhere)
    with setting(endpoint.model_is_scoped, True):
        for model in (elsewhere, OpenAIChat("m", api_key=KEY), OpenAIChat("m", base_url=f"{operator.url}/")):
            await ask(model)
        with pytest.raises(UsageError, match="base_url of model `m` is empty"):
            await ask(OpenAIChat("m", base_url="", api_key=KEY))
        fake.inject(failure(401))
        with pytest.raises(ModelError, match="OPENAI_API_KEY is not used where a loader chose"):
            await ask(elsewhere)
    assert [len(of_operator(request)) for request in fake.requests] == [4, 0, 0]
    assert [len(of_operator(request)) for request in operator.requests] == [1, 4]


@pytest.mark.parametrize(
    ("argument", "value", "message"),
    [
        ("api_key", None, "api_key of model `m` must be a str or a SecretStr, but is None"),
        ("api_key", KEY.encode(), "but is a value of type bytes"),
        ("base_url", None, "base_url of model `m` must be a str or a SecretStr, but is None"),
        ("base_url", "", "base_url of model `m` is empty"),
        ("base_url", f"ftp://ada:{KEY}@127.0.0.1", "must be an http or https URL"),
    ],
)
async def test_an_unusable_value_never_falls_back_on_the_environment(operator, argument, value, message):
    with pytest.raises(UsageError, match=message) as caught:
        await ask(OpenAIChat("m", **{argument: lambda: value}))
    assert KEY not in str(caught.value)
    assert operator.requests == []


async def test_loaded_credentials_are_secrets_and_show_nowhere(fake, transport, caplog):
    caplog.set_level(logging.DEBUG)
    login, secrets = b64encode(b"ada:open@sesame").decode(), Secrets()
    shown = (KEY, "open@sesame", "open%40sesame", login)
    model = OpenAIChat("m", base_url=lambda: fake.url.replace("//", "//ada:open%40sesame@"), api_key=lambda: KEY)
    fake.inject(failure(401, " ".join(shown)))
    with setting(current_scope, NO_SCOPE.noting_in(secrets)), pytest.raises(ModelError, match="401") as caught:
        await ask(model)
    assert fake.requests[0].headers["authorization"] == f"Basic {login}"
    seen = "".join(traceback.format_exception(caught.value)) + repr(model) + caplog.text
    assert [text for text in shown if text in seen] == []
    assert {secrets.hide(text) for text in shown} == {"[hidden]"}


async def test_a_failed_clean_up_does_not_show_the_key(fake):
    def leased():
        yield KEY
        raise SkillsError(f"could not return {KEY}")

    with pytest.raises(SkillsError, match=r"could not return \[hidden\]"):
        await ask(OpenAIChat("m", base_url=fake.url, api_key=leased))


async def test_a_redirect_and_its_cookie_reach_no_other_request(fake, transport):
    model = OpenAIChat("m", base_url=lambda: fake.url.replace("127.0.0.1", "localhost"), api_key=key)
    with FakeOpenAI() as other:
        fake.inject(Raw("", 308, {"location": f"{other.url}/chat/completions", "set-cookie": "tenant=a; Path=/"}))
        for name in "ab":
            with scope([key.bind(name)]):
                await ask(model)
    assert [request.headers["authorization"] for request in fake.requests] == ["Bearer a", "Bearer b"]
    assert [request.headers.get("authorization") for request in other.requests] == [None]
    assert not any("cookie" in request.headers for request in (*fake.requests, *other.requests))


async def test_what_is_special_to_the_hosted_api_follows_the_loaded_url(fake, monkeypatch):
    monkeypatch.setattr(OpenAIChat, "_vendor", OpenAIChat._vendor._replace(hosted_url="http://localhost"))
    row = dialects._Row({"format_with_tools": True}, server=fake.url.replace("127.0.0.1", "localhost").split("/")[2])
    monkeypatch.setattr(dialects, "_TABLE", (row,))
    monkeypatch.setattr("skills_di.models.served.model.dialect_for", dialects.dialect_for.__wrapped__)
    hosted, model = fake.url.replace("127.0.0.1", "localhost"), OpenAIChat("m", base_url=url, api_key=key)
    for base_url in (hosted, fake.url):
        with scope([url.bind(base_url), key.bind(KEY)]):
            await ask(model, tools=[COUNT], output_schema=CLOSED)
    assert ["response_format" in request.body for request in fake.requests] == [True, False, True]
    with scope([url.bind(hosted), key.bind("")]), pytest.raises(ModelError, match="there is no API key"):
        await ask(model)


async def test_reasoning_goes_back_only_to_the_loaded_host_that_wrote_it():
    model = OpenAIResponses("m", base_url=url)
    with FakeOpenAI(reasoning=True) as fake, scope([url.bind(fake.url)]):
        history = [user("hi"), *answered(await ask(model)), user("again")]
        await ask(model, history)
        with scope([url.bind(fake.url.replace("127.0.0.1", "localhost"))]):
            await ask(model, history)
    assert [any(item.get("type") == "reasoning" for item in r.body["input"]) for r in fake.requests[1:]] == [
        True,
        False,
    ]


async def test_idle_connections_are_kept_for_only_so_many_servers(monkeypatch):
    monkeypatch.setattr("skills_di.models.http.direct._KEEP_ALIVE_SERVERS", 2)
    monkeypatch.setattr("skills_di.models.http.policy.KEEP_ALIVE_SECONDS", 600)
    model = OpenAIChat("m", base_url=url)
    with ExitStack() as stack:
        servers = [stack.enter_context(FakeOpenAI()) for _ in range(5)]
        for server in servers * 2:
            with scope([url.bind(server.url)]):
                await ask(model)
        await until(lambda: not any(server.connections for server in servers[2:]))
        assert [len(server.connections) for server in servers] == [1, 1, 0, 0, 0]


@pytest.mark.slow
async def test_ten_thousand_urls_on_one_server_share_a_connection(transport):
    model = OpenAIChat("m", base_url=url)
    with FakeOpenAI(record=False) as fake:
        for number in range(10_000):
            with scope([url.bind(f"{fake.url}/{number}")]):
                await ask(model)
        assert len(fake.connections) == 1


async def test_a_tenants_encoded_tools_go_when_the_tools_do(fake):
    model = OpenAIChat("m", base_url=fake.url)
    tools = [replace(COUNT, name=f"count_{number}") for number in range(50)]
    ids = set(map(id, tools))
    await ask(model, tools=tools)
    assert ids <= chat._encode_body._by_id.keys()
    del tools
    gc.collect()
    assert not ids & chat._encode_body._by_id.keys()


def test_the_loaders_can_be_checked_without_running():
    assert settings_of(OpenAIChat("m", api_key=KEY)) == settings_of(ScriptedModel()) == ()
    needs = Requirements([each.use for each in settings_of(OpenAIChat("m", base_url=url, api_key=key))])
    with scope([url.bind("http://127.0.0.1")]), pytest.raises(UnboundError, match="model `m` needs `key`"):
        needs.check(current_scope.get())


@pytest.mark.parametrize(
    "arguments",
    [
        {"name": key},
        {"client": lambda: None},
        {"settings": dict},
        {"settings": {"metadata": {"a": IgnoreDepends(key)}}},
    ],
)
def test_the_other_arguments_take_no_loader(arguments):
    with pytest.raises(DeclarationError, match=r"takes a value, not a loader.*`model=` a loader"):
        OpenAIChat(**{"name": "m"} | arguments)


@pytest.mark.parametrize("argument", ["api_key", "base_url"])
async def test_a_client_goes_with_neither_loader(fake, argument):
    async with openai.AsyncOpenAI(base_url=fake.url, api_key=KEY) as client:
        with pytest.raises(UsageError, match="client= is used as it is"):
            OpenAIChat("m", client=client, **{argument: key})
