"""Spans and metrics, read with OpenTelemetry's own SDK. The models are scripted."""

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, view_action
from skills_di.errors import DeclarationError, ModelError
from skills_di.messages import ModelReply, Usage
from skills_di.models import Fallback, OpenAIChat
from skills_di.testing import ScriptedModel, call
from tests.support.fake_openai import FakeOpenAI
from tests.support.telemetry import Telemetry

tenant = Implicit[str]("telemetry_tenant", identity=True)


@view_action
def count(limit: int) -> int:
    return limit


async def test_a_chat_span_describes_the_reply_and_the_metrics_count_it():
    telemetry, usage = Telemetry(), Usage(1, 70, 30, cached_tokens=50, reasoning_tokens=20, cache_write_tokens=10)
    reply = ModelReply(text="Hi.", usage=usage, id="reply-1", model="exact", finish_reason="stop")
    agent = SkillsAgent(model=ScriptedModel(reply), tracing=telemetry.providers)
    await agent.session("a").answer("Hello")

    [span] = telemetry.spans("chat scripted")
    found = {name.removeprefix("gen_ai."): value for name, value in span.attributes.items()}
    assert {name: value for name, value in found.items() if name.startswith(("usage", "response"))} == {
        "response.id": "reply-1",
        "response.model": "exact",
        "response.finish_reasons": ("stop",),
        "usage.input_tokens": 70,
        "usage.output_tokens": 30,
        "usage.cache_read.input_tokens": 50,
        "usage.cache_creation.input_tokens": 10,
        "usage.reasoning.output_tokens": 20,
    }
    tokens = {point.attributes["gen_ai.token.type"]: point.sum for point in telemetry.points("token.usage")}
    assert tokens == {"input": 70, "output": 30}
    [duration] = telemetry.points("operation.duration")
    assert (duration.count, "gen_ai.conversation.id" in duration.attributes) == (1, False)
    assert telemetry.points("operation.time_to_first_chunk") == []


async def test_each_model_of_a_fallback_has_its_span_and_a_stream_times_its_first_text():
    def refuse(request):
        raise ModelError("overloaded", 529)

    telemetry = Telemetry()
    with FakeOpenAI() as fake:
        model = Fallback(ScriptedModel(refuse), OpenAIChat("second", base_url=fake.url))
        async with (
            SkillsAgent(model=model, tracing=telemetry.providers) as agent,
            agent.session().stream("Hi") as events,
        ):
            [event async for event in events]

    [failed], [served] = telemetry.spans("chat scripted"), telemetry.spans("chat second")
    assert failed.attributes["error.type"] == "ModelError"
    assert f"//{served.attributes['server.address']}:{served.attributes['server.port']}" in fake.url
    [first] = telemetry.points("operation.time_to_first_chunk")
    assert first.sum == served.attributes["gen_ai.response.time_to_first_chunk"] > 0
    durations = telemetry.points("operation.duration")
    assert [point.attributes.get("error.type") for point in durations] == ["ModelError", None]


async def test_a_refused_call_has_a_span_without_the_models_text():
    telemetry = Telemetry()
    withheld = view_action(name="withheld", when=False)(lambda: None)
    model = ScriptedModel([call("made_up"), call("withheld"), call("count", limit="my words")], "Done.")
    await SkillsAgent(model=model, tools=[count, withheld], tracing=telemetry.providers).session().answer("Go")

    [turn] = [span for span in telemetry.spans() if span.name.startswith("invoke_agent")]
    refused = [*telemetry.spans("execute_tool _OTHER"), *telemetry.spans("execute_tool count")]
    assert [(span.parent, "error.type" in span.attributes) for span in refused] == [(turn.context, True)] * 3
    assert not any(text in span.to_json() for span in telemetry.spans() for text in ("made_up", "my words"))


async def test_a_url_from_a_tenants_loader_is_in_no_span_or_metric():
    telemetry = Telemetry()
    with FakeOpenAI() as fake:

        def url(who: str = IgnoreDepends(tenant)) -> str:
            return fake.url

        async with SkillsAgent(model=OpenAIChat("own", base_url=url), tracing=telemetry.providers) as agent:
            await agent.session(scopes=[tenant.bind("north")]).answer("Hello")

    [span], [point] = telemetry.spans("chat own"), telemetry.points("operation.duration")
    assert "server.address" not in {**span.attributes, **point.attributes}


def test_a_tuple_of_another_length_is_refused():
    with pytest.raises(DeclarationError, match="meter provider"):
        SkillsAgent(model=ScriptedModel(), tracing=(True,))
