import pytest

from skills_di.messages import ModelCall, ModelReply
from skills_di.models import OpenAIChat, OpenAIResponses
from tests.models.asking import answered, ask, kept_native, user
from tests.support.fake_openai import FakeOpenAI, Raw, failure, script, sse

NATIVE_V1 = kept_native("v1")
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
PARTS = [{"type": "output_text", "text": "Looking.", "annotations": []}]
SAID = {
    "type": "message",
    "id": "msg_1",
    "role": "assistant",
    "phase": "commentary",
    "status": "completed",
    "content": PARTS,
}
CALLED = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "t", "arguments": "{}"}


async def replayed(fake, reply, name="m"):
    await ask(OpenAIResponses(name, base_url=fake.url), [user("hi"), *answered(reply), user("and?")])
    return [item for item in fake.requests[-1].body["input"][1:-1] if item["type"] != "function_call_output"]


async def test_reasoning_goes_back_to_its_own_model_only(stream):
    with FakeOpenAI(reasoning=True) as fake:
        model, history = OpenAIResponses("m", base_url=fake.url), [user(script([("t", {})]))]
        history += answered(await ask(model, history, stream=stream))
        for reader, config in [(model, {}), (model, {"model": "other"}), (OpenAIChat("m", base_url=fake.url), {})]:
            assert (await ask(reader, history, config=config)).text == '["done"]'
    assert ["opaque" in str(request.body) for request in fake.requests] == [False, True, False, False]


async def test_version_1_is_what_is_written(fake):
    fake.inject(Raw({"output": [THOUGHT, SAID, CALLED]}))
    assert (await ask(OpenAIResponses("m", base_url=fake.url))).native == NATIVE_V1


async def test_version_1_is_replayed_with_the_calls_as_repaired(fake):
    reply = ModelReply(text="Looking.", calls=[ModelCall("repaired", "t", "{}")], native=NATIVE_V1)
    assert await replayed(fake, reply) == [THOUGHT, SAID, CALLED | {"call_id": "repaired"}]


@pytest.mark.parametrize(
    ("text", "calls", "version"), [("Edited later.", 1, 1), ("Looking.", 0, 1), ("Looking.", 1, 2)]
)
async def test_reasoning_that_no_longer_fits_is_left_out(fake, text, calls, version):
    reply = ModelReply(text=text, calls=[ModelCall("c", "t", "{}")] * calls, native=NATIVE_V1 | {"version": version})
    items = await replayed(fake, reply)
    assert items[0] == {"type": "message", "role": "assistant", "content": text}
    assert len(items) == 1 + calls


async def test_reasoning_that_the_server_would_refuse_is_not_kept(fake):
    fake.inject(Raw({"output": [THOUGHT | {"encrypted_content": None}, SAID, THOUGHT]}))
    reply = await ask(OpenAIResponses("m", base_url=fake.url))
    kept = {"type": "message", "role": "assistant", "phase": "commentary", "content": "Looking."}
    assert await replayed(fake, reply) == [kept]


async def test_reasoning_that_another_account_cannot_read_is_dropped(fake):
    fake.inject(failure(400, "The encrypted content could not be verified."))
    reply = ModelReply(text="Looking.", calls=[ModelCall("c", "t", "{}")], native=NATIVE_V1)
    assert [item["type"] for item in await replayed(fake, reply)] == ["message", "function_call"]


async def test_commentary_is_no_part_of_the_answer_and_goes_back_with_a_calls_namespace(fake, stream):
    final = SAID | {"phase": "final_answer", "content": [{"type": "output_text", "text": "Paris"}]}
    output = [SAID, final, CALLED | {"namespace": "crm"}]
    events = [
        event
        for item in output[:2]
        for event in (
            {"type": "response.output_item.added", "item": item | {"content": []}},
            {"type": "response.output_text.delta", "delta": item["content"][0]["text"]},
        )
    ]
    done = {"type": "response.completed", "response": {"output": output}}
    fake.inject(sse(*events, done) if stream else Raw({"output": output}))
    reply = await ask(OpenAIResponses("m", base_url=fake.url), stream=stream)
    assert (reply.text, reply.native) == ("Paris", kept_native("commentary_v1"))
    sent = await replayed(fake, reply)
    assert [item.get("content") or item["namespace"] for item in sent] == ["Looking.", "Paris", "crm"]


async def test_chat_sends_a_vendors_reasoning_back_to_the_same_model_only(fake, stream):
    native, model = kept_native("chat_v1"), OpenAIChat("m", base_url=fake.url)
    calls = [
        {"id": id, "type": "function", "function": {"name": "t", "arguments": "{}"}} | extra
        for id, extra in zip("ab", native["calls"], strict=True)
    ]
    thought, sealed = native["message"]["reasoning_details"]
    deltas = [
        {"reasoning_content": "I should", "reasoning_details": [thought | {"text": "I should", "signature": None}]},
        {"reasoning_content": " look.", "reasoning_details": [thought | {"text": " look.", "signature": ""}]},
        {"reasoning_content": None, "reasoning_details": [thought | {"text": None}, sealed]},
        {"tool_calls": calls},
    ]
    whole = {"role": "assistant", "content": None, "tool_calls": calls, **native["message"]}
    events = sse(*({"choices": [{"delta": delta}]} for delta in deltas), "[DONE]")
    fine = Raw({"choices": [{"message": {"content": "ok"}}]})
    fake.inject(events if stream else Raw({"choices": [{"message": whole}]}), fine)
    reply = await ask(model, stream=stream)
    assert reply.native == native
    history = [user("hi"), *answered(reply)]
    await ask(model, history)
    assert fake.requests[1].body["messages"][1] == whole
    # The scripted server, like OpenAI's, refuses these fields.
    await ask(model, history, config={"model": "other"})
    await ask(OpenAIResponses("m", base_url=fake.url), history)
    assert [b"signed" in request.raw for request in fake.requests] == [False, True, False, False]
    # So it also stands for a server that gives reasoning and will not take it back.
    for _ in range(2):
        await ask(model, history)
    assert [b"signed" in request.raw for request in fake.requests[4:]] == [True, False, False]
