"""An MCP server that knows nothing of skills-di. Run as a module, it serves stdio."""

import asyncio
import os
from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("third party", log_level="CRITICAL")


class Account(BaseModel):
    plan: Literal["free", "paid"]


@server.tool(name="orders.list", annotations=ToolAnnotations(read_only_hint=True))
def orders(customer: int, limit: int = 2) -> str:
    """List orders.

    Args:
        customer: Whose orders
            to list.
        limit: How many.
    """
    return f"{limit} orders of {customer}"


@server.tool()
def upgrade(customer: int, account: Account) -> str:
    return f"{customer} is on {account.plan}"


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()


@server.tool()
def pid() -> str:
    return f"{os.getpid()} {os.environ.get('GREETING')}"


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run()
