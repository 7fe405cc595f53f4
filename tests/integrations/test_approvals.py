import pytest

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


async def test_a_call_that_has_changed_since_it_was_approved_is_refused():
    loaded = iter([None, "everyone"])

    @tool_method(approval=True)
    def send(to: str | None = Depends(lambda: next(loaded))):
        raise AssertionError("it ran")

    toolbox = Toolbox(tools=[send])
    question = await ask(OpenQuestions(), toolbox, "t", "send", {})
    assert "is for another call" in (await question.run_approved(toolbox, "send", {})).content


async def test_looking_ahead_runs_nothing(view, clinic):
    assert (await would_ask(view, "book", MONDAY)).arguments["day"] == "Monday"
    assert await would_ask(view, "annotate", {"note": "x"}) is None
    assert await would_ask(view, "book", {"day": []}) is None
    assert clinic.entered == []
