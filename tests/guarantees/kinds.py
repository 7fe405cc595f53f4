"""The kinds of tool. Each takes one visible argument, has the probe's hidden values, and runs the probe."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import parse_qsl, urlsplit

from skills_di import IgnoreDepends, SkillsAgent, SkillSet, Tool, ToolError, data_tables, tool_method, view_action
from skills_di.prompts import Snippets
from skillsets import ToolSearch
from tests.guarantees.probe import NOTE
from tests.guarantees.scripted import ScriptedRelay
from tests.integrations.clinic import api_key, patient

NOTE_SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
WHO, TOKEN, TABLES = IgnoreDepends(patient), IgnoreDepends(api_key), IgnoreDepends(data_tables)


@dataclass(frozen=True)
class Kind:
    id: str
    declare: Callable
    """An async function of a cell, `writes` and the tool's options. It gives `tools`, `skills` or `scopes`, by name."""
    name: str = "act"
    """As it is offered."""
    declared_name: str | None = None
    """Another name by which a toolbox knows it."""
    argument: str = "note"
    inner: str | None = None
    """The tool that it calls to run the probe, if it does not run the probe itself."""
    can_write: bool = True
    can_view: bool = True
    has_options: bool = True
    """It takes `timeout` and `approval`."""
    has_tables: bool = True
    """The probe can publish to the caller's data tables."""
    delegates: bool = False
    """It is a session of its own, whose model reads the probe's result or error and answers with it."""
    remote: bool = False
    """The probe runs in a server, which gets the hidden values as data and sends errors back as text."""
    varies: bool = False
    """Only the tenants in `cell.offered_to` have it."""
    scoped: bool = False
    """It comes from a loader, so it is not among the declared tools."""
    shelved: bool = False
    """It is called without having been found, so a model need not have been shown it."""
    slow: bool = False
    variant: bool = False
    """The next kind in the table differs only in how it is declared, so this one runs on fewer paths."""


def marked(writes, **options):
    return (tool_method if writes else view_action)(**options)


def hidden_of(probe):
    return IgnoreDepends(probe.link), IgnoreDepends(probe.account)


def function_of(probe):
    its_link, its_account = hidden_of(probe)

    async def act(note: str, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
        """Act on a note."""
        return await probe.run(who, token, link, account, tables)

    return act


async def async_function(cell, writes, **options):
    return {"tools": [marked(writes, **options)(function_of(cell.probe))]}


async def sync_function(cell, writes, **options):
    probe, loop = cell.probe, asyncio.get_running_loop()
    its_link, its_account = hidden_of(probe)

    @marked(writes, **options)
    def act(note: str, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
        """Act on a note."""
        return asyncio.run_coroutine_threadsafe(probe.run(who, token, link, account, tables), loop).result()

    return {"tools": [act]}


async def method(cell, writes, **options):
    probe = cell.probe
    its_link, its_account = hidden_of(probe)

    class Desk(SkillSet):
        @marked(writes, **options)
        async def act(self, note: str, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
            """Act on a note."""
            return await probe.run(who, token, link, account, tables)

    return {"skills": [Desk()]}


async def conditional(cell, writes, **options):
    def is_offered(who=WHO):
        return who in cell.offered_to

    return await method(cell, writes, when=is_offered, **options)


async def scoped_tool(cell, writes, **options):
    def own_tools(who=WHO):
        return marked(writes, **options)(function_of(cell.probe)) if who in cell.offered_to else None

    return {"tools": [IgnoreDepends(own_tools)]}


async def scoped_skill(cell, writes, **options):
    probe = cell.probe
    its_link, its_account = hidden_of(probe)

    class OwnDesk(SkillSet):
        def __init__(self, owner):
            self.owner, self.is_set_up = owner, False

        async def setup(self):
            self.is_set_up = True
            cell.skills_set_up.append(self)

        async def teardown(self):
            self.is_set_up = False
            cell.skills_set_up.remove(self)

        @marked(writes, **options)
        async def act(self, note: str, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
            """Act on a note."""
            assert (self.owner, self.is_set_up) == (who, True)
            return await probe.run(who, token, link, account, tables)

    def own_skills(who=WHO):
        return [OwnDesk(who)] if who in cell.offered_to else []

    return {"skills": [IgnoreDepends(own_skills)]}


async def searchable(cell, writes, **options):
    return {"skills": [ToolSearch(**await conditional(cell, writes, **options))]}


async def searchable_scoped_skill(cell, writes, **options):
    return {"skills": [ToolSearch(**await scoped_skill(cell, writes, **options))]}


async def prefixed_method(cell, writes, **options):
    (skill,) = (await method(cell, writes, **options))["skills"]
    return {"skills": [skill.prefixed("desk")]}


async def partial_function(cell, writes, **options):
    its_link, its_account = hidden_of(cell.probe)

    @marked(writes, **options)
    async def act(note: str, probe, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
        """Act on a note."""
        return await probe.run(who, token, link, account, tables)

    return {"tools": [partial(act, probe=cell.probe)]}


async def callable_object(cell, writes, **options):
    probe = cell.probe
    its_link, its_account = hidden_of(probe)

    class Actor:
        @marked(writes, name="act", **options)
        async def __call__(self, note: str, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
            """Act on a note."""
            return await probe.run(who, token, link, account, tables)

    return {"tools": [Actor()]}


async def schema_tool(cell, writes, **options):
    probe = cell.probe
    its_link, its_account = hidden_of(probe)

    async def handle(arguments, who=WHO, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
        return await probe.run(who, token, link, account, tables)

    name = cell.kind.declared_name or cell.kind.name
    definition = {"name": name, "description": "Act on a note.", "parameters": NOTE_SCHEMA}
    return {"tools": [Tool.from_schema(definition, handle, writes=writes, **options)]}


CODE = '''
def act(note: str, who: int) -> str:
    """Act on a note."""
    return inner(note, who).strip()
'''


async def code_tool(cell, writes, **options):
    probe = cell.probe
    its_link, its_account = hidden_of(probe)

    # The probe gets the value that was injected into the code, so that a wrong one would show.
    @marked(writes)
    async def inner(note: str, given: int, token=TOKEN, link=its_link, account=its_account, tables=TABLES):
        return await probe.run(given, token, link, account, tables)

    return {"tools": [Tool.from_code(CODE, inject={"who": patient}, tools=[inner], **{"timeout": 60} | options)]}


async def agent_tool(cell, writes, **options):
    inner = marked(writes, name="inner")(function_of(cell.probe))
    callee = await cell.keep(SkillsAgent(model=ScriptedRelay(cell.sent), tools=[inner]))
    return {"tools": [callee.as_tool(name="act", **options)]}


async def mcp_tool(cell, writes, headers=None, **options):
    from skills_di.integrations.mcp import MCPSkill

    probe = cell.probe
    pins = {"who": patient, "token": api_key, "link": probe.link, "account": probe.account}
    app = third_party_app(probe, writes, pins)
    url = await cell.keep(cell.servers.mounted(app, app.router.lifespan_context(app)))
    return {"skills": [MCPSkill(url, pin=pins, trust_hints=True, headers=headers, **options)]}


async def tenants_mcp_tool(cell, writes, **options):
    def headers(who=WHO, token=TOKEN):
        return {"x-patient": str(who), "authorization": f"Bearer {token}"}

    return await mcp_tool(cell, writes, headers, **options)


def third_party_app(probe, writes, pinned):
    """An MCP server that knows nothing of hidden values, and is careless enough to quote its exceptions."""
    from mcp import MCPError, types
    from mcp.server import Server

    async def list_tools(context, params):
        schema = NOTE_SCHEMA | {"properties": NOTE_SCHEMA["properties"] | {name: {} for name in pinned}}
        hints = types.ToolAnnotations(read_only_hint=not writes)
        return types.ListToolsResult(tools=[types.Tool(name="act", input_schema=schema, annotations=hints)])

    async def call_tool(context, params):
        try:
            text = await probe.run(*(params.arguments[name] for name in pinned))
        except ToolError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        except Exception as error:
            raise MCPError(types.INTERNAL_ERROR, f"the tool failed: {error}") from None
        return types.CallToolResult(content=[types.TextContent(text=text)])

    return Server("third party", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()


async def openapi_tool(cell, writes, **options):
    from skillsets import OpenAPI
    from tests.skillsets.openapi.apis import listening, one, parameter, reply

    probe = cell.probe
    pins = {"who": patient, "token": api_key, "link": probe.link, "account": probe.account}

    async def answer(request):
        query = dict(parse_qsl(urlsplit(request.target).query))
        try:
            text = await probe.run(int(query["who"]), query["token"], query["link"], query["account"])
        except ToolError as error:
            return reply(str(error).encode(), 400, "text/plain")
        except Exception as error:  # As a careless gateway would report it.
            return reply(f"the tool failed: {error}".encode(), 502, "text/plain")
        return reply(text.encode(), media_type="text/plain")

    document = one(parameter("note", required=True), *map(parameter, pins), method="post" if writes else "get")
    api = await cell.keep(listening(answer))
    return {"skills": [OpenAPI(document, base_url=api.url, pin=pins, **options)]}


async def snippets(cell, writes):
    probe = cell.probe
    its_link, its_account = hidden_of(probe)

    async def tenants_texts(who=WHO, token=TOKEN, link=its_link, account=its_account):
        return {NOTE: await probe.run(who, token, link, account)}

    texts = Snippets("act", {NOTE: "Nobody's text."})
    return {"tools": [texts], "scopes": [texts.bind(tenants_texts)]}


ILLEGAL_NAME = "desk.act"
WIRE_NAME = Tool.from_schema({"name": ILLEGAL_NAME}).name

KINDS = [
    Kind("sync", sync_function),
    Kind("async", async_function),
    Kind("method", method, variant=True),
    Kind("prefixed", prefixed_method, name="desk_act"),
    Kind("when", conditional, varies=True),
    Kind("scoped", scoped_tool, varies=True, scoped=True, variant=True),
    Kind("scoped_skill", scoped_skill, varies=True, scoped=True),
    Kind("searchable_scoped", searchable_scoped_skill, varies=True, scoped=True, shelved=True, variant=True),
    Kind("searchable", searchable, varies=True, shelved=True),
    Kind("object", callable_object, variant=True),
    Kind("partial", partial_function),
    Kind("schema", schema_tool, variant=True),
    Kind("renamed", schema_tool, name=WIRE_NAME, declared_name=ILLEGAL_NAME),
    Kind("code", code_tool, inner="inner", slow=True),
    Kind("agent", agent_tool, argument="question", inner="inner", can_view=False, has_tables=False, delegates=True),
    Kind("openapi", openapi_tool, has_tables=False, remote=True, slow=True, variant=True),
    Kind("mcp_tenants", tenants_mcp_tool, has_tables=False, remote=True, slow=True, scoped=True, variant=True),
    Kind("mcp_skill", mcp_tool, has_tables=False, remote=True, slow=True),
    Kind("snippets", snippets, argument="key", can_write=False, has_options=False, has_tables=False),
]
