"""The hand-written loop in the docs, against a server."""

import json
import re
from pathlib import Path

import pytest

from skills_di import Toolbox
from tests.integrations.hosts import openai_client
from tests.support.fake_openai import script


@pytest.mark.slow
async def test_the_documented_loop_scopes_and_guards_its_calls(fake):
    blocks = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/frameworks.md").read_text(), re.S)
    page = {}
    exec(blocks[0] + blocks[-1], page)
    toolbox = Toolbox(skills=[page["Orders"]], approver=lambda call: call.arguments["order"] == 1)
    question = script([("cancel", {"order": 1}), ("cancel", {"order": 2}), ("cancel", {"order": 1, "who": "bob"})])
    async with openai_client(fake) as client:
        done, denied, forged = json.loads(await page["answer"](client, "scripted", toolbox, "ada", question))
    assert (done, "denied" in denied, "Unknown argument" in forged) == ("Cancelled.", True, True)
    assert page["cancelled"] == [("ada", 1)]
