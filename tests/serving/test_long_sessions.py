"""Checkpoints, the window and rewinding. Every model is scripted."""

import json
import random
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest

from skills_di import (
    ApprovalRequired,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    data_tables,
    session_files,
    tool_method,
    view_action,
)
from skills_di.agent.hosting import runtime_of
from skills_di.agent.state import checkpoints
from skills_di.errors import ModelError, UsageError
from skills_di.messages import ModelCall, ModelReply, Usage
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import assert_valid
from tests.serving.office import collect, contents, echo, outline, picture, results

measure = Implicit[int]("measure", default=0)


@tool_method
async def note(n: int, tables=IgnoreDepends(data_tables)) -> str:
    measure.set(n)
    tables.publish("notes", [{"n": n}])
    return "noted" * (n % 7)


@view_action
async def look(tables=IgnoreDepends(data_tables), files=IgnoreDepends(session_files)) -> list:
    return [measure.get(), {name: tables[name] for name in tables}, [file.data[-3:] for file in files]]


@tool_method(approval=True)
async def pay() -> str:
    return "paid"


class Recording:
    """A scripted model that follows the plan in the user's message, and keeps what it was sent."""

    name = "scripted"

    def __init__(self):
        self.sent = []

    async def reply(self, request, on_text=None):
        assert_valid([{k: v for k, v in message.items() if k != "files"} for message in request.messages])
        self.sent.append((request.messages, dict(request.config), sorted(request.files)))
        last = request.messages[-1]
        if last["role"] == "tool":
            return ModelReply(text="done", usage=Usage(1, 10, 2, 4))
        number, *names = last["content"].split("\n")[0].split()
        if "fail" in names:
            raise ModelError("down", 503)
        arguments = {"note": {"n": int(number)}}
        return ModelReply(
            text="hm", calls=[ModelCall(f"c{number}_{n}", t, arguments.get(t, {})) for n, t in enumerate(names)]
        )


async def do_at_random(session, chance, number):
    action = chance.choices(["ask", "rewind", "attach", "configure", "approve"], [12, 2, 1, 1, 2])[0]
    with suppress(ApprovalRequired, ModelError, UsageError):
        if action == "ask":
            tools = chance.choices(["note", "look", "pay", "unknown", "fail"], [4, 4, 1, 1, 0.5], k=chance.randrange(4))
            files = [picture(b"%03d" % number)] * (chance.random() < 0.15)
            await session.answer([" ".join([str(number), *tools]), *files])
        elif action == "rewind":
            await session.rewind(chance.choice([1, 1, 2, 9]))
        elif action == "attach":
            await session.attach("orders", [{"n": number}])
        elif action == "configure":
            await session.configure(max_tokens=number + 1)
        else:
            for waiting in await session.pending():
                await session.approve(waiting.id)
            await session.resume()


@pytest.mark.parametrize(
    "limits",
    [Limits(), Limits(history_messages=3), Limits(history_messages=12), Limits(history_chars=900)],
    ids=range(4),
)
async def test_a_session_read_from_checkpoints_is_the_one_that_was_never_stored(worker, store, limits):
    options = {"tools": [note, look, pay], "limits": limits}
    for seed in range(3 if isinstance(store, MemoryStore) else 1):
        models, name = (Recording(), Recording()), f"s{seed}"
        in_memory = SkillsAgent(model=models[0], **options).session()
        agents = [worker(model=models[1], **options) for _ in range(2)]
        held = agents[0].session(name)
        for number in range(60):
            stored = held if number % 7 == 0 else agents[1].session(name)
            for session in (in_memory, stored):
                await do_at_random(session, random.Random(f"{seed} {number}"), number)
            assert models[0].sent == models[1].sent, (seed, number)
            models[0].sent.clear(), models[1].sent.clear()
            del session, stored
        assert agents[1].session(name).messages == await held.read("messages") == in_memory.messages
        assert agents[1].session(name).usage == in_memory.usage
        for subject in ("notes", "config", "tools"):
            assert await agents[1].session(name).read(subject) == await in_memory.read(subject)


def past(turns):
    return [{"role": role, "content": f"{role} {n}"} for n in range(turns) for role in ("user", "assistant")]


def count_rows_read(agent):
    """A list that gets the subject of each row which the agent reads from its store."""
    waiting, read = runtime_of(agent).backend, []
    counted_methods = [(waiting, "read"), (waiting, "acquire"), (waiting, "search"), (waiting.blocking, "search")]
    for backend, name in dict.fromkeys(counted_methods):

        async def counted(*arguments, method=getattr(backend, name), name=name, **options):
            found = await method(*arguments, **options)
            if name == "search":
                read.extend(row.subject for _, row in found)
            elif tail := found[1] if name == "acquire" else found:
                read.extend(row.subject for row in (*tail.rows, *(row for _, row in tail.messages)))
            return found

        setattr(backend, name, counted)
    return read


@pytest.mark.parametrize(
    "store", ["memory", "sqlite", pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)
async def test_a_turn_reads_its_window_and_only_the_tables_that_it_uses(worker):
    first = worker("ok").session("c", history=past(500))
    await first.answer("Hi.")
    await first.attach("large", [{"n": n} for n in range(1000)])
    await first.attach("small", [{"n": 1}])

    @view_action
    def small(tables=IgnoreDepends(data_tables)) -> list:
        return [tables.count("large"), tables["small"]]

    agent = worker("ok", call("small"), echo, tools=[small], limits=Limits(history_messages=20))
    read = count_rows_read(agent)
    await agent.session("c").answer("Hello.")
    assert len(read) < 50 and "table" not in read
    assert await agent.session("c").answer("Look.") == '[1000,[{"n":1}]]'
    assert read.count("table") == 1
    assert len(await agent.session("c").read("large")) == 1000 and len(agent.session("c").messages) == 1008


@pytest.mark.parametrize("change", [{"version": 2}, {"messages": 3}, {"messages": 999}, {"usage": None}])
async def test_a_checkpoint_that_is_of_no_use_is_passed_over(monkeypatch, change):
    store, real = MemoryStore(), checkpoints.checkpoint_of
    monkeypatch.setattr(
        "skills_di.agent.state.stored.checkpoint_of", lambda j: real(j)._replace(state=real(j).state | change)
    )
    await SkillsAgent(model=ScriptedModel("ok"), store=store).session("c", history=past(20)).answer("Hi.")
    session = SkillsAgent(model=(model := ScriptedModel("ok")), store=store).session("c")
    await session.answer("Again.")
    assert contents(model.requests[0].messages) == [*contents(past(20)), "Hi.", "ok", "Again."]
    assert session.usage.requests == 2


async def test_the_kept_checkpoint_is_still_read():
    kept = json.loads((Path(__file__).parent / "checkpoint_v1.json").read_text())
    journal = checkpoints.Journal({})
    checkpoints.restore(checkpoints.Checkpoint(**kept), journal, lambda name, count: [{}] * count)
    assert json.loads(json.dumps(checkpoints.checkpoint_of(journal)._asdict())) == kept
    assert (journal.route, journal.summary.text, list(journal.reviews)) == (
        ("transfer_to_billing",),
        "Earlier.",
        ["r1"],
    )


@pytest.mark.parametrize("limits", [Limits(history_messages=20), Limits(history_chars=200)], ids=["messages", "chars"])
async def test_the_window_moves_in_steps_in_any_process(worker, limits):
    model = ScriptedModel(*["an answer."] * 40)
    for n in range(40):
        await worker(model=model, limits=limits).session("c").answer(f"number {n:3}")
    sent = [request.messages for request in model.requests]
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(sent)) == 6
    assert {len(messages) for messages in sent[10:]} == {11, 13, 15, 17, 19}


async def test_stepping_never_costs_the_turn_before():
    model = ScriptedModel(*["ok"] * 4, [call("look")] * 14, "long", "next")
    session = SkillsAgent(model=model, tools=[look], limits=Limits(history_messages=20)).session()
    for text in "abcdef":
        await session.answer(text)
    assert contents(model.requests[-1].messages)[0] == "e" and len(model.requests[-1].messages) == 18


async def test_rewinding_keeps_writes_and_rows_and_denies_what_was_pending(worker, store):
    options = {"tools": [note, look, pay], "log": True}
    session = worker("1", call("note", n=5), call("pay"), **options).session("c")
    await session.answer("first")
    with pytest.raises(ApprovalRequired) as pause:
        await session.answer(["second", picture()])
    await worker(**options).session("c").rewind()
    with pytest.raises(UsageError, match=r"no call .* is pending"):
        await session.approve(pause.value.pending[0].id)
    assert contents(session.messages) == ["first", "1"] and await session.resume() == "1"
    assert outline(await collect(worker().session("c").follow())) == ["1", "TurnEnded"]
    assert await worker(call("look"), echo, **options).session("c").answer("third") == '[5,{"notes":[{"n":5}]},[]]'
    assert "second" in str(store.read("c", "{}").rows)
    assert "denied" in store.logs(tool="pay")[0].error


async def test_rewinding_too_far_changes_nothing(worker, store):
    with pytest.raises(UsageError, match="no turn to rewind"):
        await worker().session("c").rewind()
    assert store.sessions() == []
    session = worker("1", "2").session("c", history=past(2))
    await session.answer("third")
    for turns in (4, 0, True):
        with pytest.raises(UsageError, match=r"has 3 turn|a whole number"):
            await session.rewind(turns)
    await session.rewind(3)
    assert session.messages == [] and await session.answer("anew") == "2"
    assert contents(worker().session("c").messages) == ["anew", "2"]


async def test_calls_past_the_limit_are_neither_stored_nor_sent_again():
    model = ScriptedModel([call("look")] * 500, "ok")
    session = SkillsAgent(model=model, tools=[look], limits=Limits(calls_per_reply=3)).session("c")
    await session.answer("Go.")
    assert len(await session.read("tool_calls")) == 4
    assert results(model.requests[1].messages)[3].endswith("so this one did not run. Nor did the 496 after it.")
