"""Serving MCP on standard input and output."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

import anyio
from mcp.server.stdio import stdio_server

from skills_di.integrations.mcp.server import build_server
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import Toolbox, view_of


async def serve_stdio(toolbox: Toolbox, *, name: str = "skills-di") -> None:
    """Open the toolbox, serve it on standard input and output until the client closes the input, and close it.

    The connection is one conversation under the toolbox's own scopes. From set-up to teardown, whatever this process or
    its children print goes to standard error, and their standard input is empty. Print nothing to standard output
    before you call this. Except on Windows, cancellation and Ctrl-C do not wait for more input.

    Args:
        name: The server's name, which clients see.
    """
    require_values(name=name)
    view_of(toolbox)  # Raises if it is not one.
    with _private_stdout() as wire, _private_stdin() as source:
        async with toolbox, toolbox.scoped() as conversation:
            server = build_server(conversation, name)
            lines: Any = _lines(source)  # The SDK asks for a file, and only iterates over it.
            async with stdio_server(stdin=lines, stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())


async def _lines(source: int) -> AsyncIterator[str]:
    """The SDK's own reader blocks a thread until the next line comes, so it cannot be cancelled."""
    line = bytearray()
    while chunk := await _read(source):
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            yield (line + ending).decode(errors="replace")
            line.clear()
        line += rest
    if line:
        yield line.decode(errors="replace")


async def _read(source: int) -> bytes:
    # A file never keeps its reader waiting, and nor does the null device, which cannot be watched.
    if sys.platform != "win32" and not stat.S_ISREG(os.fstat(source).st_mode):
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        with suppress(OSError):
            loop.add_reader(source, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(source)
    return await anyio.to_thread.run_sync(os.read, source, 65536)


@contextmanager
def _private_stdin() -> Iterator[int]:
    """So that `input()` or a subprocess cannot take the client's messages."""
    with open(os.dup(0), "rb", buffering=0) as source, open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
        try:
            yield source.fileno()
        finally:
            os.dup2(source.fileno(), 0)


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
