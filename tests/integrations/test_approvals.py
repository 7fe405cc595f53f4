from itertools import count
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from skills_di import Depends, Toolbox, tool_method
from skills_di.integrations.approvals import STALE, Questions
from skills_di.tools.hosting import view_of
from tests.integrations.clinic import patient

MONDAY = {"day": "Monday"}


@pytest.fixture
def view(toolbox):
    return view_of(toolbox.scoped([patient.bind(1)]))


async def approve(questions, view, ticket, name="book", arguments=MONDAY):
    return await questions.answer(view, ticket, name, arguments, approves=True)


async def test_a_question_is_answered_once_by_its_own_identity_and_call(toolbox, view, clinic):
    questions = Questions()
    await questions.call(view, "t", "book", MONDAY)
    for who, name, arguments in [
        (view_of(toolbox.scoped([patient.bind(2)])), "book", MONDAY),
        (view, "annotate", {"note": "needs no approval"}),
        (view, "book", {"day": "Friday"}),
        (view, "book", "{broken"),
    ]:
        assert (await approve(questions, who, "t", name, arguments)).content.endswith(STALE)
    assert (await approve(questions, view, "t", "book", '{"day": "Monday"}')).content == "Booked."
    assert (await approve(questions, view, "t")).content.endswith(STALE)
    assert clinic.entered == [("book", 1)]


async def test_questions_expire_and_the_oldest_make_room(view):
    brief, small = Questions(seconds=0), Questions(most=2)
    for ticket in "abc":
        await brief.call(view, ticket, "book", MONDAY)
        await small.call(view, ticket, "book", MONDAY)
    assert await brief.find(view, "c", "book", MONDAY) is None
    assert [await small.find(view, ticket, "book", MONDAY) is not None for ticket in "abc"] == [False, True, True]


async def test_an_approved_call_runs_with_the_values_that_were_shown():
    loaded = iter([None, "everyone"])

    class Letter(BaseModel):
        text: str
        number: int = Field(default_factory=count().__next__)

    @tool_method(approval=True)
    def send(
        letter: Letter,
        to: str | None = Depends(lambda: next(loaded)),
        cents: Annotated[int, AfterValidator(lambda amount: amount + 1)] = Depends(lambda: 5),
    ):
        return {"letter": letter.model_dump(), "to": to, "cents": cents}

    view, sent, questions = view_of(Toolbox(tools=[send])), {"letter": {"text": "Hello"}}, Questions()
    shown = await questions.call(view, "t", "send", sent)
    assert (await approve(questions, view, "t", "send", sent)).value == shown.arguments


async def test_a_policy_is_asked_again_about_an_approved_call():
    verdicts, runs, questions = iter([True, False]), [], Questions()
    send = tool_method(approval=True, name="send")(lambda: runs.append(1))
    view = view_of(Toolbox(tools=[send], policy=lambda call: next(verdicts)))
    await questions.call(view, "t", "send", {})
    assert (await approve(questions, view, "t", "send", {})).content == "Error: The call was denied, and did not run."
    assert runs == []


async def test_looking_ahead_runs_nothing(view, clinic):
    questions = Questions()
    assert await questions.ask_if_needed(view, "a", "book", MONDAY)
    assert not await questions.ask_if_needed(view, "b", "annotate", {"note": "x"})
    assert not await questions.ask_if_needed(view, "c", "book", {"day": []})
    assert (questions.tickets("book"), clinic.entered) == ({"a"}, [])
