"""A real server and two worker processes. The model is the scripted OpenAI server."""

import asyncio
import json

import pytest

from skills_di import ApprovalRequired, SkillsAgent
from skills_di.errors import ModelError, ScopeMismatch, UsageError
from tests.integrations.temporal.clinic import API_KEY, DSN, patient, token_of, ward
from tests.integrations.temporal.fleet import Fleet, until
from tests.integrations.temporal.histories import histories, raw
from tests.support.fake_openai import HANG, failure, script
from tests.support.postgres import postgres_url  # noqa: F401

pytestmark = [pytest.mark.temporal, pytest.mark.timeout(400)]


@pytest.fixture
async def fleet(client, tmp_path, fake):
    with Fleet(client, tmp_path, fake.url) as fleet:
        await fleet.start("one", "two")
        yield fleet


async def stored_messages(fleet, session_id, who=1):
    async with SkillsAgent(store=fleet.store) as agent:
        return await agent.session(session_id, scopes=[patient.bind(who)]).read("messages")


@pytest.mark.postgres
async def test_a_hundred_tenants_at_once_each_see_only_their_own(client, tmp_path, fake, postgres_url):  # noqa: F811
    async def visit(who):
        session = fleet.session(f"visit-{who}", who, ward.bind(f"ward-{who}"))
        return json.loads(
            await session.answer(script([("whoami", {}), ("move", {"to": f"bed-{who}"}), ("whoami", {})]))
        )

    with Fleet(client, tmp_path, fake.url, store=postgres_url) as fleet:
        await fleet.start("one", "two")
        answers = await asyncio.gather(*map(visit, range(100)))
        requests = len(fake.requests)
        with pytest.raises(ScopeMismatch):
            await fleet.session("visit-7", 8).answer(script([("whoami", {})]))

    assert answers == [[f"patient {n} in ward-{n}", "moved", f"patient {n} in bed-{n}"] for n in range(100)]
    assert {run["worker"] for run in fleet.runs("whoami")} == {"one", "two"}
    assert len(fleet.runs("whoami")) == len(fake.requests) == requests == 200


async def test_the_calls_of_one_reply_run_at_once_on_both_workers(fleet):
    turn = asyncio.create_task(fleet.session("wide").answer(script([("slow_read", {})] * 30)))
    await until(lambda: len(fleet.runs("slow_read")) == 30)
    fleet.open_gate()

    assert json.loads(await turn) == ["read"] * 30
    assert {run["worker"] for run in fleet.runs("slow_read")} == {"one", "two"}


async def test_the_other_worker_finishes_the_turns_of_a_killed_one_and_repeats_no_write(client, tmp_path, fake):
    with Fleet(client, tmp_path, fake.url, lease_seconds=8) as fleet:
        await fleet.start("one")
        tools = ("charge", "slow_read", "upsert")
        turns = [asyncio.create_task(fleet.session(t).answer(script([(t, {})], [("whoami", {})]))) for t in tools]
        await until(lambda: all(map(fleet.runs, tools)))
        fake.inject(HANG)
        asking = asyncio.create_task(fleet.session("asking").answer("Hello"))
        await until(lambda: len(fake.requests) == 4)
        await fleet.start("two")
        fleet.kill("one")
        fleet.open_gate()
        charged, read, upserted = map(json.loads, await asyncio.gather(*turns))
        assert await asking == "You said: Hello"

    assert "outcome unknown" in charged[0]
    assert [run["worker"] for run in fleet.runs("charge")] == ["one"]
    assert (read[0], upserted[0]) == ("read", "upserted")
    assert [run["worker"] for run in fleet.runs("slow_read")] == ["one", "two"]
    first, second = fleet.runs("upsert")
    assert first["key"] == second["key"]
    assert [run["worker"] for run in fleet.runs("whoami")] == ["two"] * 3
    assert [message["role"] for message in await stored_messages(fleet, "asking")] == ["user", "assistant"]


async def test_an_approval_survives_restarting_every_worker_and_is_used_once(fleet, client):
    session = fleet.session("booking", 1, ward.bind("east"))
    with pytest.raises(ApprovalRequired) as pause:
        await session.answer(script([("book", {"day": "2027-03-01"})]))
    (call,) = pause.value.pending
    assert call.arguments == {"day": "2027-03-01", "where": "east"}
    assert (await client.get_workflow_handle(session.workflow_id).describe()).status.name == "COMPLETED"

    fleet.kill("one", "two")
    await fleet.start("three", "four")
    sessions = [fleet.session("booking") for _ in range(3)]
    assert await sessions[0].pending() == [call]
    assert fleet.runs("book") == []
    decisions = await asyncio.gather(*(each.approve(call.id) for each in sessions), return_exceptions=True)
    answers = await asyncio.gather(*(each.resume() for each in sessions))

    assert sorted(type(decision).__name__ for decision in decisions) == ["NoneType", *[UsageError.__name__] * 2]
    assert answers == ['["booked 01 March in east"]'] * 3
    assert len(fleet.runs("book")) == 1


async def test_no_secret_or_hidden_value_is_in_the_history(fleet, client, fake):
    session, secret = fleet.session("private", 7), token_of(7)
    answer = await session.answer(script([("leak", {"fail": False}), ("leak", {"fail": True})]))
    fake.inject(failure(401, f"incorrect key {API_KEY}"))
    with pytest.raises(ModelError, match="incorrect key"):
        await session.answer("Hello")

    recorded = raw(await histories(client, session.workflow_id, at_least=2))
    assert json.loads(answer) == ["sent with [hidden]", "Error: the tool failed."]
    assert b"sent with [hidden]" in recorded
    assert b"incorrect key" in recorded
    for hidden in (secret, API_KEY, DSN, fleet.store):
        assert hidden.encode() not in recorded


async def test_a_conversation_goes_on_past_temporals_payload_limit(fleet, client, fake):
    session = fleet.session("long")
    await session.answer(script([("scan", {"fill": letter}) for letter in "abcdefghijklmnopqrstuvwxyz"], "Scanned."))

    assert await session.answer("And then?") == "You said: And then?"
    assert len(json.dumps(fake.requests[-1].body["messages"])) > 2 * 1024 * 1024
    assert len(raw(await histories(client, session.workflow_id, at_least=2))) < 100_000
