"""What is particular to each framework: its schemas, errors, records and way of approving."""

import copy
import json
import subprocess
import sys
from itertools import repeat
from uuid import uuid4

import pytest

from skills_di import Decision, IgnoreDepends, SkillSet, Toolbox, lifetime, tool_method
from skills_di.errors import UnboundError
from skills_di.integrations.approvals import DECLINED, STALE
from skills_di.stores import MemoryStore
from skills_di.tools.hosting import denial
from tests.integrations import hosts
from tests.integrations.clinic import API_KEY, patient
from tests.integrations.hosts import Visitor
from tests.support.fake_openai import script

pytestmark = pytest.mark.slow
each_framework = pytest.mark.parametrize("host", [hosts.pydantic_ai, hosts.openai_agents, hosts.langchain])
BOOK = ("book", {"day": "Monday"})


@pytest.fixture
async def client(fake):
    async with hosts.openai_client(fake) as client:
        yield client


@each_framework
async def test_the_model_gets_the_toolboxs_schemas_and_instructions(host, toolbox, fake):
    async with host(toolbox, fake) as ask:
        await ask(1, ("chart", {}))
    body = fake.requests[0].body
    sent = [tool.get("function", tool) for tool in body["tools"]]
    assert {t["name"]: t["parameters"] for t in sent} == {name: t.parameters for name, t in toolbox.tools.items()}
    assert not any(tool.get("strict") for tool in sent)
    assert toolbox.instructions in json.dumps(body)


@each_framework
async def test_no_argument_name_is_reserved(host, fake):
    def echo(config: int, run_manager: int, runtime: int, callbacks: int, ctx: int, arguments: int, ticket: int):
        return [config, run_manager, runtime, callbacks, ctx, arguments, ticket]

    toolbox = Toolbox(tools=[echo])
    arguments = {name: n for n, name in enumerate(toolbox.tools["echo"].parameters["properties"])}
    async with host(toolbox, fake) as ask:
        assert await ask(1, ("echo", arguments)) == ["[0,1,2,3,4,5,6]"]


@each_framework
async def test_each_call_closes_its_view(host, fake):
    closed = []

    @lifetime("session")
    async def resource(who: int = IgnoreDepends(patient)):
        yield
        closed.append(who)

    def use(_=IgnoreDepends(resource)):
        return "used"

    async with host(Toolbox(tools=[use]), fake) as ask:
        assert await ask(3, ("use", {}), ("use", {})) == ["used", "used"]
        assert closed == [3, 3]


@each_framework
async def test_the_toolboxs_approver_is_asked(host, clinic, fake):
    toolbox = Toolbox(skills=[clinic], scopes=clinic.scopes, approver=lambda call: call.arguments["day"] == "Monday")
    async with host(toolbox, fake) as ask:
        booked, denied = await ask(1, BOOK, ("book", {"day": "Sunday"}))
    assert (booked, "denied" in denied, clinic.entered) == ("Booked.", True, [("book", 1)])


class PydanticAI:
    def __init__(self, toolbox, client):
        self.agent = hosts.pydantic_ai_agent(toolbox, client, pause=True)

    async def start(self, *calls):
        self.paused = await self.agent.run(script(calls), deps=Visitor(1))
        return len(self.paused.output.approvals)

    async def resume(self, approve, tenant=1):
        requests = self.paused.output
        results = requests.build_results(approvals={call.tool_call_id: approve for call in requests.approvals})
        history = self.paused.all_messages()
        self.last = await self.agent.run(message_history=history, deferred_tool_results=results, deps=Visitor(tenant))

    def records(self):
        return self.last.all_messages_json().decode() + repr(self.paused.output)


class OpenAIAgents:
    def __init__(self, toolbox, client):
        self.agent = hosts.openai_agent(toolbox, client, pause=True)

    async def start(self, *calls):
        from agents import Runner

        paused = await Runner.run(self.agent, script(calls), context=Visitor(1))
        self.saved = paused.to_state().to_string(context_serializer=lambda _: {})
        return len(paused.interruptions)

    async def resume(self, approve, tenant=1):
        from agents import Runner, RunState

        state = await RunState.from_string(self.agent, self.saved, context_override=Visitor(tenant))
        for item in state.get_interruptions():
            (state.approve if approve else state.reject)(item)
        self.last = await Runner.run(self.agent, state)

    def records(self):
        return self.saved + json.dumps(self.last.to_input_list())


class LangChain:
    def __init__(self, toolbox, client):
        self.agent = hosts.langchain_agent(toolbox, client, pause=True)
        self.config = {"configurable": {"thread_id": uuid4().hex}}
        self.events = []

    async def start(self, *calls):
        await self._run({"messages": [script(calls)]}, 1)
        self.paused = await self.agent.aget_state(self.config)
        return len(self.paused.interrupts)

    async def resume(self, approve, tenant=1):
        from langgraph.types import Command

        await self._run(Command(resume={i.id: approve and i.value["id"] for i in self.paused.interrupts}), tenant)

    async def _run(self, given, tenant):
        self.events += [event async for event in self.agent.astream_events(given, self.config, context=Visitor(tenant))]

    def records(self):
        return repr([self.events, list(self.agent.checkpointer.list(None))])


each_pause = pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents, LangChain])


@each_pause
async def test_a_paused_write_runs_once_when_approved(framework, toolbox, clinic, client):
    run = framework(toolbox, client)
    assert await run.start(("annotate", {"note": "first"}), BOOK, ("book", {"day": "Friday"})) == 2
    assert clinic.entered == [("annotate", 1)]
    await run.resume(True)
    await run.resume(True)
    assert clinic.entered == [("annotate", 1), ("book", 1), ("book", 1)]


@each_pause
@pytest.mark.parametrize(("approve", "tenant"), [(False, 1), (True, 2)])
async def test_a_paused_write_does_not_run_if_denied_or_resumed_by_another(
    framework, toolbox, clinic, client, approve, tenant
):
    run = framework(toolbox, client)
    assert await run.start(BOOK) == 1
    await run.resume(approve, tenant)
    assert clinic.entered == []


class FirstPayments:
    """Asks about the first payment only, so a repeat would pass as a fresh call."""

    def __init__(self):
        self.paid, self.log = [], MemoryStore()

    def toolbox(self, ask=True):
        pay = tool_method(name="pay", approval=lambda: ask and not self.paid)(lambda: self.paid.append(1))
        return Toolbox(tools=[pay], log=self.log)


@each_pause
async def test_a_denial_is_logged_and_no_later_answer_overturns_it(framework, client):
    payments = FirstPayments()
    run = framework(payments.toolbox(), client)
    await run.start(("pay", {}))
    await run.resume(False)
    assert [entry.error for entry in payments.log.logs()] == [f"ToolError: Error: {denial(DECLINED)}"]
    await run.resume(True)
    assert payments.paid == []


@each_pause
@pytest.mark.parametrize("approve", [False, True])
async def test_an_answer_that_reaches_another_worker_is_never_a_fresh_call(framework, client, approve):
    payments = FirstPayments()
    run = framework(payments.toolbox(), client)
    await run.start(("pay", {}))
    asked_by, run.agent = run.agent, framework(payments.toolbox(ask=False), client).agent
    if framework is LangChain:
        run.agent.checkpointer = asked_by.checkpointer
    for _ in range(3):
        await run.resume(approve)
    assert payments.paid == []
    if approve:
        assert run.last.output.approvals if framework is PydanticAI else STALE in run.records()


async def test_openai_agents_always_approve_that_is_submitted_twice_runs_the_call_once(client):
    from agents import Runner, RunState

    payments = FirstPayments()
    run = OpenAIAgents(payments.toolbox(), client)
    await run.start(("pay", {}))
    for _ in range(2):
        state = await RunState.from_string(run.agent, run.saved, context_override=Visitor(1))
        state.approve(state.get_interruptions()[0], always_approve=True)
        await Runner.run(run.agent, state)
    assert payments.paid == [1]


async def test_langchain_tools_that_may_pause_work_outside_a_graph():
    from skills_di.integrations.langchain import as_tools

    assert await as_tools(FirstPayments().toolbox(ask=False), pause=True)[0].ainvoke({}) == "null"


@each_pause
async def test_a_policy_can_pause_one_call_of_a_tool(framework, clinic, client):
    def policy(call):
        return Decision.ask("Rude.") if call.arguments["note"] == "rude" else Decision.allow()

    run = framework(Toolbox(skills=[clinic], scopes=clinic.scopes, policy=policy), client)
    assert await run.start(("annotate", {"note": "kind"}), ("annotate", {"note": "rude"})) == 1
    assert clinic.notes() == {1: "kind"}
    await run.resume(True)
    assert clinic.notes() == {1: "rude"}


@each_pause
async def test_hidden_values_are_in_none_of_the_frameworks_records(framework, toolbox, clinic, client):
    run = framework(toolbox, client)
    await run.start(("status", {}), ("annotate", {"note": "x", "fail": True}), BOOK)
    await run.resume(True)
    records = run.records()
    assert all(text in records for text in ("[hidden]", "the tool failed", "Booked."))
    assert not any(text in records for text in (API_KEY, clinic.path))


async def test_pydantic_ai_shows_what_loaders_filled_and_runs_just_that(toolbox, clinic, client):
    run = PydanticAI(toolbox, client)
    await run.start(BOOK)
    (shown,) = run.paused.output.metadata.values()
    await run.resume(True)
    assert clinic.notes() == {1: f"Monday, slot {shown['arguments']['slot']}"}


@pytest.mark.parametrize("framework", [PydanticAI, LangChain])
async def test_conversations_in_which_the_model_used_one_call_id_keep_their_own_approvals(
    framework, toolbox, clinic, client, monkeypatch
):
    monkeypatch.setattr("tests.support.fake_openai._serial", repeat(0))
    first = framework(toolbox, client)
    second = copy.copy(first)
    second.config = {"configurable": {"thread_id": "second"}}
    await first.start(BOOK)
    await second.start(BOOK)
    notes = []
    for run in (first, second):
        await run.resume(True)
        notes.append(clinic.notes()[1])
    slots = [int(note.split()[-1]) for note in notes]
    assert slots[1] == slots[0] + 1


async def test_pydantic_ai_asks_again_about_edited_arguments(toolbox, clinic, client):
    from pydantic_ai import ToolApproved

    run = PydanticAI(toolbox, client)
    await run.start(BOOK)
    await run.resume(ToolApproved(override_args={"day": "Friday"}))
    assert [shown["arguments"]["day"] for shown in run.last.output.metadata.values()] == ["Friday"]
    await run.resume(True)
    assert clinic.entered == []


async def test_pydantic_ai_lists_tools_that_a_skill_finds_in_setup(fake):
    class Late(SkillSet):
        found = ()

        async def setup(self):
            self.found = [tool_method(name="late")(lambda: "here")]

        def extra_tools(self):
            return self.found

    async with hosts.pydantic_ai(Toolbox(skills=[Late]), fake) as ask:
        assert await ask(1, ("late", {})) == ["here"]


async def test_openai_agents_always_approve_covers_later_calls(toolbox, clinic, client):
    from agents import Runner

    agent = hosts.openai_agent(toolbox, client, pause=True)
    paused = await Runner.run(agent, script([BOOK], [BOOK]), context=Visitor(1))
    state = paused.to_state()
    state.approve(paused.interruptions[0], always_approve=True)
    assert json.loads((await Runner.run(agent, state)).final_output) == ["Booked.", "Booked."]


async def test_langchain_shows_what_loaders_filled_and_runs_just_that(toolbox, clinic, client):
    run = LangChain(toolbox, client)
    await run.start(BOOK)
    await run.resume(True)
    assert clinic.notes() == {1: f"Monday, slot {run.paused.interrupts[0].value['arguments']['slot']}"}


def test_langchain_works_without_an_event_loop_and_marks_errors(clinic, fake):
    agent = hosts.langchain_agent(Toolbox(skills=[clinic], scopes=clinic.scopes), hosts.openai_client(fake))
    state = agent.invoke({"messages": [script([("chart", {}), ("chart", {"who": 2})])]}, context=Visitor(5))
    good, bad = state["messages"][2:4]
    assert (good.status, good.artifact, json.loads(good.content)["name"]) == ("success", None, "patient 5")
    assert (bad.status, bad.artifact) == ("error", None)
    assert "Unknown argument: `who`" in bad.content


async def test_a_hook_may_be_async_and_must_give_scopes(toolbox, clinic):
    from skills_di.integrations.langchain import as_tools

    async def eighth(runtime):
        return [patient.bind(8)]

    assert "patient 8" in await as_tools(toolbox, scopes=eighth)[0].ainvoke({})
    with pytest.raises(UnboundError, match="returned None"):
        await as_tools(toolbox, scopes=lambda runtime: None)[0].ainvoke({})
    assert clinic.entered == [("chart", 8)]


@pytest.mark.parametrize(
    ("module", "needs", "extra"),
    [
        ("mcp", "mcp", "mcp"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("openai_agents", "agents", "openai-agents"),
        ("langchain", "langchain_core", "langchain"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, needs, extra):
    code = f"import sys; sys.modules[{needs!r}] = None; import skills_di.integrations.{module}"
    last_line = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "MissingExtra" in last_line
    assert f'".[{extra}]"' in last_line


@each_framework
async def test_a_subclasss_own_call_is_used(host, fake):
    class Counting(Toolbox):
        async def call(self, name, arguments=None, **options):
            calls.append(name)
            return await super().call(name, arguments, **options)

    calls = []
    async with host(Counting(tools=[tool_method(name="one")(lambda: 1)]), fake) as ask:
        assert (await ask(1, ("one", {})), calls) == (["1"], ["one"])


@pytest.mark.parametrize("policy", [None, lambda call: True])
async def test_langchain_leaves_an_answer_to_the_applications_own_interrupt_alone(policy):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph
    from langgraph.types import Command, interrupt

    from skills_di.integrations.langchain import as_tools

    (look,) = as_tools(Toolbox(tools=[tool_method(name="look")(lambda: "seen")], policy=policy), pause=True)

    async def node(state):
        return {"said": [await look.ainvoke({}), interrupt("Which colour?")]}

    graph = StateGraph(dict).add_node(node).set_entry_point("node").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    await graph.ainvoke({"said": []}, config)
    assert await graph.ainvoke(Command(resume="red"), config) == {"said": ["seen", "red"]}


async def test_pydantic_ai_runs_a_call_that_another_worker_asked_about_again_and_was_told_to(client):
    payments = FirstPayments()
    run = PydanticAI(payments.toolbox(), client)
    await run.start(("pay", {}))
    run.agent = PydanticAI(payments.toolbox(), client).agent
    await run.resume(True)
    run.paused = run.last
    await run.resume(True)
    assert payments.paid == [1]
