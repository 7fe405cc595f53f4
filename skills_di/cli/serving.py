"""`serve` and `worker`: commands that run until they are stopped."""

import asyncio
import ipaddress
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from skills_di.cli.exits import Exit, Failure
from skills_di.cli.targets import Target
from skills_di.cli.terminal import Terminal


def stdio(target: Target, name: str) -> None:
    from skills_di.integrations.mcp import serve_stdio

    async def serve() -> None:
        # The server takes descriptor 1 for its stream, and diverts it again before it runs any of the user's code.
        sys.stdout = sys.stderr
        os.dup2(target.terminal.out.file.fileno(), 1)
        try:
            await serve_stdio(target.toolbox, name=name)
        finally:
            os.dup2(2, 1)

    with target.running() as runner:
        target.check_tools(runner)
        if sys.stdin.isatty():
            target.terminal.note("Serving MCP on stdin and stdout, for a client that starts this. Ctrl-C stops it.")
        runner.run(_until_terminated(serve()))


def http(
    target: Target,
    name: str,
    *,
    host: str,
    port: int,
    identify: Callable[..., Any] | None,
    hosts: Sequence[str],
    origins: Sequence[str],
) -> None:
    from skills_di.integrations.mcp import serve_http

    terminal = target.terminal
    with target.running() as runner:
        if identify is None:
            target.check_tools(runner)
        if not _is_loopback(host):
            if identify is None:
                terminal.note("with no --identify, anyone who can reach this port can call the tools.", "warning")
            if not hosts:
                terminal.note("clients must name this server as localhost, unless --allow-host adds a name.", "warning")
        terminal.note(f"Starting MCP at http://{f'[{host}]' if ':' in host else host}:{port}/mcp. Ctrl-C stops it.")
        server = serve_http(
            target.toolbox,
            host=host,
            port=port,
            identify=identify,
            name=name,
            allowed_hosts=hosts,
            allowed_origins=origins,
        )
        runner.run(_until_terminated(server))


def worker(targets: Mapping[str, Target], terminal: Terminal, **options: Any) -> None:
    """`options` that are None are left to `run_worker`'s defaults."""
    from skills_di.integrations.temporal.worker import Unreachable, run_worker

    agents = {name: target.as_agent() for name, target in targets.items()}
    for target in targets.values():
        target.require_store()
    terminal.note(f"Starting a Temporal worker for {', '.join(agents)}. Ctrl-C stops it.")
    try:
        asyncio.run(_until_terminated(run_worker(agents, **{k: v for k, v in options.items() if v is not None})))
    except Unreachable as error:
        raise Failure(Exit.NETWORK, str(error)) from error


async def _until_terminated(server: Awaitable[None]) -> None:
    """SIGTERM, which is how a supervisor asks, stops the server as cleanly as Ctrl-C does, and is no failure."""
    task = asyncio.ensure_future(server)
    loop = task.get_loop()
    try:
        # The system may hand the signal to any thread. This wakes the loop whichever that is.
        loop.add_signal_handler(signal.SIGTERM, task.cancel)
    except NotImplementedError:  # Windows.
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        await task
    except asyncio.CancelledError:
        if (current := asyncio.current_task()) is not None and current.cancelling():
            raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
