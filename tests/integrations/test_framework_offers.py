"""Each run of another framework is shown only what its scope is offered. The model is the scripted server."""

import asyncio
import json
from functools import partial

import pytest

from skills_di import IgnoreDepends, Implicit, Toolbox, tool_method, view_action
from skills_di.errors import DeclarationError, UnboundError
from tests.integrations import hosts
from tests.integrations.clinic import patient
from tests.integrations.hosts import Visitor
from tests.integrations.practice import DOCTOR, INSTRUCTIONS, TOOLS, VISITOR, Pharmacy, Reception, practice
from tests.support.fake_openai import script

pytestmark = pytest.mark.slow


async def run_pydantic_ai(agent, tenant, text):
    return (await agent.run(text, deps=Visitor(tenant))).output


async def run_openai(agent, tenant, text):
    from agents import RunConfig, Runner

    return (
        await Runner.run(agent, text, context=Visitor(tenant), run_config=RunConfig(tracing_disabled=True))
    ).final_output


async def run_langchain(agent, tenant, text):
    return (await agent.ainvoke({"messages": [text]}, context=Visitor(tenant)))["messages"][-1].content


async def run_langchain_sync(agent, tenant, text):
    state = await asyncio.to_thread(agent.invoke, {"messages": [text]}, context=Visitor(tenant))
    return state["messages"][-1].content


with_middleware = partial(hosts.langchain_agent, middleware=True)
VARYING = {
    "pydantic_ai": (hosts.pydantic_ai_agent, run_pydantic_ai),
    "openai_agents": (hosts.openai_toolbox_agent, run_openai),
    "langchain": (with_middleware, run_langchain),
    "langchain_sync": (with_middleware, run_langchain_sync),
}
every_framework = pytest.mark.parametrize(("build", "run"), VARYING.values(), ids=VARYING)


@pytest.fixture
async def client(fake):
    async with hosts.openai_client(fake) as client:
        yield client


def names(request):
    return [tool.get("function", tool)["name"] for tool in request.body.get("tools", ())]


def instructions(request):
    return request.body.get("instructions") or request.body["messages"][0]["content"]


def requests_with(fake, word):
    return [request for request in fake.requests if word in json.dumps(request.body)]


@every_framework
async def test_runs_at_once_each_have_their_own_tools_and_instructions(build, run, fake, client):
    agent = build(practice(), client)
    await asyncio.gather(*(run(agent, tenant, script([("mine", {})], f"bye-{tenant}")) for tenant in TOOLS))
    for tenant, result in {DOCTOR: "[1]", VISITOR: "Monday"}.items():
        first, second = requests_with(fake, f"bye-{tenant}")
        assert names(first) == names(second) == TOOLS[tenant]
        assert instructions(first) == instructions(second) == INSTRUCTIONS[tenant]
        assert result in json.dumps(second.body)


@pytest.mark.parametrize(
    ("build", "run"), [*VARYING.values(), (hosts.openai_agent, run_openai)], ids=[*VARYING, "list"]
)
class TestWithDeclaredTools:
    async def test_the_list_follows_when_from_one_request_to_the_next(self, build, run, fake, client):
        opened = []

        @tool_method
        def unlock() -> None:
            opened.append(True)

        @view_action(when=lambda: bool(opened))
        def enter() -> str:
            return "inside"

        answer = await run(
            build(Toolbox(tools=[unlock, enter]), client), DOCTOR, script([("unlock", {})], [("enter", {})])
        )
        assert json.loads(answer)[-1] == "inside"
        assert list(map(names, fake.requests)) == [["unlock"], ["unlock", "enter"], ["unlock", "enter"]]

    async def test_the_model_is_not_asked_without_what_the_toolbox_requires(self, build, run, fake, client):
        agent = build(Toolbox(skills=[Reception], require=[Implicit[str]("branch")]), client)
        with pytest.raises(UnboundError, match="requires `branch`"):
            await run(agent, DOCTOR, "Hello")
        assert fake.requests == []

    async def test_a_list_that_is_the_same_for_all_is_given_without_asking_who_runs(self, build, run, fake, client):
        # Binding this tenant would raise, as it is no number.
        assert await run(build(Toolbox(skills=[Reception]), client), "nobody", "Hello") == "You said: Hello"
        assert list(map(names, fake.requests)) == [["hours"]]


@pytest.mark.parametrize(
    ("build", "run"), [VARYING["pydantic_ai"], (hosts.openai_agent, run_openai), VARYING["langchain"]]
)
async def test_a_condition_that_many_tools_share_is_not_asked_for_each(build, run, fake, client):
    asked = []

    def is_first(who: int = IgnoreDepends(patient)) -> bool:
        asked.append(who)
        return who == 1

    agent = build(Toolbox(tools=[view_action(name=f"t{n}", when=is_first)(lambda: 0) for n in range(5)]), client)
    await asyncio.gather(run(agent, 1, "from-1"), run(agent, 2, "from-2"))
    assert asked.count(1) == asked.count(2) <= 2  # The Agents SDK asks again after the model's reply.
    assert [len(names(request)) for n in (1, 2) for request in requests_with(fake, f"from-{n}")] == [5, 0]


@pytest.mark.parametrize(
    ("build", "instead"), [(hosts.openai_agent, "ToolboxAgent"), (hosts.langchain_agent, "as_middleware")]
)
async def test_a_fixed_list_refuses_a_loader_of_tools(build, instead, client):
    with pytest.raises(DeclarationError, match=f"the loader `own_skill`.*{instead}"):
        build(practice(), client)


async def test_langchains_fixed_list_warns_of_when_and_refuses_the_call(client, caplog):
    agent = hosts.langchain_agent(Toolbox(skills=[Pharmacy]), client)
    assert "as_tools() shows `stock` to every run" in caplog.text
    ran, refused = await asyncio.gather(*(run_langchain(agent, tenant, script([("stock", {})])) for tenant in TOOLS))
    assert json.loads(ran) == ["7"]
    assert "There is no tool named `stock`" in refused


def mine() -> str:
    """The agent's own."""
    return "the agent's"


async def test_a_toolbox_agent_keeps_its_own_tools_and_instructions(fake, client, caplog):
    from agents import function_tool

    agent = hosts.openai_toolbox_agent(practice(), client).clone(tools=[function_tool(mine)], instructions="Be brief.")
    assert json.loads(await run_openai(agent, VISITOR, script([("mine", {})]))) == ["the agent's"]
    assert names(fake.requests[0]) == ["mine", "hours"]
    assert instructions(fake.requests[0]) == f"Be brief.\n\n{INSTRUCTIONS[VISITOR]}"


@pytest.mark.parametrize("system", ["Be brief.", [{"type": "text", "text": "Be brief."}]])
async def test_middleware_keeps_the_agents_own_tools_and_prompt_and_works_beside_another(system, fake):
    from langchain.agents import create_agent
    from langchain_core.messages import SystemMessage
    from langchain_openai import ChatOpenAI

    from skills_di.integrations.langchain import as_middleware

    other = Toolbox(tools=[view_action(name="weather")(lambda: "sunny")])
    middleware = [
        as_middleware(practice(), scopes=lambda runtime: [patient.bind(runtime.context.id)]),
        as_middleware(other),
    ]
    model = ChatOpenAI(model="scripted", base_url=fake.url, api_key="unused")
    agent = create_agent(model, [mine], system_prompt=SystemMessage(system), middleware=middleware)
    answer = await run_langchain(agent, VISITOR, script([("mine", {}), ("hours", {}), ("weather", {})]))
    assert json.loads(answer) == ["the agent's", "9 to 5", "sunny"]
    assert names(fake.requests[0]) == ["mine", "hours", "weather"]
    sent = instructions(fake.requests[0])
    text = sent if isinstance(system, str) else "\n\n".join(part["text"] for part in sent)
    assert text == f"Be brief.\n\n{INSTRUCTIONS[VISITOR]}"


async def test_a_denial_holds_though_the_loader_now_gives_a_tool_that_needs_no_approval(client):
    from langgraph.types import Command

    ran, needed = [], True

    def own_tool():
        return tool_method(name="send", approval=needed)(lambda: ran.append(True))

    agent = with_middleware(Toolbox(tools=[IgnoreDepends(own_tool)]), client, pause=True)
    config, context = {"configurable": {"thread_id": "1"}}, Visitor(DOCTOR)
    (question,) = (await agent.ainvoke({"messages": [script([("send", {})])]}, config, context=context))[
        "__interrupt__"
    ]
    needed = False
    state = await agent.ainvoke(Command(resume={question.id: "no"}), config, context=context)
    assert "was denied, and did not run" in state["messages"][-1].content
    assert ran == []
