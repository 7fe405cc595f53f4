from datetime import date

import pytest

from skills_di.errors import ModelError, UsageError
from skills_di.messages import ModelCall, ModelReply, ModelRequest
from skills_di.testing import ScriptedModel, call

HELLO = ModelRequest(messages=[{"role": "user", "content": "hello"}])


async def test_plays_each_kind_of_step_in_order():
    async def later(request):
        return call("c")

    cut = ModelReply(text="cu", truncated=True)
    steps = call("a", name="x", day=date(2030, 1, 2)), [call("a"), call("b")], cut, later, lambda r: r.system + "!"
    with ScriptedModel(*steps, "done") as model:
        replies = [await model.reply(HELLO) for _ in range(6)]
    assert replies == [
        ModelReply(calls=(ModelCall("call_1", "a", '{"name":"x","day":"2030-01-02"}'),)),
        ModelReply(calls=(ModelCall("call_2", "a", "{}"), ModelCall("call_3", "b", "{}"))),
        cut,
        ModelReply(calls=(ModelCall("call_4", "c", "{}"),)),
        ModelReply(text="!"),
        ModelReply(text="done"),
    ]


async def test_raises_an_exception_step_and_goes_on():
    model = ScriptedModel(ModelError("busy", 429), "ok")
    with pytest.raises(ModelError, match="busy"):
        await model.reply(HELLO)
    assert (await model.reply(HELLO)).text == "ok"


async def test_streams_text_in_pieces():
    pieces = []
    await ScriptedModel(" one two\nthree").reply(HELLO, pieces.append)
    assert pieces == [" ", "one ", "two\n", "three"]


async def test_keeps_requests_as_they_were():
    messages = [{"role": "user", "content": "before"}]
    model = ScriptedModel("ok")
    await model.reply(ModelRequest(messages=messages))
    messages[0]["content"] = "after"
    messages.append({"role": "assistant", "content": "ok"})
    assert model.requests[0].messages == [{"role": "user", "content": "before"}]


async def test_an_unexpected_request_fails_even_if_its_error_is_swallowed():
    model = ScriptedModel()
    with pytest.raises(AssertionError, match=r"request 1, but its script has 0 step.*hello"):
        await model.reply(HELLO)
    with pytest.raises(AssertionError, match="1 request"):
        model.assert_done()


def test_unused_steps_fail_but_never_mask_another_error():
    with pytest.raises(AssertionError, match=r"1 unused.*spare"), ScriptedModel("spare"):
        pass
    with pytest.raises(KeyError), ScriptedModel("spare"):
        raise KeyError


@pytest.mark.parametrize("step", [42, [], ["text"], lambda request: None])
async def test_refuses_what_is_no_step(step):
    with pytest.raises(UsageError, match="not a step"):
        await ScriptedModel(step).reply(HELLO)
