"""One agent for every tenant, with a real server and a worker in this process. The models are scripted."""

import asyncio
import json

import pytest

from skills_di import (
    ApprovalRequired,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillSet,
    lifetime,
    scope,
    tool_method,
    view_action,
)
from skills_di.errors import LimitExceeded, SkillsError, UnboundError
from skills_di.testing import ScriptedModel, call
from skillsets import SkillFolders, ToolSearch
from tests.integrations.clinic import API_KEY, api_key, patient
from tests.integrations.practice import DOCTOR, INSTRUCTIONS, TOOLS, VISITOR, Pharmacy, Reception, own_skill
from tests.support.fake_openai import script

pytestmark = pytest.mark.temporal
shift = Implicit[str]("shift")


def session_of(remote, tenant, *scopes):
    return remote.session(f"of-{tenant}", scopes=[patient.bind(tenant), *scopes])


async def test_tenants_at_once_each_have_their_own_model_prompt_and_tools(serve):
    def model(who: int = IgnoreDepends(patient)):
        return ScriptedModel(lambda request: json.dumps([who, request.system, [tool.name for tool in request.tools]]))

    def prompt(who: int = IgnoreDepends(patient)) -> str:
        return f"Greet {who}."

    remote, _ = await serve(model=model, prompt=prompt, skills=[Reception, Pharmacy, IgnoreDepends(own_skill)])
    answers = await asyncio.gather(*(session_of(remote, tenant).answer("Hi") for tenant in TOOLS))
    assert list(map(json.loads, answers)) == [[n, f"Greet {n}.\n\n{INSTRUCTIONS[n]}", TOOLS[n]] for n in TOOLS]


@pytest.mark.parametrize("where", ["model", "prompt", "skills"])
async def test_a_loaders_limit_reaches_its_caller_and_is_not_retried(serve, where):
    refusals, spent = [], {VISITOR}

    def loader(who: int = IgnoreDepends(patient)):
        if who in spent:
            refusals.append(who)
            raise LimitExceeded("The budget is spent.")
        return {"model": ScriptedModel("You said: Hi"), "prompt": "Be brief.", "skills": None}[where]

    remote, _ = await serve(**{where: [IgnoreDepends(loader)] if where == "skills" else loader})
    answer, error = await asyncio.gather(*(session_of(remote, n).answer("Hi") for n in TOOLS), return_exceptions=True)
    assert (answer, type(error), str(error)) == ("You said: Hi", LimitExceeded, "The budget is spent.")
    assert refusals == [VISITOR]
    spent.clear()
    assert await session_of(remote, VISITOR).answer("Hi") == "You said: Hi"


async def test_a_failing_loader_of_skills_leaves_no_secret_or_internals_in_the_history(serve, client, caplog):
    def broken(key: str = IgnoreDepends(api_key)):
        raise RuntimeError(f"db.internal refused {key}")

    remote, _ = await serve(skills=[IgnoreDepends(broken)], require=[patient], scopes=[api_key.bind(API_KEY)])
    session = session_of(remote, DOCTOR)
    with pytest.raises(SkillsError, match="a worker failed with RuntimeError"):
        await session.answer("Hi")
    history = await client.get_workflow_handle(session.workflow_id).fetch_history()
    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert b"a worker failed" in recorded
    assert b"db.internal" not in recorded
    assert "db.internal refused [hidden]" in caplog.text
    assert API_KEY not in caplog.text


async def test_what_is_required_comes_from_the_client_or_from_the_workers_agent(serve, fake):
    remote, _ = await serve(require=[patient, shift, api_key], scopes={api_key: lambda: API_KEY})
    lacking = session_of(remote, DOCTOR)
    for request in (lambda: lacking.answer("Hi"), lacking.resume, lacking.pending, lambda: lacking.approve("id")):
        with pytest.raises(UnboundError, match="requires `shift`"):
            await request()
    assert fake.requests == []
    assert await session_of(remote, DOCTOR, shift.bind("day")).answer("Hi") == "You said: Hi"
    with scope([shift.bind("night")]):
        assert await session_of(remote, VISITOR).answer("Hi") == "You said: Hi"


async def test_an_approved_call_does_not_run_if_it_is_resumed_where_when_is_false(serve):
    ran = []

    def by_day(now: str = IgnoreDepends(shift)) -> bool:
        return now == "day"

    @tool_method(approval=True, when=by_day)
    def operate(who: int = IgnoreDepends(patient)) -> str:
        ran.append(who)
        return "Done."

    async def approve_and_resume(tenant, resumed_by):
        session = session_of(remote, tenant, shift.bind("day"))
        with pytest.raises(ApprovalRequired) as paused:
            await session.answer(script([("operate", {})]))
        await session.approve(paused.value.pending[0].id)
        return json.loads(await session_of(remote, tenant, shift.bind(resumed_by)).resume())

    remote, _ = await serve(tools=[operate])
    results = await asyncio.gather(approve_and_resume(1, "day"), approve_and_resume(2, "night"))
    assert results == [["Done."], ["Error: There is no tool named `operate`. No tools are available."]]
    assert ran == [1]


@pytest.mark.parametrize("kept", [lambda loader: loader, lifetime("session")], ids=["for the turn", "for the session"])
async def test_each_step_tears_its_skills_down_before_it_closes_what_they_use(serve, kept):
    events = []

    @lifetime("session")
    async def connection():
        events.append("connect")
        yield
        events.append("disconnect")

    class Desk(SkillSet):
        async def setup(self):
            events.append("setup")

        async def teardown(self):
            events.append("teardown")

        @view_action
        def last_event(self) -> str:
            return events[-1]

    @kept
    def desk(_=IgnoreDepends(connection)):
        return Desk()

    remote, _ = await serve(skills=[IgnoreDepends(desk)], require=[patient])
    assert json.loads(await session_of(remote, DOCTOR).answer(script([("last_event", {})]))) == ["setup"]
    assert events == ["connect", "setup", "teardown", "disconnect"] * 4  # Open, chat, call and chat.


async def test_what_one_step_finds_and_loads_reaches_later_steps_of_that_session(serve, tmp_path):
    def reply(request):
        if request.messages[-1]["content"] == "Search":
            return [call("find_tools", query="parcel"), call("load_skill", name="returns")]
        return json.dumps([[tool.name for tool in request.tools][3:], "Thirty days." in request.system])

    (tmp_path / "SKILL.md").write_text("---\nname: returns\ndescription: Returns.\n---\nThirty days.")
    skills = [ToolSearch(tools=[view_action(name="track_parcel")(lambda: None)]), SkillFolders(tmp_path)]
    remote, _ = await serve(
        model=lambda: ScriptedModel(reply), skills=skills, require=[patient], limits=Limits(history_messages=1)
    )
    assert json.loads(await session_of(remote, DOCTOR).answer("Search")) == [["track_parcel"], False]
    assert json.loads(await session_of(remote, DOCTOR).answer("Hi")) == [["track_parcel"], True]
    assert json.loads(await session_of(remote, VISITOR).answer("Hi")) == [[], False]
