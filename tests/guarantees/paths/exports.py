"""A toolbox that is exported to another framework, whose own runner talks to the scripted server."""

import json
from copy import deepcopy
from functools import cached_property
from uuid import uuid4

from tests.guarantees.paths.client import Client
from tests.guarantees.paths.toolboxes import open_toolbox
from tests.guarantees.probe import OWNER
from tests.integrations import hosts
from tests.integrations.hosts import Visitor
from tests.support.fake_openai import script

ASKED_AGAIN = "The run paused to ask again."


class Export(Client):
    async def open(self):
        self._fake, self._openai = await self.cell.servers.openai()
        self._fake.requests.clear()
        self._toolbox = await open_toolbox(self.cell)

    @cached_property
    def agent(self):
        return self.build(self._toolbox, self._openai)

    @cached_property
    def pausing_agent(self):
        return self.build(self._toolbox, self._openai, pause=True)

    def script(self, arguments):
        return script([(self.cell.name, arguments)])

    def result(self, answer, records):
        """The one result that the scripted model answered with. `records` are what the framework kept of the run."""
        self.cell.sent += [repr(records), *(json.dumps(request.body) for request in self._fake.requests)]
        (result,) = json.loads(answer)
        return result

    async def shown_to(self, tenant):
        self._fake.requests.clear()
        await self.call({}, tenant)
        return json.dumps([request.body for request in self._fake.requests])

    async def schema(self):
        (tool,) = self._fake.requests[-1].body["tools"]
        return tool.get("function", tool)["parameters"]


class PydanticAI(Export):
    build = staticmethod(hosts.pydantic_ai_agent)

    async def call(self, arguments, tenant=OWNER):
        run = await self.agent.run(self.script(arguments), deps=Visitor(tenant))
        return self.result(run.output, run.all_messages())

    async def pause(self, arguments):
        run = await self.pausing_agent.run(self.script(arguments), deps=Visitor(OWNER))
        self.cell.sent.append(repr(run.output))
        return run

    async def answer(self, paused, approve, tenant=OWNER):
        (call,) = paused.output.approvals
        results = paused.output.build_results(approvals={call.tool_call_id: approve})
        history = paused.all_messages()
        run = await self.pausing_agent.run(message_history=history, deferred_tool_results=results, deps=Visitor(tenant))
        return self.result(run.output, run.all_messages()) if isinstance(run.output, str) else ASKED_AGAIN


class OpenAIAgents(Export):
    def build(self, *arguments, **options):
        return (hosts.openai_toolbox_agent if self.cell.kind.scoped else hosts.openai_agent)(*arguments, **options)

    async def call(self, arguments, tenant=OWNER):
        from agents import ModelBehaviorError, Runner

        try:
            run = await Runner.run(self.agent, self.script(arguments), context=Visitor(tenant))
        except ModelBehaviorError as error:
            return self.cell.raised(error)
        return self.result(run.final_output, run.to_input_list())

    async def pause(self, arguments):
        from agents import Runner

        run = await Runner.run(self.pausing_agent, self.script(arguments), context=Visitor(OWNER))
        saved = run.to_state().to_string(context_serializer=lambda _: {})
        self.cell.sent.append(saved)
        return saved

    async def answer(self, paused, approve, tenant=OWNER):
        from agents import ModelBehaviorError, Runner, RunState

        state = await RunState.from_string(self.pausing_agent, paused, context_override=Visitor(tenant))
        (item,) = state.get_interruptions()
        (state.approve if approve else state.reject)(item)
        try:
            run = await Runner.run(self.pausing_agent, state)
        except ModelBehaviorError as error:
            return self.cell.raised(error)
        return ASKED_AGAIN if run.interruptions else self.result(run.final_output, run.to_input_list())


class LangChain(Export):
    def build(self, *arguments, **options):
        return hosts.langchain_agent(*arguments, middleware=self.cell.kind.varies, **options)

    async def call(self, arguments, tenant=OWNER):
        state = await self.agent.ainvoke({"messages": [self.script(arguments)]}, context=Visitor(tenant))
        return self.result(state["messages"][-1].content, state)

    async def pause(self, arguments):
        agent, config = self.pausing_agent, {"configurable": {"thread_id": uuid4().hex}}
        state = await agent.ainvoke({"messages": [self.script(arguments)]}, config, context=Visitor(OWNER))
        self.cell.sent.append(repr(state))
        (interrupt,) = state["__interrupt__"]
        return agent.checkpointer, config, interrupt

    async def answer(self, paused, approve, tenant=OWNER):
        from langgraph.types import Command

        saver, config, interrupt = paused
        # Each answer finds the thread still paused, as do two requests that race. A finished one would ignore it.
        self.pausing_agent.checkpointer = _copy_of(saver)
        command = Command(resume={interrupt.id: interrupt.value["id"] if approve else "no"})
        state = await self.pausing_agent.ainvoke(command, config, context=Visitor(tenant))
        return ASKED_AGAIN if "__interrupt__" in state else self.result(state["messages"][-1].content, state)


def _copy_of(saver):
    copy = type(saver)()
    copy.storage, copy.writes, copy.blobs = deepcopy((saver.storage, saver.writes, saver.blobs))
    return copy
