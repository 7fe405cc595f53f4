"""Calls from inside a turn or another call, where nobody can be asked. The rules are the outer caller's."""

import json

from skills_di import SkillsAgent, SkillsError, Tool, Toolbox
from skills_di.prompts import Template
from tests.guarantees.paths.client import Client
from tests.guarantees.paths.toolboxes import Views
from tests.guarantees.probe import OWNER
from tests.guarantees.scripted import Scripted, ScriptedEcho, question
from tests.integrations.clinic import patient

RELAY = '''
def relay(arguments: dict) -> str:
    """Make one call."""
    try:
        return {name}(**arguments)
    except ToolError as error:
        return "Caught: " + str(error)
'''


class NestedAgent(Client):
    async def open(self):
        cell = self.cell
        tools, rules = await cell.declare()
        self._callees_model = Scripted(cell.sent)
        callee = await cell.keep(SkillsAgent(model=self._callees_model, name="callee", **tools))
        self._caller = await cell.keep(SkillsAgent(model=Scripted(cell.sent), tools=[callee.as_tool()], **rules))

    async def call(self, arguments, tenant=OWNER):
        session = self._caller.session(scopes=[patient.bind(tenant)])
        try:
            answer = await session.answer(question("callee", {"question": question(self.cell.name, arguments)}))
        except SkillsError as error:
            return self.cell.raised(error)
        (callees_answer,) = json.loads(answer)
        return callees_answer if callees_answer.startswith("Error: ") else json.loads(callees_answer)[0]

    async def schema(self):
        return self._callees_model.schemas[self.cell.kind.name]


class Sandbox(Views):
    """The code catches a failure, so its own call succeeds either way."""

    async def open(self):
        cell = self.cell
        tools, rules = await cell.declare()
        tool = (await cell.keep(Toolbox(**tools))).tools[cell.name]
        relay = Tool.from_code(RELAY.format(name=cell.name), tools=[tool], timeout=60)
        self.toolbox = await cell.keep(Toolbox(tools=[relay], **rules))

    async def result_of(self, arguments, tenant, approver):
        return await (await self.view_of(tenant)).call("relay", {"arguments": arguments})


class Prompt(Client):
    """The result is the system prompt that the model got."""

    async def open(self):
        cell = self.cell
        tools, rules = await cell.declare()
        prompt = Template("{{ " + cell.name + "(**arguments) }}")
        self._agent = await cell.keep(SkillsAgent(model=ScriptedEcho(cell.sent), prompt=prompt, **tools, **rules))

    async def call(self, arguments, tenant=OWNER):
        session = self._agent.session(scopes=[patient.bind(tenant)], variables={"arguments": arguments})
        try:
            return await session.answer("What were you told?")
        except SkillsError as error:
            return self.cell.raised(error)
