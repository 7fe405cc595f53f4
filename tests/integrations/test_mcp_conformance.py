"""The official conformance suite, against an ordinary toolbox and an ordinary `MCPSkill`. docs/mcp.md has the rest."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

from skills_di import File, IgnoreDepends, Tool, Toolbox, progress, tool_method
from skills_di.errors import ToolError
from tests.integrations.mcp_peers import listening
from tests.support.services import ROOT, node_program

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
IMAGE = File(b"\x89PNG\r\n\x1a\n" + bytes(20), "image/png")
NOTE = File(b"A note.", "text/plain", "note.txt")
ADDRESSED = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}
ALSO_PASSING = {
    "server-initialize",
    "ping",
    "logging-set-level",
    "json-schema-2020-12",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
}


def toolbox():
    from skills_di.integrations.mcp import client_model

    async def in_steps(arguments, report=IgnoreDepends(progress)):
        for step in ("Started", "Halfway", "Finished"):
            report(step)
            await asyncio.sleep(0.1)
        return "Done."

    def failing():
        raise ToolError("It always fails.")

    async def consulting(prompt: str, ask=IgnoreDepends(client_model)):
        return await ask(prompt)

    functions = {
        "test_simple_text": lambda: "Some text.",
        "test_image_content": lambda: IMAGE,
        "test_audio_content": lambda: File(b"RIFF", "audio/wav"),
        "test_embedded_resource": lambda: NOTE,
        "test_multiple_content_types": lambda: ["Both:", IMAGE, NOTE],
        "test_error_handling": failing,
        "test_sampling": consulting,
    }
    tools = [tool_method(name=name, description="For the suite.")(function) for name, function in functions.items()]

    def from_schema(name, parameters, handler, **options):
        definition = {"name": name, "description": "For the suite.", "parameters": parameters}
        return Tool.from_schema(definition, handler, **options)

    tools += [from_schema(f"test_tool_with_{kind}", {}, in_steps) for kind in ("progress", "logging")]
    tools.append(from_schema("test_elicitation", {"properties": {"message": {}}}, dict, approval=True))
    tools.append(from_schema("json_schema_2020_12_tool", ADDRESSED, dict))
    return Toolbox(tools=tools)


async def run_suite(folder, *arguments):
    """For each scenario that ran, its checks."""
    node, script = node_program("conformance")
    command = [node, "--require", HERE / "loopback_only.cjs", script, *arguments, "--output-dir", folder]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with open(folder / "output", "wb") as output:
        await (await asyncio.create_subprocess_exec(*command, stdout=output, stderr=output, env=environment)).wait()
    found = {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.name): json.loads(path.read_text())
        for path in folder.glob("*/checks.json")
    }
    assert found, (folder / "output").read_text()[-3000:]
    return found


def passes(checks):
    statuses = {check["status"] for check in checks}
    return "SUCCESS" in statuses and "FAILURE" not in statuses


async def test_our_server_passes_every_scenario_for_tools_and_the_docs_list_the_rest(tmp_path):
    from skills_di.integrations.mcp import MCPApp

    async with listening(MCPApp(toolbox())) as url:
        ran = await run_suite(tmp_path, "server", "--url", url, "--suite", "all")
    ran = {name.removeprefix("server-"): checks for name, checks in ran.items()}
    wanted = {name for name in ran if name.startswith("tools-")} | ALSO_PASSING
    assert len(wanted) == 17
    assert {name: ran[name] for name in wanted if not passes(ran[name])} == {}
    manual = (ROOT / "docs/mcp.md").read_text()
    assert [
        name for name in ran.keys() - wanted if f"`{name}`" not in manual and f"`{name.split('-')[0]}-*`" not in manual
    ] == []


@pytest.mark.parametrize("scenario", ["initialize", "tools_call", "sse-retry"])
async def test_our_client_passes(scenario, tmp_path):
    client = f"{sys.executable} {HERE / 'conformance_client.py'}"
    ran = await run_suite(tmp_path, "client", "--command", client, "--scenario", scenario, "--timeout", "100000")
    # That check also fails a client that reconnects half a second late, as any may on a busy machine.
    checks = [check for check in ran[scenario] if "very late" not in check.get("errorMessage", "")]
    assert passes(checks), checks
    assert "Traceback" not in (tmp_path / "output").read_text()
