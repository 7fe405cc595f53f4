from itertools import count
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field

from skills_di import Depends, Toolbox, tool_method
from skills_di.integrations.approvals import OpenQuestions, call_or_ask, would_ask
from tests.integrations.clinic import patient

MONDAY = {"day": "Monday"}


@pytest.fixture
def view(toolbox):
    return toolbox.scoped([patient.bind(1)])


async def ask(questions, view, ticket, name="book", arguments=MONDAY):
    return await questions.put(view, ticket, name, arguments, await call_or_ask(view, name, arguments))


async def test_a_question_is_taken_once_by_its_own_identity_and_call(toolbox, view):
    questions = OpenQuestions()
    question = await ask(questions, view, "t")
    assert await questions.take(toolbox.scoped([patient.bind(2)]), "t", "book", MONDAY) is None
    assert await questions.take(view, "t", "annotate", MONDAY) is None
    assert await questions.take(view, "t", "book", {"day": "Friday"}) is None
    assert await questions.take(view, "t", "book", "{broken") is None
    assert await questions.take(view, "t", "book", '{"day": "Monday"}') is question
    assert await questions.take(view, "t", "book", MONDAY) is None


async def test_questions_expire_and_the_oldest_make_room(view):
    brief, small = OpenQuestions(seconds=0), OpenQuestions(most=2)
    for ticket in "abc":
        await ask(brief, view, ticket)
        await ask(small, view, ticket)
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

    toolbox, sent = Toolbox(tools=[send]), {"letter": {"text": "Hello"}}
    request = await call_or_ask(toolbox, "send", sent)
    question = await OpenQuestions().put(toolbox, "t", "send", sent, request)
    assert (await question.run_approved(toolbox, "send", sent)).value == request.call.arguments


async def test_a_policy_is_asked_again_about_an_approved_call():
    verdicts, runs = iter([True, False]), []
    send = tool_method(approval=True, name="send")(lambda: runs.append(1))
    toolbox = Toolbox(tools=[send], policy=lambda call: next(verdicts))
    question = await ask(OpenQuestions(), toolbox, "t", "send", {})
    assert "denied" in (await question.run_approved(toolbox, "send", {})).content
    assert runs == []


async def test_looking_ahead_runs_nothing(view, clinic):
    assert (await would_ask(view, "book", MONDAY)).call.arguments["day"] == "Monday"
    assert await would_ask(view, "annotate", {"note": "x"}) is None
    assert await would_ask(view, "book", {"day": []}) is None
    assert clinic.entered == []
