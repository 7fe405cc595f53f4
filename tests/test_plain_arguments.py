"""An implicit or a loader, given where only a value works, is refused in words that say so."""

import inspect
import re
from dataclasses import fields
from functools import partial
from importlib import import_module
from unittest.mock import MagicMock

import pytest

import skillsets
from skills_di import (
    Decision,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    SkillSet,
    Tool,
    Toolbox,
    lifetime,
    tool_method,
)
from skills_di.errors import DeclarationError
from skills_di.prompts import Snippets, Template
from skills_di.stores import MemoryStore, open_store
from skills_di.testing import ScriptedModel
from tests.support.services import free_port

flag = Implicit[bool]("flag")
GIVEN = {"implicit": flag, "marker": IgnoreDepends(flag), "function": lambda: True}
CODE = "def one():\n 'One.'\n return 1"
ADDRESS = f"127.0.0.1:{free_port()}"
URL = f"http://{ADDRESS}"
OPTIONS = "name description timeout parallel idempotent"


def agent(**arguments):
    return SkillsAgent(model=ScriptedModel(), **arguments)


def late(path, **defaults):
    """A function of an integration, which is slow to import, with arguments that are fine."""
    module, _, name = f"skills_di.integrations.{path}".rpartition(".")
    return lambda **given: getattr(import_module(module), name)(**defaults | given)


def temporal_session(**given):
    return late("temporal.TemporalAgent", client=None, name="a")().session(**{"id": "s"} | given)


VALUES_ONLY = {
    "Implicit": (partial(Implicit, name="x"), "name identity secret"),
    "IgnoreDepends": (partial(IgnoreDepends, flag), "use_cache cast blocking"),
    "Decision.deny": (Decision.deny, "reason"),
    "Decision.ask": (Decision.ask, "reason"),
    "deny": (partial(agent().session().deny, "c1"), "reason"),
    "lifetime": (lifetime, "owner"),
    "Limits": (Limits, " ".join(field.name for field in fields(Limits))),
    "SkillsAgent": (agent, "store log read_only max_steps limits name variables tracing"),
    "Toolbox": (Toolbox, "log read_only limits tracing"),
    "call": (partial(Toolbox().call, "x"), "call_id"),
    "session": (agent().session, "id history variables"),
    "answer": (agent().session().answer, "text"),
    "attach": (partial(agent().session().attach, name="t", rows=[]), "name rows"),
    "configure": (agent().session().configure, "model temperature max_tokens"),
    "as_tool": (agent().as_tool, "name description timeout"),
    "tool_method": (tool_method, OPTIONS),
    "prefixed": (lambda name: SkillSet.prefixed(name), "name"),
    "from_schema": (partial(Tool.from_schema, definition={"name": "x"}), f"definition writes {OPTIONS}"),
    "from_schema_file": (partial(Tool.from_schema_file, handlers={}), "path"),
    "from_code": (partial(Tool.from_code, source=CODE), f"source memory writes {OPTIONS}"),
    "Template": (Template, "source"),
    "Snippets": (partial(Snippets, name="s", texts={"a": "b"}), "name texts description"),
    "from_file": (Snippets.from_file, "path"),
    "MemoryStore": (MemoryStore, "max_logs"),
    "open_store": (open_store, "url"),
    "MCPSkill": (
        late("mcp.MCPSkill", server=URL),
        "tools trust_hints timeout connect_timeout max_connections idle_timeout",
    ),
    "MCPApp": (late("mcp.MCPApp", toolbox=Toolbox()), "name allowed_hosts allowed_origins authorization_servers"),
    "serve_http": (late("mcp.serve_http", toolbox=Toolbox()), "host port name"),
    "serve_stdio": (late("mcp.serve_stdio", toolbox=Toolbox()), "name"),
    "langchain": (late("langchain.as_tools", toolbox=Toolbox()), "pause"),
    "openai_agents": (late("openai_agents.as_tools", toolbox=Toolbox()), "pause"),
    "pydantic_ai": (late("pydantic_ai.as_toolset", toolbox=Toolbox()), "pause"),
    "TemporalAgent": (late("temporal.TemporalAgent", client=None, name="a"), "client name task_queue"),
    "TemporalSession": (temporal_session, "id variables"),
    "create_worker": (late("temporal.create_worker", client=None, agents={}), "client agents task_queue"),
    "run_worker": (late("temporal.run_worker", agents={}, address=ADDRESS), "agents address namespace task_queue"),
    "Database": (partial(skillsets.Database, lambda: None), "max_rows timeout"),
    "write": (partial(skillsets.Database(lambda: None).write, "DELETE FROM t"), "must_match"),
    "Embedder": (partial(skillsets.Embedder, embed=list), "name"),
    "Knowledge": (skillsets.Knowledge, "base"),
    "KnowledgeBase": (skillsets.KnowledgeBase, "location collection api_key"),
    "add": (lambda **given: skillsets.KnowledgeBase().add(**{"documents": {}, "tenant": None} | given), "tenant"),
    "remove": (lambda **given: skillsets.KnowledgeBase().remove("a", **given), "tenant"),
    "Memory": (skillsets.Memory, "max_notes"),
    "sql_notes": (skillsets.sql_notes, "url"),
    "Tables": (skillsets.Tables, "files preview_rows"),
    "TablesEngine": (skillsets.TablesEngine, "timeout memory_mb disk_mb threads folder"),
    "TableFile": (partial(skillsets.TableFile, path="a.csv"), " ".join(f.name for f in fields(skillsets.TableFile))),
    "OpenAPI": (partial(skillsets.OpenAPI, document={"openapi": "3.1.0"}), "document operations tags timeout"),
    "brave": (partial(skillsets.brave, url=URL), "url timeout"),
    "searxng": (partial(skillsets.searxng, url=URL), "url timeout"),
}
FUNCTIONS_TOO = {
    "Implicit": (partial(Implicit, "x"), "default"),
    "as_tool": (agent().as_tool, "output"),
    "subscribe": (partial(agent().session().subscribe, "messages"), "subscriber"),
    "Embedder": (partial(skillsets.Embedder, "e"), "embed"),
    "Toolbox": (Toolbox, "approver"),
    "call": (partial(Toolbox().call, "x"), "approver"),
    "MCPApp": (late("mcp.MCPApp", toolbox=Toolbox()), "identify"),
    "pydantic_ai": (late("pydantic_ai.as_toolset", toolbox=Toolbox()), "scopes"),
}
ITEMS = {
    "variables['x']": lambda given: agent(variables={"x": given}),
    "variables['y']": lambda given: agent().session(variables={"y": given}),
    "texts['tone']": lambda given: Snippets("s", {"tone": given}),
    "headers['key']": lambda given: late("mcp.MCPSkill", server=URL)(headers={"key": given}),
    "server[1]": lambda given: late("mcp.MCPSkill")(server=["python", given]),
    "path": lambda given: skillsets.Tables({"sales": given}),
}


def cases():
    for table, kinds in ((VALUES_ONLY, GIVEN), (FUNCTIONS_TOO, ("implicit", "marker"))):
        for title, (function, names) in table.items():
            for name in names.split():
                for kind in kinds:
                    yield pytest.param(partial(function, **{name: GIVEN[kind]}), name, id=f"{title}-{name}-{kind}")
    for name, function in ITEMS.items():
        yield from (pytest.param(partial(function, GIVEN[kind]), name, id=f"{name}-{kind}") for kind in GIVEN)
    yield pytest.param(partial(tool_method, approval=GIVEN["marker"]), "approval", id="approval-marker")


@pytest.mark.parametrize(("attempt", "name"), list(cases()))
async def test_it_is_refused_by_name(attempt, name):
    with pytest.raises(DeclarationError, match=f"`{re.escape(name)}` takes a value.*, not an implicit or a loader"):
        if inspect.isawaitable(result := attempt()):
            await result


async def test_a_value_that_happens_to_be_callable_is_still_a_value():
    class CallableStore(MemoryStore):
        def __call__(self): ...

    def log(): ...

    entries = []
    log.record = entries.append
    for store in (CallableStore(), MagicMock()):
        assert agent(store=store, log=store, variables={"kind": int, "mock": MagicMock(spec=log)}).store is store
    await Toolbox(tools=[Tool.from_schema({"name": "x"}, lambda arguments: 1)], log=log).call("x")
    assert [entry.tool for entry in entries] == ["x"]
    assert Implicit("clock", default=log).get() is log


@pytest.mark.parametrize("needed", [True, False])
async def test_an_implicit_is_an_approval_predicate(needed):
    box = Toolbox(tools=[tool_method(name="x", approval=flag)(lambda: 1)], scopes=[flag.bind(needed)])
    assert (await box.call("x")).is_error is needed
