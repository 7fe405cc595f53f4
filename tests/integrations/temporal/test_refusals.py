"""What is refused before anything reaches Temporal. The client is None, so sending anything would fail."""

from datetime import date

import pytest
from pydantic import SecretStr

from skills_di import Implicit, SkillsAgent, SkillsError, scope
from skills_di.errors import DeclarationError, LimitExceeded, ScopeMismatch, UsageError
from tests.support.services import free_port

pytestmark = pytest.mark.slow
owner = Implicit[int]("owner", identity=True)
note = Implicit[str]("note")


@pytest.fixture
def remote():
    from skills_di.integrations.temporal import TemporalAgent

    return TemporalAgent(None, "agent")


async def test_a_session_made_under_an_identity_is_never_used_without_it(remote):
    with scope([owner.bind(1)]):
        session = remote.session("s")
    with pytest.raises(ScopeMismatch, match="made where the identity `owner` was bound"):
        await session.answer("Hello")


@pytest.mark.parametrize(
    ("scopes", "words"),
    [
        ({date.today: lambda: date(2027, 1, 1)}, "code cannot travel"),
        ({owner: lambda: 4}, "code cannot travel"),
        ([Implicit[str]("key", secret=True).bind("hunter2222")], "`key` is secret"),
        ([Implicit[SecretStr]("wrapped").bind(SecretStr("hunter2222"))], "would not be the same"),
        ([Implicit("untyped").bind(date(2027, 1, 1))], "Declare its type"),
        ([Implicit("connection").bind(object())], "would not be the same"),
    ],
)
async def test_what_cannot_travel_is_refused_in_a_sessions_scope_and_in_the_callers(remote, scopes, words):
    with pytest.raises(UsageError, match=words) as raised:
        remote.session("s", scopes=scopes)
    with scope(scopes), pytest.raises(UsageError, match=words):
        await remote.session("s").answer("Hello")
    assert "hunter2222" not in str(raised.value)


async def test_input_that_is_too_large_is_refused(remote):
    session = remote.session("s")
    for attempt in (
        session.answer("x" * 1_600_000),
        session.answer("é" * 300_000),
        session.supply("id", ["x" * 1000] * 1600),
        session.deny("id", "x" * 1_600_000),
        remote.session("s", scopes=[note.bind("x" * 17_000)]).answer("Hello"),
    ):
        with pytest.raises(LimitExceeded, match="bytes as JSON"):
            await attempt


async def test_input_of_the_wrong_kind_is_refused(remote):
    session = remote.session("s")
    for attempt in (session.answer(None), session.approve(4), session.deny("id", 4), session.supply("id", object())):
        with pytest.raises(UsageError):
            await attempt
    for arguments in ({"id": ""}, {"id": None}, {"id": "s", "variables": {"day": date(2027, 1, 1)}}):
        with pytest.raises(UsageError):
            remote.session(**arguments)


def test_the_workflow_id_depends_on_the_identity_alone_however_it_is_bound(remote):
    mine = remote.session("s", scopes=[owner.bind(1)]).workflow_id
    with scope([owner.bind(1), note.bind("other")]):
        assert remote.session("s").workflow_id == mine
    assert mine not in (remote.session("s").workflow_id, remote.session("s", scopes=[owner.bind(2)]).workflow_id)


def test_another_format_version_is_refused():
    from skills_di.integrations.temporal.wire import Report, pack, unpack

    with pytest.raises(UsageError, match="format version 2"):
        unpack(Report, pack(Report()) | {"version": 2})


@pytest.mark.parametrize(
    ("agents", "words"),
    [
        ({"a": SkillsAgent()}, "in memory"),
        ({"a": SkillsAgent(store="sqlite://")}, "in memory"),
        ({"a": SkillsAgent}, "does not name one"),
        ({}, "by name"),
        ([SkillsAgent()], "by name"),
    ],
)
def test_a_worker_needs_named_agents_with_a_shared_store(agents, words):
    from skills_di.integrations.temporal import create_worker

    with pytest.raises(DeclarationError, match=words):
        create_worker(None, agents)


@pytest.mark.temporal
async def test_a_worker_says_when_there_is_no_server(tmp_path):
    from skills_di.integrations.temporal import run_worker

    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(SkillsError, match=f"cannot connect to Temporal at {address}"):
        await run_worker({"a": SkillsAgent(store=f"sqlite:///{tmp_path / 'store.db'}")}, address=address)


@pytest.mark.temporal
async def test_a_worker_says_when_there_is_no_such_namespace(temporal_address, tmp_path):
    from skills_di.integrations.temporal import run_worker

    agent = SkillsAgent(store=f"sqlite:///{tmp_path / 'store.db'}")
    with pytest.raises(SkillsError, match=f"cannot use the namespace 'nope' of Temporal at {temporal_address}"):
        await run_worker({"a": agent}, address=temporal_address, namespace="nope")
