"""The same faults and settings on both transports, so that the direct one cannot drift from the SDK."""

import asyncio
import gzip
import json
import ssl
import subprocess
import time
import traceback
import tracemalloc
from email.utils import formatdate
from functools import cache

import openai
import pytest

from skills_di.errors import ModelError, UsageError
from skills_di.messages import ModelRequest
from skills_di.models import AnthropicMessages, OpenAIChat
from skills_di.models.http import policy
from tests.models.asking import ask, user
from tests.support.fake_openai import DROP, HANG, FakeOpenAI, Raw, failure, sse
from tests.support.services import free_port, program

pytestmark = pytest.mark.slow

KEY = "sk-not-a-real-key"
HALF = {"choices": [{"delta": {"content": "Hal"}}]}


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(policy, "backoff", lambda attempt: 0)
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0)


@pytest.fixture
def model(fake, transport):
    return OpenAIChat("m", base_url=fake.url, api_key=KEY)


def test_the_defaults_are_the_sdks():
    assert openai.Timeout(policy.READ_SECONDS, connect=policy.CONNECT_SECONDS) == openai.DEFAULT_TIMEOUT
    assert policy.RETRIES == openai.DEFAULT_MAX_RETRIES


async def test_each_transport_is_the_one_under_test(fake, model, transport):
    await ask(model)
    assert ("x-stainless-lang" in fake.requests[0].headers) == (transport == "sdk")


@pytest.mark.parametrize(
    "fault",
    [*map(failure, (408, 409, 429, 500, 503)), failure(400, **{"x-should-retry": "true"}), DROP, Raw("{", end="drop")],
)
async def test_retries_twice(fake, model, fault):
    fake.inject(fault, fault)
    assert (await ask(model)).text == "You said: hi"
    fake.inject(fault, fault, fault)
    with pytest.raises(ModelError, match=r"scripted failure|the connection failed") as caught:
        await ask(model)
    assert caught.value.status == (fault.status if fault.status >= 400 else None)
    assert len(fake.requests) == 6


@pytest.mark.parametrize(
    "fault",
    [
        *map(failure, (400, 401, 404)),
        failure(500, **{"x-should-retry": "false"}),
        Raw("<html>scripted failure</html>", 503, {"retry-after": "3600"}),
        Raw({"error": "scripted failure"}, 429, {"retry-after": formatdate(time.time() + 86400, usegmt=True)}),
    ],
)
async def test_does_not_retry(fake, model, fault):
    fake.inject(fault)
    with pytest.raises(ModelError, match=f"HTTP {fault.status}.*scripted failure") as caught:
        await ask(model)
    assert (caught.value.status, len(fake.requests)) == (fault.status, 1)


async def test_waits_as_long_as_the_server_asks(fake, model):
    await ask(model)
    fake.inject(failure(429, **{"retry-after-ms": "60"}))
    start = time.monotonic()
    await ask(model)
    assert time.monotonic() - start >= 0.05


async def test_a_stream_is_retried_only_until_it_begins(fake, model):
    fake.inject(failure(500), sse(HALF, end="drop"))
    with pytest.raises(ModelError, match="the connection failed"):
        await ask(model, stream=True)
    assert len(fake.requests) == 2


@pytest.mark.parametrize("fault", [HANG, sse(HALF, end="hang")])
async def test_silence_times_out(fake, model, fault, monkeypatch):
    monkeypatch.setattr(policy, "READ_SECONDS", 0.02)
    fake.inject(fault, fault, fault)
    with pytest.raises(ModelError, match="timed out"):
        await ask(model, stream=True)


async def test_a_closed_port_is_reported_with_its_cause(transport):
    with pytest.raises(ModelError, match="the connection failed") as caught:
        await ask(OpenAIChat("m", base_url=f"http://127.0.0.1:{free_port()}"))
    assert caught.value.__cause__ is not None


@pytest.mark.parametrize("fault", [failure(401, f"Bad key: {KEY}"), Raw(f"{'.' * 870}{KEY * 9}"), Raw(status=99999)])
async def test_no_error_shows_the_key(fake, model, fault):
    fake.inject(fault, fault, fault)
    with pytest.raises(ModelError) as caught:
        await ask(model)
    assert "sk-" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value.__cause__)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(("api", "path"), [(OpenAIChat, "chat/completions"), (AnthropicMessages, "messages")])
async def test_a_redirect_to_another_server_is_followed_without_the_key(fake, transport, api, path):
    with FakeOpenAI() as other:
        fake.inject(Raw("", 307, {"location": f"/new/v1/{path}"}), Raw("", 307, {"location": f"{other.url}/{path}"}))
        assert (await ask(api("m", base_url=fake.url, api_key=KEY))).text == "You said: hi"
    assert [KEY in str(request.headers) for request in (*fake.requests, *other.requests)] == [True, True, False]


@cache
def zeros(mebibytes):
    """A little gzip that holds a great deal."""
    return gzip.compress(bytes(mebibytes * 2**20), 1)


@pytest.mark.parametrize("status", [200, 400, 307])
async def test_a_huge_response_takes_little_memory(fake, model, stream, status, monkeypatch):
    monkeypatch.setattr(policy, "REPLY_BYTES", 2**20)
    monkeypatch.setattr(policy, "STREAM_BYTES", 2 * 2**20)
    await ask(model)
    headers = {"content-encoding": "gzip", "location": f"{fake.url}/chat/completions"}
    fake.inject(Raw(zeros(64), status, headers), failure(400))
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=f"larger than {1 + stream} MiB" if status == 200 else "HTTP 400"):
            await ask(model, stream=stream)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()
    assert len(fake.requests) == 2 + (status == 307)


async def test_a_callers_client_has_the_same_limit(fake):
    fake.inject(Raw(zeros(64), headers={"content-encoding": "gzip"}))
    async with openai.AsyncOpenAI(base_url=fake.url, api_key=KEY) as client:
        with pytest.raises(ModelError, match="larger than 16 MiB"):
            await ask(OpenAIChat("m", client=client))


async def test_anthropics_own_client_is_used_as_given_and_reads_the_scripted_server(fake, stream):
    import anthropic

    async with anthropic.AsyncAnthropic(base_url=fake.url.removesuffix("/v1"), api_key=KEY, max_retries=0) as client:
        fake.inject(failure(529, KEY))
        with pytest.raises(ModelError, match=r"HTTP 529: \[hidden]"):
            await ask(AnthropicMessages("m", client=client), stream=stream)
        ours = await ask(AnthropicMessages("m", client=client), stream=stream)
        async with client.messages.stream(model="m", max_tokens=9, messages=[user("hi")]) as events:
            assert await events.get_final_text() == ours.text == "You said: hi"
    assert KEY in str(fake.requests[1].headers)


async def test_the_environments_headers_replace_the_key_as_in_the_sdk(fake, model, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Gate open-sesame")
    fake.inject(failure(401, "Bad: open-sesame"))
    with pytest.raises(ModelError, match=r"Bad: \[hidden]"):
        await ask(model)
    async with openai.AsyncOpenAI(base_url=fake.url, api_key=KEY) as client:
        await ask(OpenAIChat("m", client=client))
    assert [request.headers["authorization"] for request in fake.requests] == ["Gate open-sesame"] * 2


@pytest.mark.filterwarnings("error::ResourceWarning")
async def test_large_requests_and_compressed_replies(fake, model):
    body = gzip.compress(json.dumps({"choices": [{"message": {"content": "ok"}}]}).encode())
    fake.inject(failure(500), Raw(body, headers={"content-encoding": "gzip"}))
    assert (await ask(model, "x" * 2_000_000)).text == "ok"
    assert [len(request.body["messages"][0]["content"]) for request in fake.requests] == [2_000_000] * 2


@pytest.mark.parametrize("error", [TimeoutError(), ValueError(), KeyError()])
async def test_an_error_in_on_text_is_the_callers_own(fake, model, error):
    def on_text(text):
        raise error

    with pytest.raises(type(error)):
        await model.reply(ModelRequest(messages=[user("hi")]), on_text)
    assert len(fake.requests) == 1


@pytest.mark.parametrize("exempt", [False, True])
async def test_the_environments_proxy_is_used(fake, model, exempt, monkeypatch):
    with FakeOpenAI() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1" if exempt else "")
        await ask(model)
    assert [request.target for request in proxy.requests] == ([] if exempt else [f"{fake.url}/chat/completions"])
    assert len(fake.requests) == exempt


async def test_a_password_in_the_url_is_sent_and_never_shown(fake, transport):
    fake.inject(failure(401))
    with pytest.raises(ModelError) as caught:
        await ask(OpenAIChat("m", base_url=fake.url.replace("//", "//ada:pw@")))
    assert fake.requests[0].headers["authorization"] == "Basic YWRhOnB3"
    assert "pw" not in str(caught.value)


@pytest.mark.parametrize("trusted", [True, False])
async def test_certificates_are_checked_against_the_environments_trust(transport, trusted, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FakeOpenAI(tls=tls) as fake:
        if trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            assert (await ask(OpenAIChat("m", base_url=fake.url))).text == "You said: hi"
        else:
            with pytest.raises(ModelError, match=r"(?i)certificate"):
                await ask(OpenAIChat("m", base_url=fake.url))
    assert len(fake.requests) == trusted


def test_a_callers_client_is_used_as_given_and_left_open(fake, api, stream):
    client = openai.AsyncOpenAI(base_url=fake.url, api_key=KEY, max_retries=0, default_headers={"x-mine": "1"})

    async def converse():
        fake.inject(failure(500, KEY))
        with pytest.raises(ModelError, match=r"HTTP 500: \[hidden]"):
            await ask(api("m", client=client), stream=stream)
        assert (await ask(api("m", client=client), stream=stream)).text == "You said: hi"
        assert not client.is_closed()
        await client.close()

    asyncio.run(converse())
    assert [(r.headers["x-mine"], r.headers["authorization"]) for r in fake.requests] == [("1", f"Bearer {KEY}")] * 2
    with pytest.raises(UsageError, match="on the client"):
        api("m", client=client, api_key="another")


async def test_an_azure_client_routes_by_the_models_name(fake):
    async with openai.AsyncAzureOpenAI(azure_endpoint=fake.url, api_key=KEY, api_version="1") as client:
        await ask(OpenAIChat("mine", client=client))
    assert fake.requests[0].target == "/v1/openai/deployments/mine/chat/completions?api-version=1"
