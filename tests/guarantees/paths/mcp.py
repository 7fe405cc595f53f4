"""A toolbox that is served over MCP, to the official client."""

from skills_di import Toolbox
from tests.guarantees.paths.client import Client, flagged
from tests.guarantees.probe import OWNER
from tests.guarantees.servers import in_own_task
from tests.integrations.mcp_peers import answering, connected, identify, text_of


class Served(Client):
    mode: str

    async def open(self):
        from skills_di.integrations.mcp import MCPApp

        tools, rules = await self.cell.declare()
        app = MCPApp(Toolbox(**tools, **rules), identify=identify)
        self._url = await self.cell.keep(self.cell.servers.mounted(app, app.lifespan()))

    async def connect(self, tenant, **options):
        """The connection outlives the call, so that cancelling the call cancels nothing else."""
        return await self.cell.keep(in_own_task(connected(self._url, tenant, mode=self.mode, **options)))

    async def call(self, arguments, tenant=OWNER):
        client = await self.connect(tenant)
        return self.text(await client.call_tool(self.cell.name, arguments))

    async def schema(self):
        (tool,) = (await (await self.connect(OWNER)).list_tools()).tools
        return tool.input_schema

    async def shown_to(self, tenant):
        client = await self.connect(tenant)
        return f"{client.instructions} {await client.list_tools()!r}"

    def text(self, result):
        self.cell.sent.append(repr(result))
        return flagged(text_of(result), result.is_error)


class Legacy(Served):
    """The server asks during the call."""

    mode = "legacy"

    async def call_and_decide(self, arguments, approve):
        person = answering("accept", {"approve": approve}, asked=self.cell.sent)
        client = await self.connect(OWNER, elicitation_callback=person)
        return self.text(await client.call_tool(self.cell.name, arguments))


class Modern(Served):
    """The server returns its question, and the client repeats the call with the answer."""

    mode = "auto"

    async def session_with_forms(self, tenant):
        # The callback only declares that the client has forms. Its session leaves questions to us.
        return (await self.connect(tenant, elicitation_callback=answering("cancel"))).session

    async def pause(self, arguments):
        session = await self.session_with_forms(OWNER)
        asked = await session.call_tool(self.cell.name, arguments, allow_input_required=True)
        self.cell.sent.append(repr(asked))
        (key,) = asked.input_requests
        return arguments, key, asked.request_state

    async def answer(self, paused, approve, tenant=OWNER):
        from mcp.types import ElicitResult

        arguments, key, ticket = paused
        responses = {key: ElicitResult(action="accept", content={"approve": approve})}
        session = await self.session_with_forms(tenant)
        result = await session.call_tool(self.cell.name, arguments, input_responses=responses, request_state=ticket)
        return self.text(result)
