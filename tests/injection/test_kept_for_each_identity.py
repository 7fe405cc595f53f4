"""`@lifetime("identity")`: one value for each tenant, never another's, and never a closed one."""

import asyncio
import gc
import logging
import os
import random
import traceback
import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pytest

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    Limits,
    Provider,
    SkillsAgent,
    Toolbox,
    current_call,
    inject,
    lifetime,
    scope,
    view_action,
)
from skills_di.errors import DeclarationError, UnboundError
from skills_di.testing import ScriptedModel
from tests.agent.scripts import Follower, ask, step
from tests.injection.test_lifetimes import tools_using, value

org, user = Implicit[str]("org", identity=True), Implicit[str]("user", identity=True)
region = Implicit[Any]("region", default="eu")
key = Implicit[str]("key", secret=True)
raw_region = ContextVar("raw_region", default="eu")
each_tool = pytest.mark.parametrize("tool", ["awaits", "blocks"])
each_generator = pytest.mark.parametrize("kind", ["generator", "async_generator"])


@dataclass(eq=False)
class Pool:
    org: str
    is_open: bool = True

    def __str__(self):
        return f"pool of {self.org}"


class Pools:
    """A loader of each kind, and what they have opened and closed."""

    def __init__(self, kind="generator"):
        self.events = []
        self.loader = lifetime("identity")(getattr(self, kind)())

    def open(self, at):
        self.events.append(f"open {at}")
        return Pool(at)

    def close(self, pool):
        pool.is_open = False
        self.events.append(f"close {pool.org}")

    def function(self):
        return lambda at=IgnoreDepends(org): self.open(at)

    def coroutine(self):
        async def pool(at=IgnoreDepends(org)):
            await asyncio.sleep(0)
            return self.open(at)

        return pool

    def generator(self):
        def pool(at=IgnoreDepends(org)):
            yield (opened := self.open(at))
            self.close(opened)

        return pool

    def async_generator(self):
        async def pool(at=IgnoreDepends(org)):
            await asyncio.sleep(0)
            yield (opened := self.open(at))
            self.close(opened)

        return pool


def described(loader):
    return lambda pool=IgnoreDepends(loader): f"{pool}{'' if pool.is_open else ', closed'}"


def box_of(loader, held=1000, **options):
    return Toolbox(tools=tools_using(loader), limits=Limits(held_identities=held), **options)


async def value_at(box, at, *scopes, tool="awaits"):
    with scope([org.bind(at), *scopes]):
        return await value(box, tool)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0)


@each_tool
@pytest.mark.parametrize("kind", ["function", "coroutine", "generator", "async_generator"])
async def test_two_orgs_at_once_get_one_value_each_for_all_their_users(kind, tool):
    pools, people = Pools(kind), [(f"u{n}", "ab"[n % 2]) for n in range(12)]
    async with box_of(described(pools.loader)) as box:
        views = [box.scoped([user.bind(who), org.bind(at)]) for who, at in people]
        assert await asyncio.gather(*(value(view, tool) for view in views)) == [f"pool of {at}" for _, at in people]
        assert sorted(pools.events) == ["open a", "open b"]
    assert sorted(pools.events[2:]) == (["close a", "close b"] if "generator" in kind else [])


async def test_sessions_and_an_agent_behind_a_tool_share_their_orgs_value():
    pools = Pools("async_generator")
    inner = SkillsAgent(model=Follower(), tools=tools_using(described(pools.loader)))
    outer = SkillsAgent(model=Follower(), tools=[inner.as_tool(name="inner", description="Asks.")])
    for at in "abab":
        assert await ask(inner.session(scopes=[org.bind(at)]), step("blocks")) == [f"pool of {at}"]
        call = ("inner", {"question": '[[["awaits", {}]]]'})
        assert await ask(outer.session(scopes=[org.bind(at)]), step(call)) == [f'["pool of {at}"]']
    await outer.close()
    await inner.close()
    assert pools.events == ["open a", "open b", "close b", "close a"]


def counting(other=region):
    """A loader whose value says how many have been built. It declares `org` through a plain loader."""
    built = []

    @lifetime("identity")
    def number(at=IgnoreDepends(lambda at=IgnoreDepends(org): at), given=IgnoreDepends(other)):
        built.append(given)
        return len(built)

    return number


@each_tool
@pytest.mark.parametrize("by", ["value", "loader", "async loader"])
async def test_each_value_of_a_declared_implicit_gets_its_own(by, tool):
    def giving(given):
        async def load():
            return given

        return {"value": region.bind(given), "loader": {region: lambda: given}, "async loader": {region: load}}[by]

    box = box_of(counting())
    for _ in range(2):
        givens = [1, True, "1", 1.0, ["x"], {"x": [1]}, {"x": [True]}, "eu"]
        assert [await value_at(box, "a", giving(given), tool=tool) for given in givens] == [1, 2, 3, 4, 5, 6, 7, 8]
    assert await value_at(box, "a", tool=tool) == 8
    assert await value_at(box, "b", tool=tool) == 9


async def test_a_rotated_key_gives_a_new_value_and_its_loader_runs_once_a_call():
    keys, loads = {"a": "first-key-of-a"}, []

    def key_of_org(at=IgnoreDepends(org)):
        loads.append(at)
        return keys[at]

    number = counting(other=key)

    @inject
    def both(found=IgnoreDepends(number), again=IgnoreDepends(key)):
        loads.append("end")
        return found

    def call():
        loads.clear()
        return both()

    box = box_of(call, scopes={key: key_of_org})
    assert [await value_at(box, "a"), await value_at(box, "a")] == [1, 1]
    assert loads == ["a", "end"]
    keys["a"] = "second-key-of-a"
    assert await value_at(box, "a") == 2


async def test_a_providers_override_of_a_declared_implicit_is_used():
    provider = Provider()
    loader = lifetime("identity")(lambda at=IgnoreDepends(org), where=IgnoreDepends(region): f"{at} in {where}")

    @view_action
    @inject(dependency_provider=provider)
    def awaits(found=IgnoreDepends(loader)):
        return found

    box = Toolbox(tools=[awaits])
    assert await value_at(box, "a") == "a in eu"
    provider.override(region, lambda: "us")
    assert await value_at(box, "a") == "a in us"


@each_generator
async def test_a_wrapper_has_the_same_key_and_keeps_the_inner_value_in_use(kind):
    pools = Pools(kind)

    @lifetime("identity")
    async def wrapper(pool=IgnoreDepends(pools.loader)):
        yield pool
        pools.events.append(f"unwrap {pool.org} {pool.is_open}")

    @view_action
    async def direct(found=IgnoreDepends(described(pools.loader))):
        return found

    async with Toolbox(tools=[*tools_using(described(wrapper)), direct], limits=Limits(held_identities=1)) as box:
        assert await value_at(box, "a") == "pool of a"
        assert await value_at(box, "b", tool="direct") == "pool of b"
        assert await value_at(box, "a") == "pool of a"
        assert pools.events == ["open a", "open b"]
        assert await value_at(box, "b") == "pool of b"
        await until(lambda: "close a" in pools.events)
    assert pools.events[2:] == ["unwrap a True", "close a", "unwrap b True", "close b"]


def test_a_loader_with_no_identity_is_refused_when_the_tool_is_declared():
    shared = lifetime("agent")(lambda at=IgnoreDepends(org): at)
    nobodys = lifetime("identity")(lambda where=IgnoreDepends(region): org.get())
    for loader in (
        nobodys,
        lifetime("identity")(lambda at=IgnoreDepends(shared): at),
        lifetime("identity")(lambda at=IgnoreDepends(org), inner=IgnoreDepends(nobodys): at),
    ):
        with pytest.raises(DeclarationError, match="has the identity lifetime, but declares no identity"):
            box_of(loader)


def test_it_cannot_need_a_shorter_lived_value_nor_be_needed_by_the_agents():
    for shorter in (lifetime("session")(lambda: 1), current_call, lambda argument: argument):
        with pytest.raises(DeclarationError, match="the identity lifetime needs"):
            box_of(lifetime("identity")(lambda at=IgnoreDepends(org), other=IgnoreDepends(shorter): at))
    with pytest.raises(DeclarationError, match=r"the agent lifetime needs .* lasts for one identity"):
        box_of(lifetime("agent")(lambda pool=IgnoreDepends(Pools().loader): pool))


def test_the_model_cannot_be_allowed_to_supply_it():
    @view_action
    def exposed(number: int = Depends(counting())): ...

    with pytest.raises(DeclarationError, match="comes from the identity `org`"):
        Toolbox(tools=[exposed])


@pytest.mark.parametrize("through", [None, "identity", "session"])
async def test_an_unbound_identity_is_reported_before_the_model_is_asked(through):
    inner, model = Pools().loader, ScriptedModel()
    loader = lifetime(through)(lambda pool=IgnoreDepends(inner): pool) if through else inner
    with pytest.raises(UnboundError, match="needs `org`, which is not bound"):
        await SkillsAgent(model=model, tools=tools_using(loader)).session().answer("Hi")
    assert not model.requests


async def test_an_identitys_default_is_one_more_tenant():
    team = Implicit[str]("team", default="public", identity=True)
    box = box_of(lifetime("identity")(lambda name=IgnoreDepends(team): [name]))
    public = await value(box)
    assert [public, await value(box.scoped([team.bind("red")]))] == [["public"], ["red"]]
    assert await value(box) is public


@pytest.mark.parametrize("through", [None, "identity", "session"])
@pytest.mark.parametrize("first", ["eu", "us"])
@pytest.mark.parametrize("is_raw", [False, True])
async def test_an_undeclared_read_is_refused_to_a_call_that_binds_it(is_raw, first, through):
    read = (lambda: raw_region.get()) if is_raw else (lambda: region.get())
    inner = lifetime("identity")(lambda at=IgnoreDepends(org), where=IgnoreDepends(read): where)
    loader = lifetime(through)(lambda where=IgnoreDepends(inner): where) if through else inner
    view = box_of(loader).scoped([org.bind("a")])
    for where in (first, "eu", "us"):
        token = raw_region.set(where)
        with scope([] if is_raw or where == "eu" else [region.bind(where)]):
            result = await view.call("awaits")
        raw_region.reset(token)
        if where == "eu":
            assert result.value == "eu"
        else:
            assert isinstance(result.exception, DeclarationError)
            assert "region`, which has another value for this call" in str(result.exception)


async def test_the_loader_sees_what_it_declares_and_the_agents_bindings_but_not_its_first_user():
    @lifetime("identity")
    def seen(at=IgnoreDepends(org)):
        return [org.get(), region.get()]

    box = box_of(seen, scopes=[region.bind("agent's")])
    assert await value(box.scoped([org.bind("a"), region.bind("session's")])) == ["a", "agent's"]
    box = box_of(lifetime("identity")(lambda at=IgnoreDepends(org): user.get()))
    result = await box.scoped([org.bind("a"), user.bind("ann")]).call("awaits")
    assert isinstance(result.exception, UnboundError)
    assert "`user` is not bound" in str(result.exception)
    assert "sees only the agent's bindings and the implicits that it declares" in result.exception.__notes__[0]


async def test_values_close_from_the_narrowest_to_the_widest():
    closed = []

    def level(owner, below):
        def loader(needed=IgnoreDepends(below), at=IgnoreDepends(region if owner == "agent" else org)):
            yield owner
            closed.append(owner)

        return lifetime(owner)(loader)

    async with box_of(level("session", level("identity", level("agent", region)))) as box:
        views = [box.scoped([org.bind(at)]) for at in "ab"]
        assert [await value(view) for view in views] == ["session", "session"]
    assert closed == ["session", "session", "identity", "identity", "agent"]


async def test_a_sessions_value_keeps_its_orgs_in_use_and_the_org_still_has_only_one():
    pools = Pools()
    box = box_of(described(lifetime("session")(lambda pool=IgnoreDepends(pools.loader): pool)), held=1)
    view = box.scoped([org.bind("a")])
    assert [await value(view), await value_at(box, "b"), await value(view)] == ["pool of a", "pool of b", "pool of a"]
    assert await value_at(box, "a") == "pool of a"
    assert await value_at(box, "c") == "pool of c"
    assert pools.events == ["open a", "open b", "close b", "open c"]
    await view.close()
    assert pools.events[4:] == ["close a"]


async def test_a_sessions_override_never_reaches_a_shared_value(caplog):
    def host():
        return "real"

    def pool_to_warn_of(at=IgnoreDepends(org), name=IgnoreDepends(host)):
        return f"{at} on {name}"

    box = box_of(pool := lifetime("identity")(pool_to_warn_of))
    with caplog.at_level(logging.WARNING, "skills_di"):
        assert await value(box.scoped([org.bind("a"), {host: lambda: "fake"}])) == "a on real"
    assert "still uses the original" in caplog.text
    own = lifetime("identity")(lambda at=IgnoreDepends(org): [at])
    views = [box.scoped([org.bind("a"), {pool: own}]) for _ in range(2)]
    assert await value(views[0]) is await value(views[0]) is not await value(views[1])
    assert (
        await value(box.scoped([org.bind("a"), {pool: lambda real=IgnoreDepends(pool): real * 2}])) == "a on real" * 2
    )
    assert await value_at(box, "a") == "a on real"


@pytest.mark.parametrize("is_wrapped", [False, True])
async def test_the_agents_override_is_kept_for_each_org_even_if_it_declares_none(is_wrapped):
    pool = counting(other=key)
    loader = lifetime("identity")(lambda inner=IgnoreDepends(pool): inner) if is_wrapped else pool
    box = box_of(loader, scopes={pool: lambda: ["fake"]})
    first = await value_at(box, "a")
    assert await value_at(box, "a") is first is not await value_at(box, "b")
    assert await value(box) == first == ["fake"]


async def test_a_secret_that_a_value_read_is_hidden_for_its_own_org_alone():
    @lifetime("identity")
    def client(at=IgnoreDepends(org)):
        with scope([key.bind(f"secret-of-{at}")]):
            return key.get()

    box = box_of(lambda found=IgnoreDepends(client): "secret-of-a secret-of-b")
    for at in "abab":
        result = await box.scoped([org.bind(at)]).call("awaits")
        assert result.content == "secret-of-a secret-of-b".replace(f"secret-of-{at}", "[hidden]")


@each_generator
async def test_errors_of_building_and_closing_show_no_secret(kind, caplog):
    def generator(at=IgnoreDepends(org)):
        with scope([key.bind(f"secret-of-{at}")]):
            if at != "broken":
                yield at
            raise ValueError(f"refused {key.get()}")

    async def async_generator(at=IgnoreDepends(generator)):
        yield at

    box = box_of(lifetime("identity")(generator if kind == "generator" else async_generator), held=1)
    result = await box.scoped([org.bind("broken")]).call("awaits")
    assert isinstance(result.exception, ValueError)
    assert [await value_at(box, at) for at in "ab"] == ["a", "b"]
    await until(lambda: "failed to close" in caplog.text)
    with pytest.raises(ValueError, match=r"refused \[hidden\]") as raised:
        await box.close()
    assert "secret-of-" not in result.content + caplog.text + "".join(traceback.format_exception_only(raised.value))


@each_tool
async def test_a_failed_build_is_tried_again_and_evicts_nobody(tool):
    tries = []

    @lifetime("identity")
    def flaky(at=IgnoreDepends(org)):
        tries.append(at)
        if tries == ["a", "b"]:
            raise ConnectionError("down")
        return at

    box = box_of(flaky, held=1)
    assert await value_at(box, "a", tool=tool) == "a"
    assert isinstance((await box.scoped([org.bind("b")]).call(tool)).exception, ConnectionError)
    assert [await value_at(box, at, tool=tool) for at in "ab"] == ["a", "b"]
    assert tries == ["a", "b", "b"]


async def test_the_least_recently_used_closes_and_the_limit_is_for_each_loader():
    first, second = Pools(), Pools()
    box = box_of(lambda one=IgnoreDepends(first.loader), two=IgnoreDepends(second.loader): one.org, held=2)
    assert [await value_at(box, at) for at in "abac"] == list("abac")
    assert first.events == second.events == ["open a", "open b", "open c", "close b"]


async def test_an_evicted_value_closes_after_its_last_call_and_the_toolbox_waits_for_that():
    events, entered, leave, may_close = [], asyncio.Event(), asyncio.Event(), asyncio.Event()

    @lifetime("identity")
    async def pool(at=IgnoreDepends(org)):
        yield at
        events.append(f"closing {at}")
        await may_close.wait()
        events.append(f"closed {at}")

    @view_action
    async def slow(at=IgnoreDepends(pool)):
        entered.set()
        await leave.wait()
        events.append("returned")

    box = Toolbox(tools=[slow, *tools_using(pool)], limits=Limits(held_identities=1))
    call = asyncio.create_task(box.scoped([org.bind("a")]).call("slow"))
    await entered.wait()
    assert await value_at(box, "b") == "b"
    leave.set()
    await call
    await until(lambda: "closing a" in events)
    asyncio.get_running_loop().call_soon(may_close.set)
    await box.close()
    assert events == ["returned", "closing a", "closed a", "closing b", "closed b"]


async def test_a_build_outlives_a_cancelled_first_caller():
    started, finish, builds = asyncio.Event(), asyncio.Event(), []

    @lifetime("identity")
    async def pool(at=IgnoreDepends(org)):
        builds.append(at)
        started.set()
        await finish.wait()
        return at

    box = box_of(pool)
    first = asyncio.create_task(value_at(box, "a"))
    await started.wait()
    first.cancel()
    await asyncio.wait([first])
    finish.set()
    assert (await value_at(box, "a"), builds) == ("a", ["a"])


@each_generator
async def test_nothing_of_an_evicted_tenant_stays_referenced(kind):
    pools, references = Pools(kind), []

    @lifetime("identity")
    def seat(pool=IgnoreDepends(pools.loader), given=IgnoreDepends(region)):
        references.extend([weakref.ref(own := Pool("seat")), weakref.ref(given), weakref.ref(pool)])
        yield own

    async with box_of(described(seat), held=1) as box:
        for at, evicted in (("a", 0), ("a", 2), ("b", 6)):
            assert await value_at(box, at, region.bind(Pool("given"))) == "pool of seat"
            for _ in range(20):  # An async value's task takes a few passes of the loop to end.
                await asyncio.sleep(0)
            gc.collect()
            assert [reference() for reference in references[:evicted]] == [None] * evicted


@each_generator
@pytest.mark.parametrize("seed", range(3))
async def test_no_call_gets_another_orgs_value_or_a_closed_one(seed, kind):
    chance, pools = random.Random(seed), Pools(kind)
    loaders = [
        pools.loader,
        lifetime("identity")(lambda pool=IgnoreDepends(pools.loader), who=IgnoreDepends(user): pool),
        lifetime("session")(lambda pool=IgnoreDepends(pools.loader): pool),
    ]

    def tools(number, loader):
        @view_action(name=f"awaits{number}")
        async def awaits(passes: int, pool=IgnoreDepends(loader)):
            for _ in range(passes):
                await asyncio.sleep(0)
            return [pool.org, pool.is_open]

        @view_action(name=f"blocks{number}")
        def blocks(passes: int, pool=IgnoreDepends(loader)):
            return [pool.org, pool.is_open]

        return [awaits, blocks]

    async def visit(visits):
        for at, who, tool, passes in visits:
            with scope([org.bind(at), user.bind(who)]):
                result = await box.call(tool, {"passes": passes})
            assert result.value == [at, True], result.exception

    every = [tool for number, loader in enumerate(loaders) for tool in tools(number, loader)]
    async with Toolbox(tools=every, limits=Limits(held_identities=2)) as box:
        choices = ("abcdef", "xy", [tool.name for tool in box.tools.values()], range(8))
        await asyncio.gather(*(visit([list(map(chance.choice, choices)) for _ in range(25)]) for _ in range(8)))
    for at in "abcdef":
        assert pools.events.count(f"open {at}") == pools.events.count(f"close {at}") > 0


@each_generator
def test_an_async_value_ends_with_its_event_loop_and_a_sync_one_outlives_it(kind):
    pools = Pools(kind)
    box = box_of(described(pools.loader), held=1)
    assert [asyncio.run(value_at(box, at)) for at in "aab"] == ["pool of a", "pool of a", "pool of b"]
    asyncio.run(box.close())
    assert pools.events.count("open a") == pools.events.count("close a") == (1 if kind == "generator" else 2)
    assert pools.events[-1] == "close b"


async def test_a_value_serves_another_event_loop_while_its_own_runs():
    pools = Pools("async_generator")
    async with box_of(described(pools.loader), held=1) as box:
        assert await value_at(box, "a") == await asyncio.to_thread(asyncio.run, value_at(box, "a")) == "pool of a"
        assert pools.events == ["open a"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_builds_its_own_and_never_closes_its_parents(tmp_path):
    pools = Pools()
    box = box_of(described(pools.loader), held=1)
    asyncio.run(value_at(box, "a"))
    if (child := os.fork()) == 0:
        try:
            for at in "ba":
                asyncio.run(value_at(box, at))
            asyncio.run(box.close())
            (tmp_path / "events").write_text(", ".join(pools.events))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert (tmp_path / "events").read_text() == "open a, open b, open a, close b, close a"
    asyncio.run(box.close())
    assert pools.events == ["open a", "close a"]


def test_with_no_agent_it_lasts_for_one_call():
    pools = Pools()
    use = inject(described(pools.loader))
    with scope([org.bind("a")]):
        assert [use(), use()] == ["pool of a", "pool of a"]
    assert pools.events == ["open a", "close a"] * 2


def test_the_limit_must_be_positive():
    with pytest.raises(DeclarationError, match="`held_identities` must be a positive whole number"):
        Limits(held_identities=0)
