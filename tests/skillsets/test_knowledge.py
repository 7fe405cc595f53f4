"""Storage and tenants, with an embedder that counts letters; then search by meaning, with the real default model."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from skills_di import Implicit, SkillsAgent, Toolbox, scope
from skills_di.errors import CastError, DeclarationError, StoreError, UsageError
from skills_di.prompts import Template
from skills_di.testing import ScriptedModel, assert_hidden, call
from skillsets import Embedder, Knowledge, KnowledgeBase, embedder, knowledge_base
from tests.skillsets.asking import ask, org, refusal, user
from tests.skillsets.loopback import Reply, serving
from tests.skillsets.pdfs import pdf

# Qdrant's client takes seconds to import, so only the tests that use it do, and not their collection.
pytestmark = pytest.mark.slow

LETTERS = Embedder("test/letters", lambda texts: [[text.count(c) + 0.01 for c in "abc"] for text in texts])
BY_LETTERS = {embedder: lambda: LETTERS}


@pytest.fixture
def stand_in(monkeypatch):
    from tests.skillsets.qdrant_stand_in import QdrantStandIn

    monkeypatch.setenv("no_proxy", "*")
    return QdrantStandIn("made-up-key")


@pytest.fixture
def server(stand_in):
    with serving(stand_in) as server:
        server.indexed = stand_in.indexed
        yield server


def on_server(server, key="made-up-key"):
    with pytest.warns(UserWarning, match="insecure connection"):
        return KnowledgeBase(server.url, api_key=key)


@pytest.fixture(params=["memory", "folder", "url"])
def base(request, tmp_path):
    if request.param == "url":
        made = on_server(request.getfixturevalue("server"))
    else:
        made = KnowledgeBase(tmp_path / "base" if request.param == "folder" else None)
    with made:
        yield made


def add(base, documents, tenant=None):
    with scope(BY_LETTERS):
        base.add(documents, tenant=tenant)


def searcher(base, *identity):
    return Toolbox(skills=[Knowledge(base)], scopes=[BY_LETTERS, *identity])


async def visible(base, *identity):
    return sorted(hit["text"] for hit in await ask(searcher(base, *identity), "search", query="abc", limit=20))


async def test_the_nearest_passages_come_first(base):
    assert await visible(base) == []
    add(base, {"first": "aaa", "second": "bbb", "both": "ab"})
    found = await ask(searcher(base), "search", query="b", limit=2)
    assert [(hit["document"], hit["text"]) for hit in found] == [("second", "bbb"), ("both", "ab")]
    assert found[0]["score"] > found[1]["score"]


async def test_an_identity_reads_the_documents_of_its_parts_and_no_others(base):
    add(base, {"policy": "shared"})
    add(base, {"policy": "acme's"}, {org: "acme"})
    add(base, {"policy": "rival's"}, {org: "rival"})
    add(base, {"policy": "user's"}, {user: "1", org: "acme"})
    assert await visible(base) == ["shared"]
    assert await visible(base, user.bind(1)) == ["shared"]
    assert await visible(base, org.bind("acme"), user.bind(2)) == ["acme's", "shared"]
    assert await visible(base, org.bind("acme"), user.bind(1)) == ["acme's", "shared", "user's"]
    assert await visible(base, org.bind("rival"), user.bind(1)) == ["rival's", "shared"]


async def test_a_document_is_replaced_and_removed_whole_for_its_tenant_alone(base):
    assert not base.remove("guide", tenant=None)
    for tenant in (None, {org: "acme"}):
        add(base, {"guide": "old words. " * 200}, tenant)
    add(base, {"guide": "new"}, {org: "acme"})
    assert len(await visible(base)) == 3
    assert not base.remove("guide", tenant={org: "rival"})
    assert base.remove("guide", tenant=None)
    assert await visible(base, org.bind("acme")) == ["new"]


async def test_the_model_neither_sees_nor_sets_the_tenant():
    add(base := KnowledgeBase(), {"plan": "the rival's plan"}, {org: "rival"})
    add(base, {"plan": "our plan"}, {org: "hidden-org"})
    model = ScriptedModel([call("search", query="plan"), call("search", query="plan", call={"org": "rival"})], "ok")
    await SkillsAgent(model=model, skills=[Knowledge(base)], scopes=[BY_LETTERS, org.bind("hidden-org")]).answer("Go.")
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["query", "limit"]
    found, refused = (message["content"] for message in model.requests[1].messages[-2:])
    assert "our plan" in found
    assert refused.startswith("Error: Unknown argument: `call`")
    assert_hidden(model, "hidden-org", "the rival's plan")


async def test_a_secret_identity_is_matched_but_not_stored(tmp_path):
    token = Implicit[str]("test_token", identity=True, secret=True)
    with KnowledgeBase(tmp_path) as base:
        add(base, {"mine": "findable text"}, {token: "made-up-token"})
        assert await visible(base, token.bind("made-up-token")) == ["findable text"]
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*.sqlite"))
    assert b"findable text" in stored
    assert b"made-up-token" not in stored


async def test_the_identity_of_the_code_that_adds_plays_no_part():
    with scope([org.bind("acme"), user.bind(1)]):
        add(base := KnowledgeBase(), {"a": "rival's"}, {org: "rival"})
    assert await visible(base, org.bind("rival")) == ["rival's"]


@pytest.mark.parametrize(
    ("documents", "tenant", "error"),
    [
        ({}, {}, UsageError),
        ({}, "acme", UsageError),
        ({}, {"test_org": "acme"}, UsageError),
        ({}, {Implicit[str]("test_no_identity"): "acme"}, UsageError),
        ({}, {org: None}, CastError),
        ({"": "text"}, None, UsageError),
        ({"\ud800": "text"}, None, UsageError),
        ({"blank": " "}, None, UsageError),
        ({"bytes": b"text"}, None, UsageError),
        ({"huge": "x" * 5_000_001}, None, UsageError),
    ],
    ids=lambda value: ascii(value)[:30],
)
async def test_a_bad_tenant_or_document_adds_nothing(documents, tenant, error):
    base = KnowledgeBase()
    with pytest.raises(error):
        add(base, {"good": "text", **documents}, tenant)
    assert await visible(base) == []


async def test_another_embedder_or_a_broken_one_is_refused_and_loses_nothing(base):
    add(base, {"a": "kept \ud800"})
    for other, error in [
        (Embedder("other", LETTERS.embed), StoreError),
        (Embedder(LETTERS.name, lambda texts: [[1, 2]]), StoreError),
        (Embedder(LETTERS.name, lambda texts: []), UsageError),
    ]:
        with pytest.raises(error, match="embedder"):
            base.add({"a": "lost"}, tenant=None, embedder=other)
        result = await searcher(base).scoped({embedder: lambda other=other: other}).call("search", {"query": "a"})
        assert isinstance(result.exception, error)
    assert await visible(base) == ["kept \ufffd"]


async def test_files_are_added_for_their_tenants_and_one_that_is_refused_changes_nothing(base, tmp_path):
    (ours := tmp_path / "ours.PDF").write_bytes(pdf([(16, "Returns"), "Within 30 days."]))
    (theirs := tmp_path / "theirs.md").write_text("# Returns\nWithin 90 days.", "utf-8-sig")
    (locked := tmp_path / "locked.pdf").write_bytes(pdf(["Never."], password="secret"))
    add(base, {"policy": ours}, {org: "acme"})
    add(base, {"policy": theirs}, {org: "rival"})
    with pytest.raises(UsageError, match=r"locked\.pdf is encrypted"):
        add(base, {"other": theirs, "policy": locked}, {org: "acme"})
    found = await asyncio.gather(visible(base, org.bind("acme")), visible(base, org.bind("rival")))
    assert found == [["# Returns\n\nWithin 30 days."], ["# Returns\nWithin 90 days."]]


async def test_a_scope_replaces_the_base():
    add(theirs := KnowledgeBase(), {"theirs": "a"})
    toolbox = Toolbox(skills=[Knowledge], scopes=BY_LETTERS)
    assert await ask(toolbox, "search", query="a") == []
    assert len(await ask(toolbox.scoped({knowledge_base: lambda: theirs}), "search", query="a")) == 1
    assert "query" in await refusal(toolbox, "search", query="a" * 2001)


def test_many_threads_add_search_and_remove_at_once(base):
    skill = Knowledge(base)

    def work(number):
        with scope([BY_LETTERS, user.bind(number)]):
            for version in range(4):
                base.add({"mine": f"{number} {version}"}, tenant={user: number})
                assert [hit["text"] for hit in skill.search("a")] == [f"{number} {version}"]
                assert version % 3 or base.remove("mine", tenant={user: number})

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))


def test_threads_take_turns_in_the_embedded_client(monkeypatch):
    from qdrant_client import QdrantClient

    add(base := KnowledgeBase(), {"a": "a"})
    inside, crowds = [], []

    def watched(method):
        def run(*args, **kwargs):
            inside.append(None)
            time.sleep(0.002)  # Long enough for another thread to come in, if it may.
            crowds.append(len(inside))
            inside.pop()
            return method(*args, **kwargs)

        return run

    def work(number):
        with scope(BY_LETTERS):
            return Knowledge(base).search("a") if number % 2 else base.add({"b": "b"}, tenant=None)

    for name in ("query_points", "upsert"):
        monkeypatch.setattr(QdrantClient, name, watched(getattr(QdrantClient, name)))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(16)))
    assert crowds == [1] * 16


async def test_a_folder_keeps_its_documents_and_serves_one_base_at_a_time(tmp_path):
    with KnowledgeBase(tmp_path) as base:
        add(base, {"a": "kept"})
        with pytest.raises(StoreError, match="one KnowledgeBase at a time"):
            KnowledgeBase(tmp_path)
    with pytest.raises(UsageError, match="closed"):
        add(base, {"a": "late"})
    with KnowledgeBase(str(tmp_path)) as base:
        assert await visible(base) == ["kept"]


def store_fixture(folder, **changes):
    from qdrant_client import QdrantClient, models

    fixture = json.loads(Path(__file__).with_name("passages_v1.json").read_text())
    with closing(QdrantClient(path=str(folder))) as client:
        client.create_collection("knowledge", {k: models.VectorParams(**v) for k, v in fixture["vectors"].items()})
        points = [models.PointStruct(**point | {"payload": point["payload"] | changes}) for point in fixture["points"]]
        client.upsert("knowledge", points)


async def test_format_1_is_still_read_and_written(tmp_path):
    store_fixture(tmp_path)
    with KnowledgeBase(tmp_path) as base:
        assert await visible(base, org.bind("acme")) == ["aaa", "bbb"]
        add(base, {"own": "ccc"}, {org: "acme"})
        assert await visible(base, org.bind("acme")) == ["aaa", "ccc"]


async def test_a_newer_format_is_not_misread(tmp_path):
    store_fixture(tmp_path, format=2)
    with KnowledgeBase(tmp_path) as base:
        assert "in format 2" in str((await searcher(base).call("search", {"query": "a"})).exception)


async def test_a_server_gets_indexes_and_its_refusals_reach_only_the_application(server):
    with on_server(server) as base:
        add(base, {"a": "a", "b": "b"})
    assert server.indexed == ["owner", "document", "position"]
    with on_server(server, "wrong-key") as base:
        result = await searcher(base).call("search", {"query": "a"})
    assert result.content == "Error: the tool failed."
    assert "status 401" in str(result.exception)


async def test_a_writer_that_loses_the_race_to_make_the_collection_goes_on(stand_in):
    def beaten_to_it(request):
        if (request.method, request.path) == ("PUT", "/collections/knowledge"):
            stand_in(request)
        return stand_in(request)

    with serving(beaten_to_it) as server, on_server(server) as base:
        add(base, {"a": "kept"})
        assert await visible(base) == ["kept"]


@pytest.mark.parametrize(
    ("url", "host", "path"),
    [
        ("https://qdrant.invalid", "qdrant.invalid:443", None),
        ("https://qdrant.invalid:6333/", "qdrant.invalid:6333", None),
        ("http://qdrant.invalid/vectors/", "qdrant.invalid:6333", "/vectors/collections/knowledge/exists"),
        ("HTTP://qdrant.invalid:80\n", "qdrant.invalid", "/collections/knowledge/exists"),
        ("http://qdrant.invalid:6333/dashboard#/collections", "qdrant.invalid:6333", "/collections/knowledge/exists"),
    ],
)
def test_a_server_is_asked_at_the_port_and_path_of_its_url(monkeypatch, url, host, path):
    with serving(lambda _: Reply(b"", 502)) as proxy:
        for name, value in {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        with KnowledgeBase(url) as base, pytest.raises(StoreError, match="Qdrant server failed"):
            base.remove("a", tenant=None)
    (request,) = proxy.requests
    assert (request.headers["Host"], None if request.method == "CONNECT" else request.path) == (host, path)


async def test_a_key_may_end_in_a_newline_and_a_url_may_hold_a_proxys_login(server):
    server.url = server.url.replace("//", "//me:p%40ss@")
    with on_server(server, "made-up-key\n") as base:
        assert await visible(base) == []
    assert server.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply({"status": {"error": "slow down"}}, 429, {"Retry-After": "7"}), "Try again in 7 s"),
        (Reply({"status": {"error": "read-only"}}, 403), "may write"),
        (Reply(b"<html>Another site</html>"), "REST port"),
    ],
)
def test_a_servers_refusal_is_explained(monkeypatch, reply, message):
    monkeypatch.setenv("no_proxy", "*")
    with (
        serving(lambda _: reply) as server,
        KnowledgeBase(server.url) as base,
        pytest.raises(StoreError, match=message),
    ):
        add(base, {"a": "a"})


@pytest.mark.parametrize("url", ["localhost:6333", "https://", "http://127.0.0.1:port", "http://127.0.0.1:99999"])
def test_a_servers_url_that_cannot_work_is_refused(url):
    with pytest.raises(DeclarationError, match="Qdrant server's URL"):
        KnowledgeBase(url)


def test_locations_and_names_that_cannot_work_are_refused():
    for options in ({"location": "grpc://127.0.0.1"}, {"api_key": "x"}, {"collection": "../up"}, {"location": ""}):
        with pytest.raises(DeclarationError):
            KnowledgeBase(**options)
    with pytest.raises(DeclarationError, match="takes a KnowledgeBase"):
        Knowledge("folder")


HANDBOOK = {
    "returns": "If you are unhappy with a purchase, we give your money back within 30 days.",
    "shipping": "Parcels leave our warehouse on weekdays and arrive in three to five days.",
    "accounts": "To sign in again after forgetting your credentials, use the reset link that we email you.",
    "animals": "Dogs and cats are welcome in all of our shops.",
}


@pytest.mark.embeddings
async def test_the_default_embedder_finds_documents_that_share_no_keyword_with_the_query():
    skill = Knowledge()
    skill.base.add(HANDBOOK, tenant=None)
    toolbox = Toolbox(skills=[skill])
    expected = {
        "refund policy": "returns",
        "how long does delivery take": "shipping",
        "lost password": "accounts",
        "can I bring my pet": "animals",
    }
    found = await asyncio.gather(*(ask(toolbox, "search", query=query, limit=1) for query in expected))
    assert [hit["document"] for (hit,) in found] == list(expected.values())


@pytest.mark.embeddings
async def test_a_fact_deep_in_a_long_document_is_found():
    filler = "The committee met and approved the minutes of its previous meeting. " * 10
    (skill := Knowledge()).base.add({"log": "\n\n".join([filler] * 8 + [HANDBOOK["returns"]])}, tenant=None)
    assert "money back" in skill.search("refund policy", 1)[0]["text"]


@pytest.mark.embeddings
async def test_a_template_searches_as_the_sessions_tenant():
    skill = Knowledge()
    skill.base.add(HANDBOOK, tenant=None)
    skill.base.add({"deal": "Acme gets refunds for 90 days."}, tenant={org: "acme"})
    model = ScriptedModel("ok", "ok")
    agent = SkillsAgent(model=model, skills=[skill], prompt=Template('Go by this: {{ search("refund policy") }}'))
    for name in ("acme", "rival"):
        await agent.session(scopes=[org.bind(name)]).answer("Hello.")
    assert [("money back" in r.system, "90 days" in r.system) for r in model.requests] == [(True, True), (True, False)]
