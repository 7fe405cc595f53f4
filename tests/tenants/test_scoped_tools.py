"""Skills and tools that a loader gives. Every model here is scripted."""

import asyncio
import sqlite3
import threading
from contextlib import AsyncExitStack, closing

import anyio
import fastapi
import pytest
from sqlalchemy import event
from sqlalchemy.pool import Pool

from skills_di import (
    ApprovalRequired,
    IgnoreDepends,
    Implicit,
    Limits,
    Provider,
    SkillsAgent,
    SkillSet,
    Toolbox,
    inject,
    lifetime,
    tool_method,
    view_action,
)
from skills_di.errors import DeclarationError, UnboundError, UsageError
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, call
from skillsets import Database
from tests.agent.scripts import Follower, ask, step
from tests.tenants.desk import ANN, BOB, MAX, is_manager, key, last_message, offered_names, org, sent_names


@view_action
def hours() -> str:
    return "9 to 5"


class Crm(SkillSet):
    """Look customers up."""

    def __init__(self, events, name=None):
        self.events, self.name, self.is_open = events, name, False

    async def setup(self):
        await asyncio.sleep(0)
        self.at, self.is_open, self.task = self.name or org.get(), True, asyncio.current_task()
        self.events.append(f"open {self.at}")

    async def teardown(self):
        assert asyncio.current_task() is self.task
        self.is_open = False
        await asyncio.sleep(0)
        self.events.append(f"close {self.at}")

    def extra_tools(self):
        return [view_action(name="found_late")(lambda: self.at)] if self.is_open else []

    @view_action
    async def customer(self) -> str:
        await asyncio.sleep(0)
        assert self.is_open
        return self.at


class Plain(SkillSet):
    @view_action
    def plain(self): ...


@pytest.mark.parametrize("argument", ["skills", "tools"])
@pytest.mark.parametrize(
    ("given", "names"),
    [
        (None, []),
        (hours, ["hours"]),
        (Plain, ["plain"]),
        (Plain.prefixed("x"), ["x_plain"]),
        ([Plain(), None, (hours,)], ["plain", "hours"]),
    ],
)
async def test_what_a_loader_may_give(argument, given, names):
    box = Toolbox(**{argument: [IgnoreDepends(lambda: given)]})
    assert (await offered_names(box), box.schemas()) == (names, [])


@pytest.mark.parametrize("given", ["hours", {hours}, {"hours": hours}, [3]])
async def test_what_it_may_not(given):
    with pytest.raises(DeclarationError, match="gives a skill, a tool, a list of them or None"):
        await Toolbox(tools=[IgnoreDepends(lambda: given)]).offered()


def test_a_bare_implicit_is_not_taken_for_a_tool():
    with pytest.raises(DeclarationError, match=r"write IgnoreDepends\(desk_key\)"):
        Toolbox(tools=[key])


async def test_it_never_shadows_even_a_withheld_tool(caplog):
    def own():
        return [view_action(name=name)(lambda: "scoped") for name in ("secret_report", "mine", "mine")]

    box = Toolbox(tools=[IgnoreDepends(own), view_action(name="secret_report", when=is_manager)(lambda: "declared")])
    assert await offered_names(box.scoped(MAX)) == ["secret_report", "mine"]
    assert await offered_names(box.scoped(ANN)) == ["mine"]
    assert (await box.scoped(MAX).call("secret_report")).content == "declared"
    assert "There is no tool named" in (await box.scoped(ANN).call("secret_report")).content
    assert caplog.text.count("gave a tool named `secret_report`, which is left out") == 1


async def test_when_and_read_only_mode_apply():
    own = [view_action(name="revenue", when=is_manager)(lambda: 7), tool_method(name="pay")(lambda: 1), hours]
    box = Toolbox(tools=[IgnoreDepends(lambda: own)], read_only=True)
    assert [await offered_names(box.scoped(who)) for who in (ANN, MAX)] == [["hours"], ["revenue", "hours"]]
    assert "only reading is allowed" in (await box.call("pay")).content


async def test_a_skill_lasts_for_the_turn_and_brings_its_instructions():
    events, model = [], ScriptedModel(call("customer"), call("found_late"), last_message)

    def crm():
        events.append("load")
        yield Crm(events)
        events.append("unload")

    agent = SkillsAgent(model=model, skills=[IgnoreDepends(crm)], tools=[hours])
    assert await agent.session(scopes=BOB).answer("Hi") == "bolt"
    assert events == ["load", "open bolt", "close bolt", "unload"]
    assert {(r.system, *sent_names(r)) for r in model.requests} == {
        ("Look customers up.", "hours", "customer", "found_late")
    }


@pytest.mark.parametrize(
    ("level", "opened"), [("session", ["acme", "acme", "bolt"]), ("identity", ["acme", "bolt"]), ("agent", ["all"])]
)
async def test_setup_and_teardown_follow_the_lifetime(level, opened):
    events = []
    crm = (lambda: Crm(events, "all")) if level == "agent" else (lambda at=IgnoreDepends(org): Crm(events))
    async with SkillsAgent(model=Follower(), skills=[IgnoreDepends(lifetime(level)(crm))]) as agent:
        sessions = [agent.session(scopes=who) for who in (ANN, MAX, BOB)]
        for _ in range(2):
            answers = await asyncio.gather(*(ask(session, step("customer")) for session in sessions))
            assert answers == ([["all"]] * 3 if level == "agent" else [["acme"], ["acme"], ["bolt"]])
        assert sorted(events) == [f"open {at}" for at in opened]
    assert sorted(events)[: len(opened)] == [f"close {at}" for at in opened]


@pytest.mark.parametrize("level", ["session", "identity", "agent"])
async def test_an_override_of_a_kept_loader_reaches_only_its_own_session(level):
    usual = (lambda: hours) if level == "agent" else (lambda at=IgnoreDepends(org): hours)
    async with Toolbox(tools=[IgnoreDepends(lifetime(level)(usual))]) as box:
        views = [box.scoped(ANN), box.scoped([ANN, {usual: lambda: Plain}]), box.scoped(ANN)]
        assert [await offered_names(view) for view in views] == [["hours"], ["plain"], ["hours"]]


async def test_one_instance_is_not_torn_down_under_another_turn():
    events = []
    shared = Crm(events, "all")
    agent = SkillsAgent(model=Follower(), skills=[IgnoreDepends(lambda: shared)])

    async def turn(number):
        for _ in range(number * 7):
            await asyncio.sleep(0)
        return await ask(agent.session(scopes=(ANN, BOB)[number % 2]), *[step("customer")] * (number % 3))

    assert await asyncio.gather(*map(turn, range(30))) == [["all"] * (number % 3) for number in range(30)]
    assert events == ["open all", "close all"] * (len(events) // 2)


async def test_one_instance_that_was_set_up_for_a_tenant_is_refused_to_another():
    shared = Crm([])
    async with Toolbox(skills=[IgnoreDepends(lifetime("session")(lambda: shared))]) as box:
        ann, bob = box.scoped(ANN), box.scoped(BOB)
        assert (await ann.call("customer")).content == "acme"
        with pytest.raises(DeclarationError, match="its setup read `desk_org`"):
            await bob.call("customer")
        assert (await ann.call("customer")).content == "acme"


async def test_a_declared_skill_is_not_set_up_again():
    events = []
    shared = Crm(events, "all")
    async with Toolbox(skills=[shared, IgnoreDepends(lambda: shared.prefixed("x"))]) as box:
        assert [(await box.call(name)).content for name in ("x_customer", "customer")] == ["all", "all"]
    assert events == ["open all", "close all"]


async def test_a_failed_setup_undoes_the_others_and_stores_nothing():
    events = []

    class Broken(SkillSet):
        async def setup(self):
            raise ConnectionError("refused key-of-acme-123")

    session = SkillsAgent(model=Follower(), skills=[IgnoreDepends(lambda: [Crm(events), Broken])]).session(scopes=ANN)
    with pytest.raises(ConnectionError, match=r"refused \[hidden\]"):
        await ask(session)
    assert (events, session.messages) == (["open acme", "close acme"], [])


async def test_a_declared_tool_runs_although_the_loader_fails():
    box = Toolbox(tools=[hours, IgnoreDepends(lambda: 1 / 0)])
    assert (await box.call("hours")).content == "9 to 5"
    with pytest.raises(ZeroDivisionError):
        await box.call("other")


async def test_a_failed_teardown_makes_a_write_unknown():
    class Till(SkillSet):
        async def teardown(self):
            raise OSError("not flushed")

        @tool_method
        def pay(self): ...

    result = await Toolbox(skills=[IgnoreDepends(lambda: Till)]).call("pay")
    assert "unknown" in result.content
    assert isinstance(result.exception, OSError)
    with pytest.raises(OSError, match="not flushed"):
        await ask(SkillsAgent(model=Follower(), skills=[IgnoreDepends(lambda: Till)]).session(), step("pay"))


@pytest.mark.parametrize("during", ["setup", "call"])
async def test_a_cancelled_turn_cleans_up(during):
    events, reached = [], asyncio.Event()

    class Stuck(SkillSet):
        async def setup(self):
            if during == "setup":
                await self.stuck()

        @view_action
        async def stuck(self):
            reached.set()
            await asyncio.Event().wait()

    agent = SkillsAgent(model=Follower(), skills=[IgnoreDepends(lambda: [Crm(events), Stuck])])
    turn = asyncio.create_task(ask(agent.session(scopes=ANN), step("stuck")))
    await reached.wait()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert events == ["open acme", "close acme"]


async def test_teardown_waits_for_a_call_that_was_given_up():
    events, release = [], threading.Event()

    class Slow(Crm):
        @view_action(timeout=0.05)
        def slow(self):
            release.wait()
            events.append("ended")

    async with Toolbox(skills=[IgnoreDepends(lambda: Slow(events, "all"))]) as box:
        assert "timed out" in (await box.call("slow")).content
        release.set()
    assert events == ["open all", "ended", "close all"]


async def test_an_approval_is_resumed_by_another_agent_and_logged():
    store, paid = MemoryStore(), []

    def agent(*script):
        def own(at: str = IgnoreDepends(org)):
            return tool_method(name=f"pay_{at}", approval=True)(lambda: paid.append(at))

        return SkillsAgent(model=ScriptedModel(*script), tools=[IgnoreDepends(own)], store=store, log=True)

    with pytest.raises(ApprovalRequired) as pause:
        await agent(call("pay_bolt")).session("s", scopes=BOB).answer("Pay")
    session = agent("Paid.").session("s", scopes=BOB)
    await session.approve(pause.value.pending[0].id)
    assert (await session.resume(), paid) == ("Paid.", ["bolt"])
    assert [entry.tool for entry in store.logs()] == ["pay_bolt"]


async def test_a_tool_added_during_a_turn_does_not_run_the_loader_again():
    loads = []

    @tool_method
    def extend():
        agent.add(hours)

    agent = SkillsAgent(model=Follower(), tools=[extend, IgnoreDepends(lambda: loads.append(1))])
    assert (await ask(agent.session(), step("extend"), step("hours")))[1] == "9 to 5"
    assert loads == [1]


async def test_its_implicits_may_not_share_a_name_with_the_agents():
    twin = Implicit[str](org.name, default="")
    own = view_action(name="twin")(lambda at=IgnoreDepends(twin): at)
    with pytest.raises(DeclarationError, match="two different implicits"):
        await Toolbox(tools=[IgnoreDepends(lambda at=IgnoreDepends(org): own)]).scoped(ANN).offered()


async def test_setup_sees_none_of_a_tenants_overrides_or_secrets():
    def database():
        return "the agent's"

    class Shared(SkillSet):
        async def setup(self):
            self.database = inject(lambda found=IgnoreDepends(database): found)()

        @view_action
        def where(self):
            return self.database

    class Greedy(SkillSet):
        async def setup(self):
            key.get()

    view = Toolbox(skills=[IgnoreDepends(lambda: Shared)]).scoped([ANN, {database: lambda: "acme's"}])
    assert (await view.call("where")).content == "the agent's"
    with pytest.raises(UnboundError, match="setup sees only the agent's scopes and the identities"):
        await Toolbox(skills=[IgnoreDepends(lambda: Greedy)]).scoped(ANN).offered()


@pytest.mark.parametrize("level", ["session", "identity"])
async def test_a_kept_skill_whose_task_group_fails_is_set_up_again(level, caplog):
    events, dropped, is_down = [], asyncio.Event(), asyncio.Event()

    class Feed(Crm):
        async def setup(self):
            await super().setup()
            self.stack = AsyncExitStack()
            self.group = await self.stack.enter_async_context(anyio.create_task_group())
            self.group.start_soon(self.pump)

        async def pump(self):
            await dropped.wait()
            dropped.clear()
            raise ConnectionError("lost")

        async def teardown(self):
            self.is_open = False
            self.group.cancel_scope.cancel()
            try:
                await self.stack.aclose()
            finally:
                is_down.set()

    feed = lifetime(level)(lambda at=IgnoreDepends(org): Feed(events))
    async with SkillsAgent(model=Follower(), skills=[IgnoreDepends(feed)]) as agent:
        session = agent.session(scopes=ANN)
        assert await ask(session, step("customer")) == ["acme"]
        dropped.set()
        await is_down.wait()
        assert await ask(session, step("customer")) == ["acme"]
    assert events == ["open acme", "open acme"]
    assert "skill `Feed` failed, and is set up again" in caplog.text


async def test_a_setup_that_waits_for_itself():
    class Circular(SkillSet):
        async def setup(self):
            await box.offered()

    shared = Circular()
    box = Toolbox(skills=[IgnoreDepends(lambda: shared)])
    with pytest.raises(UsageError, match="called something that waits for it"):
        await box.offered()


@pytest.mark.parametrize("keep", [lambda loader: loader, lifetime("identity")])
async def test_the_pool_of_a_tenants_database_closes_with_it(keep, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE t (x)")
    balance = []
    listeners = {"connect": lambda *_: balance.append(1), "close": lambda *_: balance.append(-1)}

    def own(at: str = IgnoreDepends(org)):
        database = Database(f"sqlite:///{tmp_path}/a.db")

        @database.read("SELECT count(*) AS n FROM t")
        def count():
            """Count."""

        return database

    for name, listener in listeners.items():
        event.listen(Pool, name, listener)
    try:
        async with Toolbox(skills=[IgnoreDepends(keep(own))], limits=Limits(held_identities=2)) as box:
            for number in range(12):
                assert not (await box.scoped([org.bind(str(number))]).call("count")).is_error
            assert balance.count(1) >= 12
            assert sum(balance) <= 3
    finally:
        for name, listener in listeners.items():
            event.remove(Pool, name, listener)


async def test_an_identity_from_a_scoped_tools_provider_is_refused():
    provider = Provider()
    provider.override(org, lambda: "acme")
    where = view_action(name="where")(inject(dependency_provider=provider)(lambda at=IgnoreDepends(org): at))
    box = Toolbox(tools=[IgnoreDepends(lambda: where)])
    with pytest.raises(DeclarationError, match="takes the identity `desk_org` from its provider"):
        await box.call("where")
    assert (await box.scoped(BOB).call("where")).content == "bolt"


async def test_a_scoped_tools_default_secret_is_hidden_in_what_the_user_pastes():
    token = Implicit[str]("desk_token", default="token-123456", secret=True)
    own = view_action(name="t")(lambda secret=IgnoreDepends(token): 1)
    session = SkillsAgent(model=ScriptedModel("No."), tools=[IgnoreDepends(lambda: own)]).session()
    await session.answer("Is it token-123456?")
    assert session.messages[0]["content"] == "Is it [hidden]?"


async def test_fastapis_marker_stands_for_a_loader_too():
    assert await offered_names(Toolbox(tools=[fastapi.Depends(lambda: hours)])) == ["hours"]
