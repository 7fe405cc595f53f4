import json
from pathlib import Path

import pytest

from skills_di.messages import ModelCall, ModelReply
from skills_di.models import OpenAIChat, OpenAIResponses
from tests.models.asking import answered, ask, user
from tests.support.fake_openai import FakeOpenAI, Raw, script

NATIVE_V1 = json.loads(Path(__file__).with_name("native_v1.json").read_text())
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
