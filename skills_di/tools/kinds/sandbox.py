"""Running one function in pydantic-monty, in a process that serves that call alone."""

import asyncio
import json
import math
import os
import signal
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from skills_di._extras import needs_extra
from skills_di.errors import DeclarationError, SkillsError, ToolError
from skills_di.injection.running.threads import finish, on_thread
from skills_di.injection.running.workers import submit
from skills_di.tools.kinds.code_reading import Function

CallTool = Callable[[str, list[Any], dict[str, Any]], Awaitable[Any]]
LARGEST_OUTPUT = 8 * 1024 * 1024

# Values are turned into JSON text inside the sandbox, where the memory limit applies: a list that holds another
# many times over is small in memory, but can take terabytes as text.
# Monty cannot subclass exceptions, so ToolError is an alias of one that code with no files never raises.
_PRELUDE = """
import dataclasses as _host_dataclasses, datetime as _host_datetime, decimal as _host_decimal, json as _host_json

ToolError = IsADirectoryError

def _host_plain(value):
    if isinstance(value, (_host_datetime.date, _host_datetime.datetime, _host_datetime.time)):
        return value.isoformat()
    if isinstance(value, _host_datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, _host_decimal.Decimal):
        return str(value)
    if isinstance(value, (set, frozenset)):
        return [item for item in value]
    if _host_dataclasses.is_dataclass(value):
        return {name: getattr(value, name) for name in type(value).__dataclass_fields__}
    raise TypeError(f"a {type(value).__name__} has no JSON form")

def _host_encode(value):
    return _host_json.dumps(value, default=_host_plain, ensure_ascii=False)

def _host_tool(name):
    return lambda *args, **kwargs: _host_call(_host_encode([name, args, kwargs]))
"""


class CodeFailed(SkillsError):
    """Sandboxed code raised an exception. The text is its traceback, which is not for the model."""


@dataclass(frozen=True)
class Sandbox:
    function: Function
    tools: Collection[str]
    seconds: float | None
    memory: int

    def check(self) -> None:
        """Raise `DeclarationError` if the sandbox cannot parse the source. None of it runs."""
        with needs_extra("Tool.from_code", "code"):
            from pydantic_monty import Monty, MontyError, MontyRuntimeError
        # Monty parses all of the source first, and then stops at the statement that is put in front of it.
        # A __future__ import has to come first, so it is turned into an ordinary one.
        source = "raise StopIteration\n" + self.function.source.replace("from __future__ import", "import")
        with Monty(max_processes=1) as workers, workers.checkout() as session:
            try:
                session.feed_run(source)
            except MontyError as error:
                if not isinstance(error.exception(), StopIteration):
                    frames = error.traceback() if isinstance(error, MontyRuntimeError) else []
                    where = f"line {frames[-1].line - 1} of " if frames else ""
                    raise DeclarationError(f"the sandbox cannot run {where}`{self.function.name}`: {error}.") from None

    async def run(self, arguments: Mapping[str, Any], call_tool: CallTool) -> Any:
        """The function's result, as JSON values. Cancelling this ends the process, which is how time is limited."""
        from pydantic_monty import MontyRuntimeError

        function = self.function
        prelude = _PRELUDE + "".join(f"{name} = _host_tool({name!r})\n" for name in self.tools)
        call = f"{'await ' if function.is_async else ''}{function.name}(**_host_arguments)"
        process = _Process()
        try:
            await on_thread(process.start, self.memory, self.seconds)
            await process.step(process.session.feed_run, prelude)
            step = await process.step(
                process.session.feed_start,
                f"{function.source}\n\n_host_encode({call})",
                inputs={"_host_arguments": dict(arguments)},
                print_callback=lambda stream, text: None,
            )
            return await _serve(process, step, call_tool)
        except MontyRuntimeError as error:
            raise self._failure(error.exception(), error.display()) from None
        finally:
            await on_thread(process.close)

    def _failure(self, error: BaseException, traceback: str) -> SkillsError:
        if isinstance(error, IsADirectoryError):
            return ToolError(str(error))
        if isinstance(error, MemoryError):
            return ToolError(f"The code passed its memory limit of {self.memory:,} bytes.")
        return CodeFailed(f"in the sandbox of `{self.function.name}`:\n{traceback[-10_000:]}")


class _Process:
    """A worker, driven from threads: Monty's async API can abort a host that exits soon after using it."""

    def __init__(self) -> None:
        self._resources = ExitStack()

    def start(self, memory: int, seconds: float | None) -> None:
        from pydantic_monty import Monty

        # For when the host is too busy to cancel the call, or has died.
        backstop = None if seconds is None else min(seconds, 1e6) + 1
        workers = self._resources.enter_context(Monty(min_processes=0, max_processes=1))
        checkout = workers.checkout(
            limits={"max_memory": memory, "max_feed_duration_secs": backstop}, os_policy={"sleep_system_max": math.inf}
        )
        self.session = self._resources.enter_context(checkout)

    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Let the code run until it ends or asks for something."""
        pid = self.session.worker_pid
        job = submit(partial(function, *args, **kwargs))
        work = asyncio.wrap_future(job)
        try:
            return (await asyncio.shield(work)).unwrap()
        except asyncio.CancelledError:
            if pid is not None and not job.done():
                with suppress(OSError):  # It has just ended by itself.
                    os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            await finish(work)
            raise

    def close(self) -> None:
        self._resources.close()


async def _serve(process: _Process, step: Any, call_tool: CallTool) -> Any:
    """Serve the code's calls in this task, one at a time, so that they keep their order and none outlives the run."""
    from pydantic_monty import FunctionSnapshot, MontyComplete

    while not isinstance(step, MontyComplete):
        wanted = step.function_name if isinstance(step, FunctionSnapshot) else None
        if wanted in ("system.sleep", "system.async_sleep"):
            step = await process.step(step.resume, {"return_value": await asyncio.sleep(*step.args)})
        elif wanted == "_host_call":
            try:
                answer = {"return_value": await call_tool(*_decode(*step.args))}
            except ToolError as error:
                answer = {"exception": IsADirectoryError(str(error))}
            step = await process.step(step.resume, answer)
        else:
            step = await process.step(step.resume_auto)  # Refuses files, the environment and unknown names.
    return _decode(step.output)


def _decode(text: str) -> Any:
    if len(text) > LARGEST_OUTPUT:
        raise ToolError(f"The code gave a value of more than {LARGEST_OUTPUT:,} characters.")
    return json.loads(text)
