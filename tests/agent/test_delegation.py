import json
import threading

import pytest

from skills_di import IgnoreDepends, Implicit, Limits, SkillsAgent, Toolbox, tool_method, view_action
from skills_di.errors import ModelError, ScopeMismatch
from skills_di.prompts import Template
from skills_di.testing import ScriptedModel, call
from tests.agent.scripts import Follower, ask, step, tenant

tone, region = Implicit[str]("tone"), Implicit[str]("region")


def delegate(*steps):
    return step(("helper", {"question": json.dumps(steps)}))


async def test_the_callee_inherits_the_scope_under_its_own_starts_afresh_and_adds_its_usage():
    @view_action
    def look(who=IgnoreDepends(tenant), how=IgnoreDepends(tone), where=IgnoreDepends(region)):
        return f"{who} {how} {where}"

    model = ScriptedModel(*[call("look"), lambda request: request.messages[-1]["content"]] * 2)
    callee = SkillsAgent(model=model, tools=[look], scopes=[tone.bind("own")], name="helper")
    caller = SkillsAgent(model=Follower(), tools=[callee.as_tool()], scopes=[tone.bind("outer"), region.bind("outer")])
    session = caller.session(scopes=[tenant.bind(1)])
    assert await ask(session, delegate(), delegate()) == ["1 own outer"] * 2
    assert len(model.requests[2].messages) == 1 and session.usage.requests == 3 + 4


async def test_a_callee_of_another_identity_does_not_run():
    callee = SkillsAgent(model=ScriptedModel(), scopes=[tenant.bind(2)], name="helper")
    result = await Toolbox(tools=[callee.as_tool()], scopes=[tenant.bind(1)]).call("helper", {"question": "q"})
    assert isinstance(result.exception, ScopeMismatch)


@pytest.mark.parametrize(
    ("caller_options", "approval", "told"),
    [
        ({"read_only": True}, False, "only reading is allowed"),
        ({"policy": lambda call: call.tool != "write"}, False, "denied"),
        ({}, True, "nobody can be asked"),
        ({}, False, "written"),
    ],
)
async def test_a_write_inside_cannot_escape(caller_options, approval, told):
    written = []
    write = tool_method(name="write", approval=approval)(lambda: written.append(1) or "written")
    callee = SkillsAgent(model=Follower(), tools=[write], name="helper")
    (answer,) = await ask(
        SkillsAgent(model=Follower(), tools=[callee.as_tool()], **caller_options), delegate(step("write"))
    )
    assert told in answer and bool(written) == (told == "written")


async def test_the_schema_comes_from_the_templates_unset_variables():
    model = ScriptedModel('{"value": 3}')
    callee = SkillsAgent(
        model=model, prompt=Template("Count {{ what }} in {{ language }}."), variables={"language": "Dutch"}
    )
    tool = callee.as_tool(name="count", output=int)
    assert tool.parameters["required"] == ["what"]
    assert (await Toolbox(tools=[tool]).call("count", {"what": "{{ language }}"})).value == 3
    assert model.requests[0].system.startswith("Count {{ language }} in Dutch.")


async def test_recursion_ends_at_the_depth_limit():
    def recurse(request):
        last = request.messages[-1]
        return last["content"] if last["role"] == "tool" else call("again", question="q")

    with ScriptedModel(*[recurse] * 6) as model:
        agent = SkillsAgent(model=model, limits=Limits(nesting=2))
        agent.add(agent.as_tool(name="again"))
        assert "nested more than 2 deep" in await agent.answer("go")


async def test_a_callee_that_fails_after_a_write_is_reported_as_unknown():
    model = ScriptedModel(call("pay"), ModelError("down"))
    callee = SkillsAgent(model=model, tools=[tool_method(name="pay")(lambda: "paid")], name="helper")
    assert "outcome unknown" in (await Toolbox(tools=[callee.as_tool()]).call("helper", {"question": "q"})).content


async def test_the_callers_later_calls_wait_for_a_write_that_the_callee_gave_up():
    release = threading.Event()
    callee = SkillsAgent(model=Follower(), tools=[tool_method(name="pay", timeout=0.3)(lambda: release.wait(60))])
    tools = [callee.as_tool(name="helper"), view_action(name="read", timeout=0.01)(lambda: 1)]
    _, read = await ask(SkillsAgent(model=Follower(), tools=tools), delegate(step("pay")), step("read"))
    release.set()
    assert "An earlier write has not ended" in read
