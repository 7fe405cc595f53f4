"""A long-lived value is never one that was built from another tenant's bindings, or from replaced ones."""

import asyncio
import gc
import logging
import os
import threading
import weakref
from contextvars import ContextVar
from itertools import count

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, SkillSet, Toolbox, inject, lifetime, scope, view_action
from skills_di.errors import DeclarationError
from tests.agent.scripts import Follower, ask, step, tenant
from tests.injection.test_lifetimes import tools_using, value

role = Implicit[str]("role", default="nobody")
raw_role = ContextVar("raw_role", default="nobody")
each_tool = pytest.mark.parametrize("tool", ["awaits", "blocks"])


def role_name():
    return "nobody"


@inject
def injected_role(name=IgnoreDepends(role)):
    return name


def readers(owner):
    """Ways in which a long-lived loader can come to hold the role."""
    below = lifetime(owner)(lambda: role.get())
    ways = {
        "declared": lambda name=IgnoreDepends(role): name,
        "by a loader": lambda name=IgnoreDepends(lambda inner=IgnoreDepends(role): inner): name,
        "by get": lambda: role.get(),
        "by an injected function": lambda: injected_role(),
        "by another kept value": lambda name=IgnoreDepends(below): name,
    }
    return [pytest.param(lifetime(owner)(loader), id=name) for name, loader in ways.items()]


GIVING = {
    "bound": role.bind,
    "a fresh lambda": lambda name: {role: lambda: name},
    "a loader of a loader": lambda name: {role: lambda inner=IgnoreDepends(lambda: name): inner},
}


@each_tool
@pytest.mark.parametrize("give", GIVING.values(), ids=GIVING)
@pytest.mark.parametrize("loader", readers("session"))
@pytest.mark.parametrize("by_caller", [False, True])
async def test_a_sessions_value_follows_the_role(loader, give, tool, by_caller):
    agent = SkillsAgent(model=Follower(), tools=tools_using(loader))
    for name in ("admin", "guest", "admin"):
        with scope([give(name)] if by_caller else []):
            assert await ask(agent.session("s", scopes=[] if by_caller else [give(name)]), step(tool)) == [name]


@each_tool
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_sessions_value_is_built_again_only_when_one_loader_gives_another_role(tool, is_async):
    roles, events = {"now": "admin"}, []

    async def look_up_async():
        return roles["now"]

    @lifetime("session")
    def client(name=IgnoreDepends(role)):
        events.append(f"open {name}")
        yield name
        events.append(f"close {name}")

    look_up = look_up_async if is_async else lambda: roles["now"]
    view = Toolbox(tools=tools_using(client), scopes={role: look_up}).scoped()
    assert [await value(view, tool), await value(view, tool)] == ["admin", "admin"]
    roles["now"] = "guest"
    assert await value(view, tool) == "guest"
    await view.close()
    assert sorted(events) == ["close admin", "close guest", "open admin", "open guest"]


async def test_a_sessions_value_follows_replaced_loaders_and_declared_context_variables():
    by_loader = lifetime("session")(lambda name=IgnoreDepends(role_name): name)
    agent = SkillsAgent(model=Follower(), tools=tools_using(by_loader))
    view = Toolbox(tools=tools_using(lifetime("session")(lambda name=IgnoreDepends(raw_role.get): name))).scoped()
    for name in ("admin", "guest"):
        for replaced in (role_name, by_loader):
            assert await ask(agent.session("s", scopes={replaced: lambda name=name: name}), step("awaits")) == [name]
        raw_role.set(name)
        assert await value(view) == name


async def test_a_loader_of_an_object_does_not_have_a_sessions_value_built_for_every_call():
    client, built = Implicit[object]("client"), []
    kept = lifetime("session")(lambda given=IgnoreDepends(client): built.append(given) or len(built))
    view = Toolbox(tools=tools_using(kept), scopes={client: lambda: object()}).scoped()
    assert [await value(view), await value(view, "blocks")] == [1, 1]


def counter(currency=IgnoreDepends(role_name), _=IgnoreDepends(role)):
    return count(1)


counts = view_action(name="count")(lambda numbers=IgnoreDepends(lifetime("session")(counter)): next(numbers))


@pytest.mark.parametrize(
    "scopes",
    [
        lambda name="USD": {role_name: lambda: name},
        lambda name="clerk": {role: lambda: name},
        lambda tokens=count(): {role: lambda: f"minted {next(tokens)}"},
    ],
    ids=["a loader", "an implicit", "a new token each time"],
)
async def test_a_sessions_value_outlasts_each_requests_fresh_lambda(scopes):
    agent = SkillsAgent(model=Follower(), tools=[counts])
    assert [await ask(agent.session("s", scopes=scopes()), step("count")) for _ in range(3)] == [["1"], ["2"], ["3"]]


async def test_a_scope_inside_a_tool_gets_its_own_value_and_leaves_the_sessions():
    async def as_admin():
        with scope([role.bind("admin")]):
            return counts()

    view = Toolbox(tools=[counts, as_admin]).scoped()
    assert [(await view.call(name)).value for name in ("count", "count", "as_admin", "count")] == [1, 2, 1, 3]


class Principal:
    def __init__(self, name):
        self.name = name


async def test_a_sessions_value_follows_what_an_object_holds():
    principal, rights, now = Implicit[Principal]("principal"), Implicit[dict]("rights"), {"name": "admin"}
    kept = lifetime("session")(lambda who=IgnoreDepends(principal): who.name)
    loaded = Toolbox(tools=tools_using(kept), scopes={principal: lambda: Principal(now["name"])}).scoped()
    bound = Toolbox(tools=tools_using(lifetime("session")(lambda: rights.get()["name"]))).scoped()
    for now["name"] in ("admin", "guest"):
        with scope([rights.bind(now)]):
            assert [await value(loaded), await value(bound)] == [now["name"]] * 2


def tenant_or_nobody():
    try:
        return tenant.get()
    except LookupError:
        return "nobody"


async def test_an_implicit_that_was_found_unbound_counts_as_read():
    box = Toolbox(tools=tools_using(lifetime("agent")(lambda: tenant_or_nobody())))
    assert "it reads `tenant`" in str((await box.scoped([tenant.bind(1)]).call("awaits")).exception)


async def test_a_context_variable_that_a_loader_reads_in_its_body_counts():
    def boxed(owner):
        return Toolbox(
            tools=tools_using(lifetime(owner)(lambda name=IgnoreDepends(lambda: raw_role.get()): name))
        ).scoped()

    raw_role.set("admin")
    assert await value(boxed("session")) == "admin"
    assert "it reads `raw_role`" in str((await boxed("agent").call("awaits")).exception)


async def test_what_a_log_filter_reads_does_not_count():
    logger = logging.Logger("pool")
    logger.addFilter(lambda record: role.get() == "never")
    box = Toolbox(tools=tools_using(lifetime("agent")(lambda: logger.error("connecting") or "pool")))
    assert await value(box.scoped([role.bind("admin")])) == "pool"


async def test_an_override_that_a_shared_value_ignores_is_warned_of(caplog):
    @lifetime("agent")
    def shared_by_all(name=IgnoreDepends(role_name)):
        return name

    assert await value(Toolbox(tools=tools_using(shared_by_all)).scoped({role_name: lambda: "admin"})) == "nobody"
    assert "overrides `role_name`, but `shared_by_all` is shared" in caplog.text


async def test_a_sessions_value_does_not_keep_its_first_callers_request_alive():
    request, held = Implicit[Principal]("request"), Principal("first")
    view, reference = Toolbox(tools=[counts]).scoped(), weakref.ref(held)
    with scope([request.bind(held)]):
        await view.call("count")
    del held
    await view.call("count")
    gc.collect()
    assert reference() is None


async def test_a_replaced_value_closes_before_the_next_is_built():
    events = []

    @lifetime("session")
    def exclusive(name=IgnoreDepends(role)):
        events.append(f"open {name}")
        yield
        events.append(f"close {name}")

    view = Toolbox(tools=tools_using(exclusive)).scoped()
    for name in "ab":
        with scope([role.bind(name)]):
            await value(view)
    assert events == ["open a", "close a", "open b"]


async def test_a_callers_replacement_that_wraps_a_sessions_value_is_applied_once():
    kept = lifetime("session")(lambda: "kept")
    view = Toolbox(tools=tools_using(kept)).scoped()
    with scope({kept: lambda beneath=IgnoreDepends(kept): f"wrapped {beneath}"}):
        assert await value(view) == "wrapped kept"
    assert await value(view) == "kept"


async def test_a_replaced_value_closes_when_the_last_call_that_uses_it_ends():
    closed, inside, leave = [], asyncio.Event(), asyncio.Event()

    @lifetime("session")
    def client(name=IgnoreDepends(role)):
        yield name
        closed.append(name)

    @view_action
    async def hold(name=IgnoreDepends(client)):
        inside.set()
        await leave.wait()
        return name

    view = Toolbox(tools=[hold, *tools_using(client)]).scoped()
    with scope([role.bind("admin")]):
        holding = asyncio.create_task(view.call("hold"))
    await inside.wait()
    with scope([role.bind("guest")]):
        assert (await value(view), closed) == ("guest", [])
    leave.set()
    assert ((await holding).value, closed) == ("admin", ["admin"])


async def test_a_session_behind_another_agent_is_built_from_the_callers_bindings():
    kept = lifetime("session")(lambda name=IgnoreDepends(role), other=IgnoreDepends(role_name): f"{name} {other}")
    helper = SkillsAgent(model=Follower(), tools=tools_using(kept), name="helper")
    view = Toolbox(tools=[helper.as_tool()]).scoped([role.bind("admin"), {role_name: lambda: "own"}])
    assert (await view.call("helper", {"question": '[[["awaits", {}]]]'})).value == '["admin own"]'


@each_tool
@pytest.mark.parametrize("give", GIVING.values(), ids=GIVING)
@pytest.mark.parametrize("loader", readers("agent"))
async def test_an_agents_value_never_has_the_default_in_place_of_a_narrower_binding(loader, give, tool):
    box = Toolbox(tools=tools_using(loader))
    for _ in ("before it is built", "after"):
        error = (await box.scoped([give("admin")]).call(tool)).exception
        assert isinstance(error, DeclarationError) and "it reads `role`, which has another value" in str(error)
        assert await value(box, tool) == await value(box.scoped([give("nobody")]), tool) == "nobody"


async def test_a_turn_is_refused_before_its_first_request_with_the_chain():
    @lifetime("agent")
    def client(name=IgnoreDepends(role)): ...

    through_a_session = lifetime("session")(lambda shared=IgnoreDepends(client): shared)
    for loader in (client, through_a_session):
        session = SkillsAgent(model=Follower(), tools=tools_using(loader)).session(scopes=[role.bind("admin")])
        with pytest.raises(DeclarationError, match=r"(?s)client\(name\).*Implicit `role`.*Shorten its lifetime"):
            await ask(session)
        assert session.messages == []


async def test_an_agents_value_never_has_a_context_variables_default_in_place_of_the_callers():
    box = Toolbox(tools=tools_using(lifetime("agent")(lambda name=IgnoreDepends(raw_role.get): name)))
    assert await value(box) == "nobody"
    raw_role.set("admin")
    assert "it reads `raw_role`" in str((await box.call("awaits")).exception)


@pytest.mark.parametrize("loader", [lambda who=IgnoreDepends(tenant): who, lambda: tenant.get()])
async def test_an_agents_value_serves_only_the_identity_that_its_loader_first_gave(loader):
    job = {"tenant": "1"}
    box = Toolbox(tools=tools_using(lifetime("agent")(loader)), scopes={tenant: lambda: job["tenant"]})
    assert [int(await value(box)), int(await value(box))] == [1, 1]
    job["tenant"] = "2"
    assert "it reads `tenant`" in str((await box.call("awaits")).exception)


async def test_a_skills_setup_may_read_a_default_that_sessions_override():
    class Greeter(SkillSet):
        async def setup(self):
            self.name = role.get()

        @view_action
        def both(self):
            return [self.name, role.get()]

    assert (await Toolbox(skills=[Greeter]).scoped([role.bind("admin")]).call("both")).value == ["nobody", "admin"]


async def test_a_view_that_is_dropped_as_its_toolbox_closes_is_cleaned_up_once(caplog):
    closing, go_on, closed = threading.Event(), threading.Event(), []

    @lifetime("session")
    def client():
        yield
        closing.set()
        go_on.wait(30)
        closed.append(1)

    box = Toolbox(tools=tools_using(client))
    await value(box.scoped())
    gc.collect()
    assert await asyncio.to_thread(closing.wait, 30)
    closer = asyncio.create_task(box.close())
    for _ in range(5):
        await asyncio.sleep(0)
    go_on.set()
    await closer
    assert (closed, caplog.text) == ([1], "")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("is_async", [False, True])
def test_a_forked_child_builds_its_own_values_and_never_closes_its_parents(is_async, tmp_path):
    def connection():
        opened_by = os.getpid()
        try:
            yield opened_by
        finally:
            (tmp_path / f"{opened_by} closed by {os.getpid()}").touch()

    async def async_connection(opened_by=IgnoreDepends(connection)):
        yield opened_by

    agent = SkillsAgent(
        model=Follower(), tools=tools_using(lifetime("agent")(async_connection if is_async else connection))
    )
    parent, question = os.getpid(), '[[["blocks", {}]]]'
    assert agent.session().answer_sync(question) == f'["{parent}"]'
    if (child := os.fork()) == 0:
        try:
            (tmp_path / agent.session().answer_sync(question)).touch()
            asyncio.run(agent.close())
            gc.collect()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert {path.name for path in tmp_path.iterdir()} == {f'["{child}"]', f"{child} closed by {child}"}
    assert agent.session().answer_sync(question) == f'["{parent}"]'
    asyncio.run(agent.close())
