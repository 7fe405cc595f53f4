"""Serving MCP on standard input and output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from skills_di.integrations.hosting import checked_toolbox
from skills_di.integrations.mcp.server import build_server
from skills_di.tools.toolbox import Toolbox


async def serve_stdio(toolbox: Toolbox, *, name: str = "skills-di") -> None:
    """Open the toolbox, serve it to the process that started this one until that closes our input, and close it.

    The connection is one conversation under the toolbox's own scopes. From set-up to teardown, whatever this process
    or a child of it prints goes to standard error. What is printed before this is called is the caller's to divert.

    Args:
        name: What the server calls itself.
    """
    with _private_stdout() as wire:
        async with checked_toolbox(toolbox), toolbox.scoped() as view:
            server = build_server(view, name)
            async with stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())


@contextmanager
def _private_stdout() -> Iterator[TextIO]:
    """The SDK diverts descriptor 1 only while it serves, which leaves out `setup`, `teardown` and Python's buffer."""
    with open(os.dup(1), "w", encoding="utf-8", newline="\n") as wire:
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield wire
        finally:
            if sys.__stdout__ is not None:
                sys.__stdout__.flush()
            os.dup2(wire.fileno(), 1)
