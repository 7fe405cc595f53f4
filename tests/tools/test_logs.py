import functools

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    SkillSet,
    Toolbox,
    log_calls,
    scope,
    tool_method,
    view_action,
)
from skills_di.messages import ModelReply, Usage
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, call

tenant = Implicit[int]("tenant", identity=True)
key = Implicit[str]("key", secret=True)
HIDDEN = [tenant.bind(918273645), {key: lambda: "very-secret"}]


def region():
    return "north"


def connect(who=IgnoreDepends(tenant)):
    return f"connection of {who}"


class Records(SkillSet):
    @view_action
    def find(
        self, topic: str, limit: int = 5, where: str = Depends(region), db=IgnoreDepends(connect), k=IgnoreDepends(key)
    ):
        if topic == "fail":
            raise ValueError(db)
        return f"{topic} {k}"

    @tool_method
    async def both(self):
        return self.find("inner")


async def test_a_models_calls_are_recorded_with_their_sources_and_no_hidden_value(tmp_path):
    model = ScriptedModel(call("find", topic="x"), call("find", topic="fail"), call("find", who=1), "done")
    store = f"sqlite:///{tmp_path}/s.db"
    async with SkillsAgent(
        model=model, skills=[Records], scopes={region: lambda: "south"}, store=store, log=True
    ) as agent:
        await agent.session("a", scopes=HIDDEN).answer("go")
        refused, failed, found = entries = agent.store.logs(session_id="a")
        assert found.version == agent.toolbox.tools["find"].version == agent.store.versions("find")[0].version
    assert (found.tool, found.arguments, found.output, found.error) == ("find", {"topic": "x"}, "x [hidden]", None)
    assert found.duration > 0 and found.sources == {
        "topic": "model",
        "limit": "default",
        "where": "region overridden by agent",
        "db": "loader connect, with tenant bound by session",
        "k": "key overridden by session",
    }
    assert failed.error.startswith("ValueError") and "Unknown argument" in refused.error
    assert "918273645" not in repr(entries) and "very-secret" not in repr(entries)


async def test_direct_calls_are_recorded_without_the_hidden_values_that_were_passed():
    store = MemoryStore()
    with scope(HIDDEN):
        with log_calls(store):
            assert Records().find("x", db="passed connection") == "x very-secret"
            with pytest.raises(ValueError, match="connection"):
                Records().find("fail")
            await Records().both()
        Records().find("not logged")
    inner, outer, failed, found = entries = store.logs()
    assert (found.arguments, found.output, found.sources["db"]) == ({"topic": "x"}, "x [hidden]", "caller")
    assert (inner.tool, outer.tool, failed.output) == ("find", "both", None)
    assert not any(text in repr(entries) for text in ("918273645", "very-secret", "passed connection"))


async def test_a_tool_that_another_calls_is_recorded_and_a_wrapped_one_only_once():
    inner = view_action(name="wrapped")(lambda: 1)
    wrapped, store = functools.wraps(inner)(lambda: inner()), MemoryStore()
    box = Toolbox(skills=[Records], tools=[wrapped], scopes=HIDDEN, log=store)
    await box.call("both")
    await box.call("wrapped")
    assert sorted(entry.tool for entry in store.logs()) == ["both", "find", "wrapped"]


async def test_a_failing_log_never_fails_a_call(caplog):
    class Broken:
        def record(self, entry):
            raise OSError("disk full")

    assert not (await Toolbox(skills=[Records], scopes=HIDDEN, log=Broken()).call("find", {"topic": "x"})).is_error
    with scope(HIDDEN), log_calls(Broken()):
        assert Records().find("x")
    assert caplog.text.count("could not record") == 2


async def test_spans_follow_the_genai_conventions():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")

    @view_action
    def traced():
        tracer.start_span("inside").end()

    model = ScriptedModel([call("traced"), call("find", topic="fail")], ModelReply(text="done", usage=Usage(1, 7, 3)))
    agent = SkillsAgent(model=model, skills=[Records], tools=[traced], scopes=HIDDEN, tracing=provider, name="clinic")
    with tracer.start_as_current_span("request"):
        await agent.session("a").answer("go")
    spans = {span.name: span for span in exporter.get_finished_spans()}
    names = {span.context.span_id: name for name, span in spans.items()}
    assert {name: names[span.parent.span_id] for name, span in spans.items() if span.parent} == {
        "invoke_agent clinic": "request",
        "chat scripted": "invoke_agent clinic",
        "execute_tool traced": "invoke_agent clinic",
        "execute_tool find": "invoke_agent clinic",
        "inside": "execute_tool traced",
    }
    chat, failed = spans["chat scripted"], spans["execute_tool find"]
    assert chat.kind is SpanKind.CLIENT and chat.attributes["gen_ai.operation.name"] == "chat"
    assert (chat.attributes["gen_ai.usage.input_tokens"], chat.attributes["gen_ai.usage.output_tokens"]) == (7, 3)
    assert (failed.attributes["error.type"], failed.status.status_code) == ("ValueError", StatusCode.ERROR)
    assert failed.attributes["gen_ai.tool.name"] == "find" and failed.attributes["gen_ai.tool.call.id"]
    assert "918273645" not in "".join(span.to_json() for span in spans.values())
