"""A FastAPI app's dependencies as loaders."""

import asyncio
import threading
from contextvars import copy_context
from dataclasses import dataclass
from typing import Annotated

import httpx2
import pytest
from fastapi import (
    BackgroundTasks,
    Body,
    Cookie,
    Depends,
    FastAPI,
    File,
    Form,
    Header,
    Path,
    Query,
    Request,
    Response,
    Security,
    WebSocket,
)
from fastapi.requests import HTTPConnection
from fastapi.security import APIKeyHeader, OAuth2PasswordBearer, SecurityScopes

from skills_di import IgnoreDepends, SkillsAgent, Toolbox, inject, lifetime, scope, view_action
from skills_di.errors import DeclarationError, UnboundError
from skills_di.injection.settings import Setting, is_loader
from skills_di.testing import ScriptedModel

bearer = OAuth2PasswordBearer(tokenUrl="token")
NEEDS_REQUEST = "needs the HTTP request"


def get_current_user(token: Annotated[str, Depends(bearer)]) -> str:
    return token.removeprefix("token-of-")


CurrentUser = Annotated[str, Security(get_current_user, scopes=["read"])]


@view_action
def whoami(user: CurrentUser, token: str = "") -> str:
    return user


def box_with(marker):
    """Its one tool has a visible `value`, which no dependency's `value` may take from the model."""

    @view_action
    async def show(value: str = "", found=marker):
        return found

    return Toolbox(tools=[show])


async def refusal_of(box):
    result = await box.call("show", {"value": "forged"})
    assert isinstance(result.exception, UnboundError)
    return str(result.exception)


async def test_dependencies_serve_a_route_and_a_tool_for_two_users_at_once():
    app, both, closed = FastAPI(), asyncio.Barrier(2), []

    def get_db(user: CurrentUser):
        yield {"owner": user}
        closed.append(user)

    class Orders:
        def __init__(self, db: Annotated[dict, Depends(get_db)], limit: int = 3):
            self.text = f"{limit} of {db['owner']}"

    @view_action
    async def orders(found: Annotated[Orders, Depends()], limit: int = 0) -> str:
        await both.wait()
        return found.text

    box = Toolbox(tools=[orders])
    assert list(box.schemas()[0]["function"]["parameters"]["properties"]) == ["limit"]

    @app.get("/")
    async def route(user: CurrentUser, found: Orders = Depends()):
        with scope({get_current_user: lambda: user}):
            return [found.text, (await box.call("orders", {"limit": 99})).value]

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1") as client:
        asked = (client.get("/", headers={"Authorization": f"Bearer token-of-{name}"}) for name in ("ann", "bob"))
        assert [reply.json() for reply in await asyncio.gather(*asked)] == [["3 of ann"] * 2, ["3 of bob"] * 2]
    assert sorted(closed) == ["ann", "ann", "bob", "bob"]


async def test_without_an_override_the_error_draws_the_chain_before_any_request():
    model = ScriptedModel()
    with pytest.raises(UnboundError, match=f"tool `whoami` {NEEDS_REQUEST}.*`OAuth2PasswordBearer`") as caught:
        await SkillsAgent(model=model, tools=[whoami]).answer("Who am I?")
    for part in ("whoami(user)", "-> get_current_user(token)", "-> the HTTP request", "Override that dependency"):
        assert part in str(caught.value)
    assert not model.requests


async def test_a_security_scheme_can_itself_be_overridden():
    with scope({bearer: lambda: "token-of-ann"}):
        assert (await Toolbox(tools=[whoami]).call("whoami", {"token": "token-of-bob"})).value == "ann"


def request_readers():
    for kind in (Request, WebSocket, HTTPConnection, Response, BackgroundTasks, SecurityScopes):

        def typed(value: kind): ...

        yield pytest.param(typed, id=kind.__name__)
    for field in (Header, Cookie, Query, Path, Body, Form, File):

        def annotated(other: int, value: Annotated[str, field()] = "default"): ...

        yield pytest.param(annotated, id=f"Annotated-{field.__name__}")
        yield pytest.param(lambda value=field(): value, id=field.__name__)
    yield pytest.param(lambda value=Header(None): value, id="Header-with-default")
    yield pytest.param(APIKeyHeader(name="key"), id="APIKeyHeader")


@pytest.mark.parametrize("marker", [Depends, IgnoreDepends])
@pytest.mark.parametrize("reader", list(request_readers()))
async def test_a_part_of_the_request_is_never_the_models(marker, reader):
    box = box_with(marker(reader))
    assert NEEDS_REQUEST in await refusal_of(box)
    with scope({reader: lambda: "real"}):
        assert (await box.call("show", {"value": "forged"})).value == "real"


async def test_an_unmarked_parameter_is_a_query_parameter_only_beneath_fastapis_marker():
    def item(value: str):
        return value

    assert (await box_with(IgnoreDepends(item)).call("show", {"value": "given"})).value == "given"
    for marker in (
        Depends(item),
        Depends(lambda below=IgnoreDepends(item): below),
        IgnoreDepends(lambda ours=IgnoreDepends(item), theirs=Depends(item): theirs),
    ):
        assert "`item` reads it" in await refusal_of(box_with(marker))


async def test_a_replacement_is_read_as_fastapi_would_read_it():
    box = box_with(Depends(get_current_user))
    with scope({get_current_user: lambda name=Depends(lambda: "ann"): name}):
        assert (await box.call("show")).value == "ann"
    for replacement in (lambda value=Header("x"): value, lambda value: value):
        with scope({get_current_user: replacement}):
            assert NEEDS_REQUEST in await refusal_of(box)


async def test_a_long_lived_loader_that_reads_the_request_is_unbound():
    @lifetime("agent")
    def client(request: Request): ...

    assert NEEDS_REQUEST in await refusal_of(box_with(Depends(client)))


async def test_an_optional_request_keeps_its_default_only_in_a_plain_loader():
    def origin(request: Request = None):
        return "web" if request else "elsewhere"

    assert (await box_with(IgnoreDepends(origin)).call("show")).value == "elsewhere"
    assert NEEDS_REQUEST in await refusal_of(box_with(Depends(origin)))


async def test_annotations_may_be_strings_that_name_locals():
    def shout(user: "CurrentUser"):
        return user.upper()

    @view_action
    def loud(name: "Annotated[str, Depends(shout)]") -> str:
        return name

    with scope({get_current_user: lambda: "ann"}):
        assert (await Toolbox(tools=[loud]).call("loud")).value == "ANN"


def test_python_code_may_pass_a_real_request_to_a_loader():
    def method(request: Request) -> str:
        return request.method

    @inject
    def handle(request: Request, found: str = IgnoreDepends(method)) -> str:
        return found

    assert handle(Request({"type": "http", "method": "PUT"})) == "PUT"


async def test_sync_dependencies_get_a_thread_and_nothing_is_cast_or_cached_unasked():
    numbers = iter("123")

    def number():
        return next(numbers)

    async def here():
        yield threading.get_ident()

    @inject
    async def read(
        first: int = Depends(number),
        again: int = Depends(number),
        fresh: int = Depends(number, use_cache=False),
        sync: int = Depends(threading.get_ident),
        on_loop: int = Depends(here),
    ):
        return first, again, fresh, sync == threading.get_ident(), on_loop == threading.get_ident()

    assert await read() == ("1", "1", "2", False, True)


def test_the_last_dependency_in_annotated_wins():
    @inject
    def read(user: Annotated[CurrentUser, Depends(lambda: "guest")]) -> str:
        return user

    assert read() == "guest"


async def test_a_lifespan_dependency_lasts_as_long_as_the_toolbox():
    events = []

    async def pool():
        events.append("open")
        yield "pool"
        events.append("close")

    async with box_with(Depends(pool, scope="lifespan")) as box:
        assert [(await box.call("show")).value for _ in range(2)] == ["pool", "pool"]
        assert events == ["open"]
    assert events == ["open", "close"]


async def test_a_setting_takes_fastapis_marker():
    assert is_loader(Depends(get_current_user))
    setting = Setting(Depends(get_current_user), "prompt")
    with pytest.raises(UnboundError, match=NEEDS_REQUEST):
        await setting.load(copy_context())
    with scope({bearer: lambda: "token-of-ann"}):
        assert await setting.load(copy_context()) == "ann"
    with pytest.raises(DeclarationError, match="nothing to call"):
        Setting(Depends(), "prompt")


def own_header(agent: str = Header("none")): ...
def own_query(limit: Annotated[int, Query()]): ...
def inside_a_union(user: Annotated[str, Depends(get_current_user)] | None = None): ...
def twice(user: CurrentUser = IgnoreDepends(get_current_user)): ...
def unannotated(user=Depends()): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (own_header, "only FastAPI resolves"),
        (own_query, "only FastAPI resolves"),
        (inside_a_union, "marker inside its type"),
        (twice, "more than one marker"),
        (unannotated, "nothing to call"),
    ],
)
def test_unsound_tools_are_refused(function, message):
    with pytest.raises(DeclarationError, match=message):
        Toolbox(tools=[view_action(function)])


def test_a_marker_on_a_field_of_a_visible_type_is_refused():
    @dataclass
    class Order:
        user: Annotated[str, Depends(get_current_user)]

    def place(order: Order): ...

    with pytest.raises(DeclarationError, match="has a marker inside it"):
        Toolbox(tools=[place])
