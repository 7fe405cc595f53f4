import asyncio
import json
import subprocess
import sys

import pytest

from skills_di import (
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    SkillSet,
    Tool,
    Toolbox,
    lifetime,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError, UnboundError, UsageError
from skills_di.manifest import Manifest
from skills_di.prompts import Template
from skills_di.testing import ScriptedModel, call
from skillsets import Embedder, OpenAPI, ToolSearch
from skillsets._tool_search import skill as module
from tests.skillsets.asking import ask, org, refusal
from tests.support.services import ROOT


def tool(name, description="", **options):
    return view_action(name=name, description=description, **options)(lambda: f"{name} ran")


def numbered(count, stem="task"):
    return [tool(f"{stem}_{number:03}x", f"Do {stem} batch{number // 50}.") for number in range(count)]


def is_acme(name: str = IgnoreDepends(org)) -> bool:
    return name == "acme"


TRACK, INVOICE = tool("track_parcel", "Say where a parcel is."), tool("send_invoice", "Bill a customer.")
MARGINS = tool("parcel_margins", "The profit on each parcel.", when=is_acme)
ACME, BOLT = [org.bind("acme")], [org.bind("bolt")]


def find(query, **more):
    return call("find_tools", query=query, **more)


def offered(model):
    return [[each.name for each in request.tools] for request in model.requests]


async def listed(toolbox):
    return [definition["function"]["name"] for definition in await toolbox.offered()]


async def found(toolbox, query, **more):
    return [hit["name"] for hit in await ask(toolbox, "find_tools", query=query, **more)]


@pytest.fixture
def indexed(monkeypatch):
    """The size of each index that is built."""
    sizes, index = [], module.ToolIndex
    monkeypatch.setattr(module, "ToolIndex", lambda tools: sizes.append(len(tools)) or index(tools))
    return sizes


async def test_found_tools_are_appended_and_stay_in_that_session_only():
    model = ScriptedModel(find("invoice"), find("parcel"), "a", find("invoice"), "b", "c")
    agent = SkillsAgent(model=model, skills=[ToolSearch(tools=[TRACK, INVOICE])], tools=[tool("plain")])
    session = agent.session()
    for each in (session, session, agent.session()):
        await each.answer("Hi")
    first, both = ["find_tools", "plain"], ["find_tools", "plain", "send_invoice", "track_parcel"]
    assert offered(model) == [first, both[:3], both, both, both, first]
    result = json.loads(model.requests[1].messages[-1]["content"])
    assert result == [{"name": "send_invoice", "description": "Bill a customer."}]


async def test_two_searches_in_one_reply_both_count():
    model = ScriptedModel([find("parcel"), find("invoice")], "Done.")
    await SkillsAgent(model=model, skills=[ToolSearch(tools=[INVOICE, TRACK])]).answer("Hi")
    assert offered(model)[1] == ["find_tools", "track_parcel", "send_invoice"]


ELSEWHERE = """
import asyncio, sys
from skills_di import SkillsAgent
from skills_di.testing import ScriptedModel
from tests.skillsets.test_tool_search import INVOICE, TRACK, ToolSearch

async def main():
    model = ScriptedModel(lambda request: " ".join(tool.name for tool in request.tools))
    async with SkillsAgent(model=model, skills=[ToolSearch(tools=[TRACK, INVOICE])], store=sys.argv[1]) as agent:
        print(await agent.session("s").answer("Again"))

asyncio.run(main())
"""


@pytest.mark.slow
async def test_found_tools_are_offered_in_another_process(tmp_path):
    url, model = f"sqlite:///{tmp_path}/s.db", ScriptedModel(find("invoice"), "Done.")
    async with SkillsAgent(model=model, skills=[ToolSearch(tools=[TRACK, INVOICE])], store=url) as agent:
        await agent.session("s").answer("Hi")
    done = subprocess.run([sys.executable, "-c", ELSEWHERE, url], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout == "find_tools send_invoice\n", done.stderr


async def test_a_forbidden_tool_is_not_found_hinted_at_or_ranked_against():
    tools = [tool("a", "parcel"), tool("b", "refund")]
    forbidden = [tool(f"parcel_{number}", "parcel", when=is_acme) for number in range(5)]
    with_them, without = (Toolbox(skills=[ToolSearch(tools=each)]) for each in (tools + forbidden, tools))
    # Were they counted, "parcel" would be a common word, and `b` would come first.
    assert await found(with_them.scoped(BOLT), "parcel refund") == await found(without, "parcel refund") == ["a", "b"]
    assert (await found(with_them.scoped(ACME), "parcel refund"))[0] == "b"
    for name in ("parcel_1", "parcel_1s"):
        assert await refusal(with_them.scoped(BOLT), name) == await refusal(without, name)
    assert "are: parcel_1" in await refusal(with_them.scoped(ACME), "parcel_1s")


async def test_a_found_tool_goes_when_it_is_no_longer_allowed():
    allowed = [True]
    view = Toolbox(skills=[ToolSearch(tools=[tool("track", when=lambda: allowed[0])])]).scoped()
    await found(view, "track")
    assert await listed(view) == ["find_tools", "track"]
    allowed[0] = False
    assert await listed(view) == ["find_tools"]
    assert "There is no tool named" in await refusal(view, "track")


async def test_a_request_asks_no_condition_of_a_tool_that_is_not_found():
    asked = []
    tools = [tool(name, when=lambda name=name: asked.append(name) or True) for name in ("track", "bill")]
    view = Toolbox(skills=[ToolSearch(tools=tools)]).scoped()
    await found(view, "bill")
    asked.clear()
    assert (await listed(view), asked) == (["find_tools", "bill"], ["bill"])


async def test_searchable_tools_are_declared_and_callable_but_not_offered():
    toolbox = Toolbox(skills=[ToolSearch(tools=[TRACK, INVOICE])])
    assert list(toolbox.tools) == ["find_tools", "track_parcel", "send_invoice"]
    assert json.loads(Manifest.of(toolbox).to_json())["tools"].keys() == toolbox.tools.keys()
    assert await found(toolbox, "parcel") == ["track_parcel"]
    assert await listed(toolbox) == ["find_tools"]
    assert await ask(toolbox, "send_invoice") == "send_invoice ran"


async def test_an_unbound_dependency_of_a_searchable_tool_is_raised_before_the_first_request():
    def needs_org(name: str = IgnoreDepends(org)): ...

    with pytest.raises(UnboundError, match="needs_org"):
        await SkillsAgent(model=ScriptedModel(), skills=[ToolSearch(tools=[needs_org])]).answer("Hi")


async def test_read_only_mode_finds_no_write():
    write = tool_method(name="cancel_parcel")(lambda: None)
    view = Toolbox(skills=[ToolSearch(tools=[write, TRACK])], read_only=True).scoped()
    assert await found(view, "parcel") == ["track_parcel"]
    assert await listed(view) == ["find_tools", "track_parcel"]
    assert "only reading is allowed" in await refusal(view, "cancel_parcel")


class Remote(SkillSet):
    """Be brief with the depot."""

    def __init__(self, name="depot_stock"):
        self.name, self.tools = name, []

    async def setup(self):
        self.tools = [tool(self.name, "Count what is in stock.")]

    async def teardown(self):
        self.tools = []

    def extra_tools(self):
        return self.tools


async def test_a_skill_is_set_up_and_gives_its_instructions_once_found():
    remote, model = Remote(), ScriptedModel(find("stock"), "Done.")
    async with SkillsAgent(model=model, skills=[ToolSearch(skills=[remote])]) as agent:
        await agent.answer("Hi")
    assert offered(model) == [["find_tools"], ["find_tools", "depot_stock"]]
    assert ["Be brief" in request.system for request in model.requests] == [False, True]
    assert remote.tools == []


@pytest.mark.parametrize("keep", [lambda loader: loader, lifetime("identity")], ids=["turn", "identity"])
@pytest.mark.parametrize("search_is_scoped", [False, True])
async def test_tenants_search_their_own_skills_at_once(keep, search_is_scoped):
    made = []

    @keep
    def own(name: str = IgnoreDepends(org)):
        made.append(Remote(f"{name}_stock"))
        return made[-1]

    search = ToolSearch(skills=[IgnoreDepends(own)], tools=[TRACK])
    async with Toolbox(
        skills=[IgnoreDepends(keep(lambda _=IgnoreDepends(org): search)) if search_is_scoped else search]
    ) as toolbox:
        acme, bolt = toolbox.scoped(ACME), toolbox.scoped(BOLT)
        assert await asyncio.gather(found(acme, "stock"), found(bolt, "stock")) == [["acme_stock"], ["bolt_stock"]]
        assert await listed(bolt) == ["find_tools", "bolt_stock"]
        assert "There is no tool named" in await refusal(bolt, "acme_stock")
        assert await ask(acme, "acme_stock") == "acme_stock ran"
    assert [remote.tools for remote in made] == [[]] * len(made)


async def test_one_index_serves_each_distinct_set(indexed):
    def own(name: str = IgnoreDepends(org)):
        return [tool("track_parcel"), *([tool("send_invoice")] if name == "acme" else [])]

    toolbox = Toolbox(skills=[ToolSearch(tools=[IgnoreDepends(own)])])
    await asyncio.gather(*(found(toolbox.scoped([org.bind(name)]), "parcel") for name in ("acme", "b", "c", "acme")))
    assert sorted(indexed) == [1, 2]


async def test_the_indexes_are_bounded(indexed, monkeypatch):
    monkeypatch.setattr(module, "_MOST_INDEXES", 2)
    toolbox = Toolbox(skills=[ToolSearch(tools=[IgnoreDepends(lambda name=IgnoreDepends(org): numbered(len(name)))])])
    for name in ("a", "bb", "a", "ccc", "a", "bb"):
        await found(toolbox.scoped([org.bind(name)]), "task")
    assert indexed == [1, 2, 3, 2]


async def test_a_large_list_that_changes_is_read_again_and_never_shadows(caplog):
    tools = numbered(40)
    search = ToolSearch(tools=[IgnoreDepends(lambda: tools)])
    toolbox = Toolbox(skills=[search], tools=[view_action(name="task_007x")(lambda: "declared")])
    assert "task_007x" not in await found(toolbox, "task", limit=50)
    assert await ask(toolbox, "task_007x") == "declared"
    assert "`task_007x`, which is left out" in caplog.text
    tools[0] = TRACK
    assert await found(toolbox, "parcel") == ["track_parcel"]
    assert "There is no tool named" in await refusal(toolbox, "task_000x")


async def test_several_searches_are_told_apart_by_prefix():
    shared = ToolSearch(tools=[TRACK])
    view = Toolbox(skills=[shared.prefixed("eu"), shared.prefixed("us"), ToolSearch(tools=[TRACK, INVOICE])]).scoped()
    for finder in ("us_find_tools", "find_tools", "eu_find_tools"):
        assert len(await ask(view, finder, query="parcel")) == 1
    assert (await listed(view))[3:] == ["us_track_parcel", "track_parcel", "eu_track_parcel"]


def test_a_clash_of_names_adds_nothing():
    toolbox = Toolbox(tools=[TRACK])
    with pytest.raises(DeclarationError, match="two tools are named `track_parcel`"):
        toolbox.add(ToolSearch(tools=[INVOICE, TRACK]))
    assert list(toolbox.tools) == ["track_parcel"]


async def test_a_nested_agent_and_its_caller_find_tools_apart():
    search = ToolSearch(tools=[TRACK, INVOICE])
    inner, outer = ScriptedModel(find("invoice"), "a"), ScriptedModel(find("parcel"), call("ask", question="?"), "b")
    callee = SkillsAgent(model=inner, skills=[search]).as_tool(name="ask")
    await SkillsAgent(model=outer, skills=[search], tools=[callee]).answer("Hi")
    assert offered(inner) == [["find_tools"], ["find_tools", "send_invoice"]]
    assert offered(outer)[2] == ["find_tools", "ask", "track_parcel"]


async def test_no_request_has_more_than_128_tools_and_the_latest_found_stay():
    view = Toolbox(skills=[ToolSearch(tools=numbered(200))], tools=numbered(27, "plain")).scoped()
    for query in ("batch0", "batch1", "task_000x", "batch2"):
        latest = await found(view, query, limit=50 if "batch" in query else 1)
    names = await listed(view)
    assert len(names) == 128
    assert (names[28], names[-50:]) == ("task_000x", latest)
    assert "task_001x" not in names


async def test_found_tools_outlast_the_history_window():
    model = ScriptedModel(find("parcel"), "a", "b")
    session = SkillsAgent(model=model, skills=[ToolSearch(tools=[TRACK])], limits=Limits(history_messages=1)).session()
    await session.answer("Hi")
    await session.answer("Again")
    assert (len(model.requests[2].messages), offered(model)[2]) == (1, ["find_tools", "track_parcel"])


async def test_a_template_has_the_searchable_tools_that_are_allowed():
    prompt = Template("{% if parcel_margins is defined %}{{ parcel_margins() }}{% endif %}|")
    model = ScriptedModel(*[lambda request: request.system.partition("|")[0]] * 2)
    agent = SkillsAgent(model=model, prompt=prompt, skills=[ToolSearch(tools=[MARGINS])])
    assert [await agent.session(scopes=each).answer("Hi") for each in (ACME, BOLT)] == ["parcel_margins ran", ""]


def described(name, description="", **properties):
    return Tool.from_schema(
        {"name": name, "description": description, "parameters": {"type": "object", "properties": properties}}
    )


CATALOGUE = [
    described("listPullRequests", "Those of a repository."),
    described("list", "Show a list of lists."),
    described("list_all_lists_in_a_list", "List, list and list."),
    described("create_company", "Register one."),
    described("weather", "查询城市的天气"),
    described("update", body={"type": "object", "properties": {"dueDate": {"enum": ["tomorrow"]}}}),
]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("pull request", ["listPullRequests"]),
        ("repositories", ["listPullRequests"]),
        ("creating companies", ["create_company"]),
        ("list", ["list"]),
        ("北京的天气", ["weather"]),
        ("due date", ["update"]),
        ("tomorrow", ["update"]),
        ("zebra", []),
        (" ", []),
        ("(*[?", []),
        ("company " + "x" * 100_000, ["create_company"]),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_what_a_query_finds_first(query, first):
    assert await found(Toolbox(skills=[ToolSearch(tools=CATALOGUE)]), query, limit=1) == first


def topics(embedded):
    """A scripted embedder that knows two topics."""

    def embed(texts):
        embedded.extend(texts)
        return [[any(w in text for w in words) for words in (("parcel", "box"), ("Bill", "money"))] for text in texts]

    return Embedder("topics", embed)


async def test_an_embedder_finds_by_meaning_and_sees_each_allowed_tool_once():
    embedded = []
    toolbox = Toolbox(skills=[ToolSearch(tools=[TRACK, INVOICE, MARGINS], embedder=topics(embedded))])
    assert await found(toolbox.scoped(BOLT), "money", limit=1) == ["send_invoice"]
    assert "profit" not in str(embedded)
    assert await found(toolbox.scoped(ACME), "box profit", limit=2) == ["parcel_margins", "track_parcel"]
    assert len(embedded) == 3 + 2


async def test_each_tenant_may_have_its_own_embedder_or_none():
    own = Implicit[object]("test_search_embedder", default=None)
    toolbox = Toolbox(skills=[ToolSearch(tools=[TRACK, INVOICE], embedder=own)])
    assert await found(toolbox, "money") == []
    assert await found(toolbox.scoped([own.bind(topics([]))]), "money", limit=1) == ["send_invoice"]
    assert list(toolbox.tools["find_tools"].parameters["properties"]) == ["query", "limit"]


async def test_keywords_serve_while_the_embedder_is_down(caplog):
    def down(texts):
        raise ConnectionError("key-123")

    toolbox = Toolbox(skills=[ToolSearch(tools=[TRACK, INVOICE], embedder=Embedder("down", down))])
    assert await found(toolbox, "parcel") == ["track_parcel"]
    assert "'down' raised ConnectionError" in caplog.text and "key-123" not in caplog.text


async def test_an_embedder_that_gives_too_few_vectors_is_an_error():
    toolbox = Toolbox(skills=[ToolSearch(tools=[TRACK, INVOICE], embedder=Embedder("short", lambda texts: [[1]]))])
    error = (await toolbox.call("find_tools", {"query": "parcel"})).exception
    assert isinstance(error, UsageError) and "one vector" in str(error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tools": TRACK}, "tools= takes a list"),
        ({"skills": Remote}, "skills= takes a list"),
        ({"embedder": "x"}, "takes an Embedder"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(DeclarationError, match=message):
        ToolSearch(**arguments)


@pytest.mark.slow
async def test_mcp_lists_only_the_search_and_runs_any_tool():
    from mcp import Client

    from skills_di.integrations.mcp.server import build_server

    async with Client(build_server(Toolbox(skills=[ToolSearch(tools=[TRACK])]), "test")) as client:
        assert [each.name for each in (await client.list_tools()).tools] == ["find_tools"]
        assert "track_parcel" in (await client.call_tool("find_tools", {"query": "parcel"})).content[0].text
        assert (await client.call_tool("track_parcel", {})).content[0].text == "track_parcel ran"


async def test_an_apis_operations_are_found_by_their_summaries():
    summaries = {"list": "Show the open tickets.", "stats": "Count the visitors."}
    paths = {f"/{name}": {"get": {"operationId": name, "summary": text}} for name, text in summaries.items()}
    api = OpenAPI({"openapi": "3.1.0", "paths": paths}, base_url="http://127.0.0.1")
    async with Toolbox(skills=[ToolSearch(skills=[api.prefixed("crm")])]) as toolbox:
        view = toolbox.scoped()
        assert await found(view, "ticket") == ["crm_list"]
        assert await listed(view) == ["find_tools", "crm_list"]
