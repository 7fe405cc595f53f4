"""Against loopback stand-ins that follow the services' API docs. Nothing here contacts SearXNG or Brave."""

import asyncio
import gzip
import threading

import httpx2
import pytest

from skills_di import SkillsAgent, Toolbox
from skills_di.errors import DeclarationError, UnboundError
from skills_di.testing import ScriptedModel, assert_hidden, call
from skillsets import WebResult, WebSearch, brave, brave_key, search_client, search_engine, searxng
from skillsets._web_search.waits import seconds_to_wait
from tests.skillsets.asking import ask, refusal
from tests.skillsets.loopback import Reply, serving

KEY = "BSA-made-up-key-0123456789"
PAGE = {"title": "Tea & cake", "url": "https://example.org/tea", "snippet": "All about tea."}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def service():
    """Answers every request with its `.reply`."""
    with serving(lambda _: server.reply) as server:
        yield server


@pytest.fixture
async def plain_client():
    """Quicker to make than the default one, and set to follow redirects."""
    async with httpx2.AsyncClient(verify=False, follow_redirects=True) as client:
        yield {search_client: lambda: client}


@pytest.fixture(params=[brave, searxng])
def engine(request):
    return request.param


@pytest.fixture
def web(engine, service, plain_client):
    return Toolbox(skills=[WebSearch], scopes=[{search_engine: engine(service.url)}, plain_client, brave_key.bind(KEY)])


def found(engine, items):
    field = "description" if engine is brave else "content"
    items = [{field if k == "snippet" else k: v for k, v in i.items()} if isinstance(i, dict) else i for i in items]
    if engine is brave:
        return Reply({"type": "search", "web": {"type": "search", "results": items}})
    return Reply({"results": items, "unresponsive_engines": []})


async def test_searxng_is_asked_as_its_docs_say_and_needs_no_key(service):
    service.reply = found(searxng, [PAGE])
    service.reply.headers["Set-Cookie"] = "visitor=1"
    async with Toolbox(skills=[WebSearch], scopes={search_engine: searxng(f"{service.url}/searx/")}) as web:
        assert await ask(web, "web_search", query="thé & x=1#", page=2, recency="month") == [PAGE]
        await ask(web.scoped([brave_key.bind(KEY)]), "web_search", query="tea")
    first, second = service.requests
    assert first.path == "/searx/search"
    assert first.query == {"q": "thé & x=1#", "format": "json", "pageno": "2", "time_range": "month"}
    assert second.query == {"q": "tea", "format": "json", "pageno": "1"}
    assert KEY not in str(second.headers)
    assert "Cookie" not in second.headers


async def test_brave_is_asked_as_its_docs_say_and_the_key_stays_hidden_even_if_echoed(service):
    service.reply = found(brave, [{**PAGE, "title": "Tea &amp; cake", "snippet": f"Your key is {KEY}"}])
    model = ScriptedModel(call("web_search", query="tea", page=3, recency="day"), "ok")
    scopes = [{search_engine: brave(service.url)}, brave_key.bind(KEY)]
    async with SkillsAgent(model=model, skills=[WebSearch], scopes=scopes) as agent:
        await agent.answer("Tea?")
    (request,) = service.requests
    assert (request.path, request.headers["X-Subscription-Token"]) == ("/res/v1/web/search", KEY)
    fixed = {"count": "20", "result_filter": "web", "text_decorations": "false"}
    assert request.query == {"q": "tea", "offset": "2", "freshness": "pd", **fixed}
    assert '"title":"Tea & cake"' in model.requests[-1].messages[-1]["content"]
    assert_hidden(model, KEY, "brave_key", service.url)


async def test_with_no_key_and_no_other_engine_the_turn_does_not_start():
    model = ScriptedModel()
    with pytest.raises(UnboundError, match="brave_key"):
        await SkillsAgent(model=model, skills=[WebSearch]).answer("Tea?")
    assert not model.requests


async def test_each_tenant_searches_with_its_own_key(service, plain_client):
    service.reply = found(brave, [])
    web = Toolbox(skills=[WebSearch], scopes=[{search_engine: brave(service.url)}, plain_client])
    await asyncio.gather(*(ask(web.scoped([brave_key.bind(f"key-{n}\n")]), "web_search", query=n) for n in "abcd"))
    assert {r.query["q"]: r.headers["X-Subscription-Token"] for r in service.requests} == {
        n: f"key-{n}" for n in "abcd"
    }
    assert "key is blank" in await refusal(web.scoped([brave_key.bind("a\r\nb")]), "web_search", query="x")
    assert "50 words" in await refusal(web.scoped([brave_key.bind(KEY)]), "web_search", query="a " * 51)
    assert len(service.requests) == 4


async def test_an_empty_page_is_no_error(web, service, engine):
    service.reply = Reply({"type": "search", "query": {"original": "x"}}) if engine is brave else found(engine, [])
    assert await ask(web, "web_search", query="x") == []


async def test_searxng_with_failed_engines_is_not_taken_for_an_empty_page(service, plain_client):
    web = Toolbox(skills=[WebSearch], scopes=[{search_engine: searxng(service.url)}, plain_client])
    service.reply = Reply({"results": [], "unresponsive_engines": [["one", "timeout"]]})
    assert "did not answer" in await refusal(web, "web_search", query="x")
    service.reply = Reply(b"Forbidden", 403)
    assert "search.formats" in await refusal(web, "web_search", query="x")


async def test_searxngs_limiter_takes_the_headers_and_its_hourly_limit_is_explained(plain_client):
    def limiter(request):
        headers = request.headers
        welcome = (
            "text/html" in headers["Accept"]
            and "gzip" in headers["Accept-Encoding"]
            and headers["Accept-Language"]
            and not headers["User-Agent"].startswith(("Python", "python-requests", "curl"))
        )
        return found(searxng, [PAGE]) if welcome and len(server.requests) <= 4 else Reply(b"Too Many Requests", 429)

    with serving(limiter) as server:
        web = Toolbox(skills=[WebSearch], scopes=[{search_engine: searxng(server.url)}, plain_client])
        assert [await ask(web, "web_search", query="tea") for _ in range(4)] == [[PAGE]] * 4
        assert "`pass_ip`" in await refusal(web, "web_search", query="tea")


@pytest.mark.parametrize("ending", ["", "/", "/res/v1", "/res/v1/", "/res/v1/web/search"])
async def test_braves_url_may_hold_any_of_its_path(service, plain_client, ending):
    service.reply = found(brave, [])
    scopes = [{search_engine: brave(f"{service.url}/gate{ending}")}, plain_client, brave_key.bind(KEY)]
    await ask(Toolbox(skills=[WebSearch], scopes=scopes), "web_search", query="tea")
    assert (service.requests[0].path, service.requests[0].headers["Accept"]) == (
        "/gate/res/v1/web/search",
        "application/json",
    )


def test_a_date_to_retry_after_is_counted_by_the_services_clock():
    headers = {"Date": "Wed, 21 Oct 2015 07:28:00 GMT", "Retry-After": "Wed, 21 Oct 2015 07:30:00 GMT"}
    assert seconds_to_wait(httpx2.Headers(headers)) == 120


async def test_results_are_bounded_and_odd_ones_are_skipped(web, service, engine):
    odd = [None, {"title": "no address"}, {"url": "javascript:alert(1)"}, {"url": "https://example.org/" + "x" * 2000}]
    long = {"url": PAGE["url"], "title": None, "snippet": "word\n" * 10_000}
    service.reply = found(engine, [*odd, long, *[PAGE] * 100])
    first, *rest = await ask(web, "web_search", query="x")
    assert first == {"title": "", "url": PAGE["url"], "snippet": "word " * 99 + "word…"}
    assert rest == [PAGE] * 19


async def test_failures_are_explained_without_quoting_the_service(web, service):
    limits = {"X-RateLimit-Remaining": "0, 900", "X-RateLimit-Reset": "1, 1419704"}
    unlimited = limits | {"X-RateLimit-Limit": "50, 0", "X-RateLimit-Remaining": "0, 0"}
    zipped = {"Content-Encoding": "gzip"}
    for service.reply, message in [
        (Reply(b"<html>inner detail</html>", 500), "status 500"),
        (Reply({"error": {"detail": f"inner detail {KEY}"}}, 422), "status 422"),
        (Reply(b"", 429, {"Retry-After": "7"}), "Try again in 7 s"),
        (Reply(b"", 429, limits), "Try again in 1 s"),
        (Reply(b"", 429, limits | {"X-RateLimit-Remaining": "1, 0"}), "Try again in 1,419,704 s"),
        (Reply(b"", 429, unlimited), "Try again in 1 s"),
        (Reply(b"", 429, unlimited | {"X-RateLimit-Remaining": "49, 0"}), "Try again later"),
        (Reply(b"", 429, unlimited | {"X-RateLimit-Limit": "50, 2000"}), "Try again in 1,419,704 s"),
        (Reply(b"", 429, {"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}), "Try again later"),
        (Reply(b"", 503, {"Retry-After": "30"}), "status 503. Try again in 30 s"),
        (Reply(b"", 429, {"Retry-After": "inner detail"}), "Try again later"),
        (Reply(b"<html>inner detail</html>"), "cannot be read"),
        (Reply(b""), "cannot be read"),
        (Reply(b"\xff\xfe\xfd"), "cannot be read"),
        (Reply(b"[" * 100_000), "cannot be read"),
        (Reply([]), "cannot be read"),
        (Reply({"error": "inner detail"}), "cannot be read"),
        (Reply({"type": "search", "web": {"results": 1}, "results": 1}), "cannot be read"),
        (Reply(b"not gzip", headers=zipped), "cannot be read"),
        (Reply(b" " * 3_000_000), "too large"),
        (Reply(gzip.compress(b" " * 5_000_000, 1), headers=zipped), "too large"),
        (Reply(b"{", headers={"Content-Length": 100}), "dropped the connection"),
    ]:
        told = await refusal(web, "web_search", query="x")
        assert message in told
        assert not any(leak in told for leak in ("inner detail", "127.0.0.1", KEY))


async def test_a_redirect_is_not_followed_so_the_key_goes_nowhere_else(web, service):
    with serving(lambda _: Reply({})) as elsewhere:
        for status in (301, 302, 307, 308):
            service.reply = Reply(b"", status, {"Location": elsewhere.url})
            assert "redirect" in await refusal(web, "web_search", query="x")
    assert elsewhere.requests == []


async def test_a_silent_service_is_given_up(engine, plain_client):
    over = threading.Event()
    with serving(lambda _: over.wait() and Reply({})) as silent:
        scopes = [{search_engine: engine(silent.url, timeout=0.05)}, plain_client, brave_key.bind(KEY)]
        told = await refusal(Toolbox(skills=[WebSearch], scopes=scopes), "web_search", query="x")
        over.set()
    assert "did not answer in time" in told


async def test_bad_queries_are_never_sent(web, service):
    for arguments, message in [
        ({"query": " "}, "cannot be blank"),
        ({"query": "x" * 401}, "query: String should have at most 400 characters"),
        ({"query": "\ud800"}, "query: Input should be a valid string"),
        ({"query": "x", "page": 11}, "page: Input should be less than or equal to 10"),
    ]:
        assert message in await refusal(web, "web_search", **arguments)
    assert service.requests == []


async def test_any_async_function_can_be_the_engine():
    async def intranet(query, page, recency):
        return [WebResult(query, "https://example.org/", f"{page} {recency}")]

    web = Toolbox(skills=[WebSearch], scopes={search_engine: lambda: intranet})
    assert await ask(web, "web_search", query="x") == [
        {"title": "x", "url": "https://example.org/", "snippet": "1 None"}
    ]


@pytest.mark.parametrize(
    "url", ["localhost:8888", "", None, "file:///tmp/x", "http://127.0.0.1/?q=1", "http://127.0.0.1:port"]
)
def test_a_bad_url_is_refused_at_once(url):
    with pytest.raises(DeclarationError, match="http:// or https://"):
        searxng(url)
