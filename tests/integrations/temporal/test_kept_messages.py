"""What a release's clients and workers sent is still read, with nothing lost."""

import json
from base64 import b64decode
from dataclasses import fields
from typing import get_args, get_type_hints

import pytest

from skills_di import File, Limits
from skills_di.events import Event, ToolProgress
from tests.integrations.temporal.clinic import patient
from tests.integrations.temporal.kept_messages import MESSAGES, messages_in
from tests.integrations.temporal.test_replay import KEPT
from tests.support.kept import lost_from

pytestmark = pytest.mark.temporal


@pytest.fixture(scope="module")
def wire():
    from skills_di.integrations.temporal import wire

    return wire


@pytest.fixture(scope="module")
def kept(wire):
    from temporalio.client import WorkflowHistory

    found = [json.loads(line) for line in MESSAGES.read_text().splitlines()]
    found += [each for recorded in KEPT for each in messages_in(WorkflowHistory.from_json("kept", recorded))]
    return [(getattr(wire, kind), message) for kind, message in found]


def test_every_message_is_read_and_would_be_written_the_same(wire, kept):
    for kind, message in kept:
        assert lost_from(message, json.loads(json.dumps(wire.pack(wire.unpack(kind, message))))) == []


def test_every_field_and_method_is_in_a_kept_message(wire, kept):
    for kind in (wire.Request, wire.Step, wire.Report):
        sent = {name for each, message in kept if each is kind for name in message}
        assert {field.name for field in fields(kind)} <= sent
    methods = {message["method"] for kind, message in kept if kind is wire.Request}
    assert methods == set(get_args(get_type_hints(wire.Request)["method"]))


def test_every_event_that_a_follower_gets_is_kept_and_read(kept):
    from skills_di.integrations.temporal.following import _ADAPTERS, _first_that_fit

    sent = [event for _, message in kept for event in message.get("events", ())]
    assert {event["kind"] for event in sent} == {kind.__name__ for kind in get_args(Event) if kind is not ToolProgress}
    read = [_ADAPTERS[event["kind"]].validate_python(event["fields"]) for event in sent]
    assert lost_from(sent, json.loads(json.dumps(_first_that_fit(read)))) == []


def test_a_question_keeps_its_file(wire, kept):
    from skills_di.integrations.temporal.questions import question_of

    message = next(message for _, message in kept if message.get("method") == "answer_with_files")
    text, file = question_of(wire.unpack(wire.Request, message), Limits())
    assert (text, file) == ("Pay this.", File(b"a,b", "text/csv", "bill.csv"))


def test_a_session_keeps_its_workflow_id_which_is_what_keeps_its_turns_apart():
    from skills_di.integrations.temporal import TemporalAgent

    started = KEPT[0]["events"][0]["workflowExecutionStartedEventAttributes"]
    agent = TemporalAgent(None, "clinic", task_queue=started["taskQueue"]["name"])
    assert agent.session("kept", scopes=[patient.bind(1)]).workflow_id == started["workflowId"]


def test_a_turn_is_known_by_its_memo(wire):
    memo = KEPT[-1]["events"][0]["workflowExecutionStartedEventAttributes"]["memo"]["fields"]
    assert json.loads(b64decode(memo[wire.METHOD_MEMO]["data"])) in wire.TURN_METHODS
