import asyncio
import gc
import json
import weakref
from contextvars import Context, ContextVar
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from skills_di import (
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    ToolError,
    data_tables,
    lifetime,
    scope,
    tool_method,
    view_action,
)
from skills_di.agent.hosting import runtime_of
from skills_di.agent.state import rows
from skills_di.agent.state.journal import Journal
from skills_di.agent.state.window import window, window_start
from skills_di.errors import CastError, DeclarationError, ScopeMismatch, TemplateError, UnboundError, UsageError
from skills_di.prompts import Template
from skills_di.stores import MemoryStore
from skills_di.stores.backend import Tail, now
from skills_di.testing import ScriptedModel, assert_hidden, call
from skills_di.tools.calling.identity import Identity
from tests.agent.scripts import Follower, ask, assert_valid, step, tenant


@view_action
async def whose(who: int = IgnoreDepends(tenant)):
    return who


async def stream(session):
    async with session.stream("[]"):
        ...


async def attribute(session, name):
    return getattr(session, name)


USES = {
    "answer": lambda s: s.answer("[]"),
    "resume": lambda s: s.resume(),
    "stream": stream,
    "read": lambda s: s.read("messages"),
    "pending": lambda s: s.pending(),
    "approve": lambda s: s.approve("x"),
    "deny": lambda s: s.deny("x"),
    "supply": lambda s: s.supply("x", 1),
    "attach": lambda s: s.attach("t", []),
    "configure": lambda s: s.configure(temperature=0),
    "delete": lambda s: s.delete(),
    "messages": lambda s: attribute(s, "messages"),
    "usage": lambda s: attribute(s, "usage"),
}


@pytest.mark.parametrize("session_id", [None, "stored"])
@pytest.mark.parametrize("use", USES.values(), ids=USES)
async def test_every_use_under_another_identity_or_none_is_refused(use, session_id):
    session = SkillsAgent(model=Follower(), tools=[whose]).session(session_id)
    with scope([tenant.bind(4711)]):
        await ask(session, step("whose"))
    for scopes in ([tenant.bind(2)], {tenant: lambda: 2}, []):
        with scope(scopes), pytest.raises(ScopeMismatch) as caught:
            await use(session)
        assert "4711" not in str(caught.value)
    with scope({tenant: lambda: "4711"}):
        assert len(session.messages) == 4


@pytest.mark.parametrize("session_id", [None, "stored"])
async def test_a_turn_that_never_began_claims_nothing(session_id):
    session = SkillsAgent(model=Follower(), tools=[whose]).session(session_id)
    with pytest.raises(UnboundError):
        await ask(session)
    with scope([tenant.bind(1)]):
        assert await ask(session, step("whose")) == ["1"]


async def test_an_identity_loader_runs_once_a_turn_and_tools_get_the_value_that_was_checked():
    token, numbers = Implicit[str]("token"), iter([1, 2])

    async def authenticate(token=IgnoreDepends(token)):
        return next(numbers)

    session = SkillsAgent(model=Follower(), tools=[whose], scopes={tenant: authenticate}).session(
        scopes=[token.bind("t")]
    )
    assert await ask(session, step("whose", "whose")) == ["1", "1"]
    with pytest.raises(ScopeMismatch):
        await ask(session)


def test_a_session_cannot_bring_a_second_implicit_of_one_name():
    with pytest.raises(DeclarationError, match="two different implicits"):
        SkillsAgent(tools=[whose]).session(scopes=[Implicit[int]("tenant").bind(1)])


async def test_a_session_with_no_id_is_freed_when_dropped():
    agent = SkillsAgent(model=Follower(), tools=[whose])
    session = agent.session(scopes=[tenant.bind(1)])
    await ask(session, step("whose"))
    state = weakref.ref(session._conversation)
    del session
    assert state() is None and agent.store.sessions() == []


async def test_what_tools_set_is_stored_except_secrets_which_stay_in_memory():
    only_read, key, raw = (
        Implicit[tuple[int, int]]("only_read", (0, 0)),
        Implicit[str]("key", "", secret=True),
        ContextVar("raw"),
    )

    @tool_method
    def log_in():
        only_read.set((1, 2))
        key.set("very-secret")
        raw.set(True)

    @view_action
    def look():
        return repr((only_read.get(), len(key.get()), raw.get(False)))

    store = MemoryStore()
    first, second = (SkillsAgent(model=Follower(), tools=[log_in, look], store=store) for _ in range(2))
    await ask(first.session("a"), step("log_in"))
    gc.collect()
    assert await ask(first.session("a"), step("look")) == ["((1, 2), 11, True)"]
    assert await ask(second.session("a"), step("look")) == ["((1, 2), 0, False)"]
    assert "very-secret" not in repr(store.read("a", "{}"))


async def test_sessions_are_listed_and_deleted_by_owner():
    agent = SkillsAgent(model=Follower())
    other = SkillsAgent(model=Follower(), store=agent.store)
    for name, number in (("a", 1), ("b", 2), ("c", 1)):
        await ask(agent.session(name, scopes=[tenant.bind(number)]))
    with scope([tenant.bind(1)]):
        assert [info.id for info in await agent.sessions()] == ["c", "a"]
        stale = other.session("a")
        assert len(stale.messages) == 2
        await agent.session("a").delete()
        assert [info.id for info in await agent.sessions()] == ["c"] and stale.messages == []
    assert await agent.sessions() == []


async def test_a_secret_identity_is_stored_as_a_hash():
    key = Implicit[str]("key", identity=True, secret=True)
    agent = SkillsAgent(model=Follower())
    await ask(agent.session("a", scopes=[key.bind("very-secret")]))
    assert "very-secret" not in repr(agent.store.sessions())
    with pytest.raises(ScopeMismatch):
        await ask(agent.session("a", scopes=[key.bind("other-secret")]))


async def test_an_auditor_sees_each_call_before_it_runs_and_cannot_break_the_turn(caplog):
    seen = []

    async def audit(row):
        await asyncio.sleep(0)
        seen.append((row["tool"], dict(row["arguments"])))
        row["arguments"].clear()
        raise OSError("the audit failed")

    session = SkillsAgent(model=Follower(), tools=[tool_method(name="count")(lambda n: len(seen))]).session()
    unsubscribe = session.subscribe("tool_calls", audit)
    assert await ask(session, step(("count", {"n": 1}))) == ["1"]
    unsubscribe()
    await ask(session, step(("count", {"n": 2})))
    assert seen == [("count", {"n": 1})] and "the audit failed" in caplog.text
    assert [row["arguments"] for row in await session.read("tool_calls")] == [{"n": 1}, {"n": 2}]


async def test_a_subscriber_of_another_identity_hears_nothing():
    session, heard = SkillsAgent(model=Follower()).session(), []
    with scope([tenant.bind(2)]):
        session.subscribe("messages", heard.append)
    with scope([tenant.bind(1)]):
        await ask(session)
    with scope([tenant.bind(2)]), pytest.raises(ScopeMismatch):
        session.subscribe("messages", heard.append)
    assert heard == []


@pytest.mark.parametrize("session_id", [None, "stored"])
async def test_data_tables_reach_tools_and_never_the_model(session_id):
    @tool_method
    def double(fail: bool, tables=IgnoreDepends(data_tables)):
        tables.publish("doubled", ({"n": row["n"] * 2} for row in tables["numbers"]))
        tables["numbers"][0]["n"] = 0
        if fail:
            raise ToolError("no")
        return tables.count("doubled")

    model = ScriptedModel([call("double", fail=True), call("double", fail=False)], "done")
    agent, heard = SkillsAgent(model=model, tools=[double]), []
    session = agent.session(session_id)
    session.subscribe("doubled", heard.append)
    await session.attach("numbers", [{"n": 123456789}])
    await session.answer("go")
    assert await session.read("doubled") == heard == [{"n": 246913578}]
    assert_hidden(model, 123456789, 246913578)
    with pytest.raises(UsageError, match="no subject 'numbers'"):
        await agent.session().read("numbers")
    with pytest.raises(UsageError, match="cannot name"):
        await session.attach("messages", [])


async def test_config_changes_between_turns():
    model = ScriptedModel("a", "b")
    session = SkillsAgent(model=model).session("a")
    await session.configure(model="small", temperature=0)
    await session.answer("one")
    await session.configure(model=None, max_tokens=9)
    await session.answer("two")
    assert [r.config for r in model.requests] == [
        {"model": "small", "temperature": 0},
        {"temperature": 0, "max_tokens": 9},
    ]
    for wrong in ({"temperature": "hot"}, {"top_k": 1}):
        with pytest.raises(UsageError, match=next(iter(wrong))):
            await session.configure(**wrong)


async def test_a_session_can_start_from_anothers_messages():
    agent = SkillsAgent(model=Follower(), tools=[whose], scopes=[tenant.bind(1)])
    first = agent.session()
    await ask(first, step("whose", "whose"))
    copy = agent.session("copy", history=first.messages)
    await ask(copy, step("whose"))
    assert copy.messages[:5] == first.messages and len(copy.messages) == 9
    with pytest.raises(UsageError, match="already has messages"):
        await ask(agent.session("copy", history=first.messages))
    for broken, reason in ((first.messages[:3], "no result"), (first.messages[2:], "no open call"), (["hi"], "role")):
        with pytest.raises(UsageError, match=reason):
            agent.session(history=broken)


async def test_a_bounded_history_sends_the_latest_turns_and_stores_all():
    model = ScriptedModel(*"abcd")
    session = SkillsAgent(model=model, limits=Limits(history_messages=4)).session("a")
    for text in "1234":
        await session.answer(text)
    assert [message["content"] for message in model.requests[-1].messages] == ["3", "c", "4"]
    assert len(session.messages) == 8


@given(
    st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=4), st.integers(1, 12), st.integers(1, 40)
)
def test_a_window_never_parts_a_call_from_its_result(turns, count, chars):
    messages = []
    for replies in turns:
        start = len(messages)
        messages.append({"role": "user", "content": f"question {start}"})
        for size in replies:
            ids = [f"c{len(messages)}_{n}" for n in range(size)]
            function = {"name": "f", "arguments": json.dumps({})}
            messages.append(
                {"role": "assistant", "tool_calls": [{"id": i, "type": "function", "function": function} for i in ids]}
            )
            messages += [{"role": "tool", "tool_call_id": i, "content": "r"} for i in ids]
    journal = Journal({})
    rows.replay([*map(rows.message, messages[:start]), rows.turn(typed=False)], journal)
    rows.replay(map(rows.message, messages[start:]), journal)
    sent = window(journal, window_start(journal, Limits(history_messages=count, history_chars=chars)))
    assert_valid(sent)
    assert sent[0]["role"] == "user" and messages[start] in sent and sent[-1] is messages[-1]
    assert len(sent) <= max(count, 2 + turns[-1][-1] if turns[-1] else 1)


class Login(BaseModel):
    name: SecretStr


class Groups(BaseModel):
    names: frozenset[str]


async def test_a_stored_owner_tells_every_identity_apart_and_is_the_same_in_every_process():
    agent = SkillsAgent(model=Follower())
    with pytest.raises(CastError, match="Use an id"):
        await ask(agent.session("a", scopes=[Implicit[Login]("login", identity=True).bind(Login(name="ann"))]))
    await ask(agent.session("a", scopes=[Implicit[Groups]("groups", identity=True).bind(Groups(names=set("dcbae")))]))
    assert agent.store.sessions()[0].owner == {"groups": {"names": list("abcde")}}


async def test_a_template_that_ran_a_tool_and_failed_leaves_the_session_to_that_identity():
    agent = SkillsAgent(model=Follower(), tools=[whose], prompt=Template("{{ whose() }} {{ missing }}"))
    with scope([tenant.bind(1)]), pytest.raises(TemplateError):
        await ask(agent)
    with scope([tenant.bind(2)]), pytest.raises(ScopeMismatch):
        await ask(agent)


async def test_a_set_value_that_json_would_change_is_not_stored_changed():
    pin = Implicit[SecretStr]("pin_of_lossy_json", SecretStr(""))
    tools = [
        tool_method(name="enter")(lambda: pin.set(SecretStr("1234"))),
        view_action(name="look")(lambda: pin.get().get_secret_value()),
    ]
    agent = SkillsAgent(model=Follower(), tools=tools)
    await ask(agent.session("a"), step("enter"))
    assert await ask(agent.session("a"), step("look")) == ["1234"]


async def test_a_session_value_follows_its_bindings_and_only_so_many_sessions_are_held():
    token, built = Implicit[str]("token"), []
    client = lifetime("session")(lambda key=IgnoreDepends(token): built.append(key) or key)
    tools = [view_action(name="use")(lambda c=IgnoreDepends(client): c)]
    agent = SkillsAgent(model=Follower(), tools=tools, limits=Limits(held_sessions=2))
    for key in ("admin", "admin", "guest"):
        assert await ask(agent.session("a", scopes=[token.bind(key)]), step("use")) == [key]
    assert built == ["admin", "guest"]
    for name in "bcd":
        await ask(agent.session(name, scopes=[token.bind(name)]), step("use"))
    assert [held.id for held in runtime_of(agent).held] == ["c", "d"]


async def test_using_decimal_holds_no_session_in_memory():
    agent = SkillsAgent(model=Follower(), tools=[view_action(name="f")(lambda: Decimal(1) / 4)])
    turn = asyncio.create_task(ask(agent.session("a"), step("f")), context=Context())
    assert await turn == ['"0.25"'] and not runtime_of(agent).held


async def test_a_stale_reader_does_not_hide_rows_from_the_writer():
    class Interleaving(MemoryStore):
        before_reply = None

        def read(self, *arguments):
            page = super().read(*arguments)
            if (hook := self.before_reply) is not None:
                self.before_reply = None
                hook(page)
            return page

    store = Interleaving()
    await ask(SkillsAgent(model=Follower(), store=store).session("a"))
    older = store.read("a", "{}")
    await ask(SkillsAgent(model=Follower(), store=store).session("a"))
    conversation = runtime_of(SkillsAgent(store=store)).conversation("a", Identity({}))
    store.before_reply = lambda _: now(conversation._absorb(Tail(*older), conversation.backend.blocking))
    await conversation.refresh()
    assert len(conversation.journal.messages) == 4


async def test_a_session_that_was_deleted_elsewhere_keeps_no_long_lived_value():
    counter = lifetime("session")(lambda count=iter(range(9)): next(count))
    agent = SkillsAgent(model=Follower(), tools=[view_action(name="f")(lambda n=IgnoreDepends(counter): n)])
    assert await ask(agent.session("a"), step("f"), step("f")) == ["0", "0"]
    await SkillsAgent(store=agent.store).session("a").delete()
    assert await ask(agent.session("a"), step("f")) == ["1"]
