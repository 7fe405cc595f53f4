"""The user's file in these tests. Each test copies it to a folder of its own."""

import asyncio
import atexit
import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import date
from typing import Literal

from skills_di import (
    Depends,
    IgnoreDepends,
    Implicit,
    SkillsAgent,
    SkillSet,
    Tool,
    Toolbox,
    ToolError,
    lifetime,
    tool_method,
    view_action,
)

customer = Implicit[int]("customer", identity=True)
branch = Implicit[str]("branch", default="north")
region = Implicit[str]("region", default="eu")
token = Implicit[str]("token", default="default-token", secret=True)


def note(event):
    with open("events.txt", "a") as events:
        events.write(f"{event}\n")


def make_noise(when):
    """On standard output, in each way that a program can."""
    print(f"print {when}")
    os.write(1, f"descriptor {when}\n".encode())
    subprocess.run(["echo", f"child {when}"], check=True)


if os.environ.get("SHOP_NOISE"):
    make_noise("at import")
    atexit.register(make_noise, "at exit")


@lifetime("agent")
def pool(where: str = IgnoreDepends(region)) -> Iterator[str]:
    note("pool opened")
    yield where
    note("pool closed")


def connect(where: str = IgnoreDepends(pool), key: str = IgnoreDepends(token)) -> str:
    note("connected")
    return f"{where} with {key}"


def fake_connect() -> str:
    note("connected")
    return "fake"


class Shop(SkillSet):
    """Look after a customer's orders."""

    @view_action
    def orders(self, limit: int = 5, who: int = IgnoreDepends(customer), db: str = IgnoreDepends(connect)) -> dict:
        """List recent orders."""
        return {"customer": who, "limit": limit, "db": db}

    @tool_method(approval=True)
    def refund(self, why: str, where: str = Depends(branch), who: int = IgnoreDepends(customer)) -> str:
        """Refund the last order."""
        note("refunded")
        return f"refunded {who} at {where}"


@view_action
def echo(text: str, noisy: bool = False) -> str:
    if noisy:
        make_noise("in a tool")
        print(text)
    return text


@view_action
def fail(how: Literal["politely", "badly"], on: date | None = None, key: str = IgnoreDepends(token)) -> str:
    raise ToolError("out of stock") if how == "politely" else KeyError(f"no row for {key}")


@tool_method
async def wait() -> None:
    print("waiting now", file=sys.stderr)
    try:
        await asyncio.Event().wait()
    finally:
        note("wait ended")


locate = Tool.from_schema(
    {
        "name": "locate",
        "description": "Ask where the customer is.",
        "parameters": {"type": "object", "properties": {"exact": {"type": "boolean"}}},
    }
)

agent = SkillsAgent(skills=[Shop], tools=[echo, fail, wait, locate], log=True)
faked = Toolbox(skills=[Shop], scopes=[{connect: fake_connect}, customer.bind(7), branch.bind("south")])


def identify(request):
    number = {"Bearer one": 1, "Bearer two": 2}.get(request.headers.get("authorization"))
    return number and [customer.bind(number)]
