"""The client that the conformance suite starts, with its server's URL as the last argument. It calls every tool."""

import asyncio
import sys

from skills_di import Toolbox
from skills_di.integrations.mcp import MCPSkill


async def main():
    async with Toolbox(skills=[MCPSkill(sys.argv[-1])]) as toolbox:
        for name in list(toolbox.tools):
            result = await toolbox.call(name, {"a": 2, "b": 3} if name == "add_numbers" else {})
            assert not result.is_error, result.content


asyncio.run(main())
