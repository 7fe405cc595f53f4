"""Running a turn in a task, and handing its events to a consumer who may leave at any time."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from skills_di.agent.state.journal import CallState
from skills_di.errors import UsageError
from skills_di.events import Event, ToolCalled, ToolReturned
from skills_di.injection.running.threads import finish
from skills_di.records import Row

Emit = Callable[[Event], None]


@asynccontextmanager
async def streamed(turn: Callable[[Emit, Callable[[], None]], Awaitable[None]]) -> AsyncIterator[AsyncIterator[Event]]:
    """`turn` gets a function to emit with, and one to call when it has begun. Earlier errors are raised on entry."""
    queue: asyncio.Queue[Event | None] = asyncio.Queue()
    begun = asyncio.get_running_loop().create_future()
    task = asyncio.ensure_future(turn(queue.put_nowait, lambda: begun.set_result(None)))
    task.add_done_callback(lambda _: queue.put_nowait(None))

    async def events() -> AsyncIterator[Event]:
        while (event := await queue.get()) is not None:
            yield event
        if task.cancelled():
            raise UsageError("the turn was stopped. Read a stream's events inside its `async with` block.")
        task.result()

    try:
        await asyncio.wait([begun, task], return_when=asyncio.FIRST_COMPLETED)
        if not begun.done():
            task.result()
        yield events()
    finally:
        task.cancel()
        # A consumer who left early has no use for a later failure, which asyncio would otherwise print.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        await finish(task)


def announce(emit: Emit, rows: list[Row], calls: dict[str, CallState]) -> None:
    """Emit the events in committed rows. `calls` were open before them, and are keyed by the model's ids."""
    for subject, data in rows:
        if subject == "tool_calls":
            calls[data["call_id"]] = CallState(data["id"], data["call_id"], data["tool"], "")
            emit(ToolCalled(id=data["id"], tool=data["tool"], arguments=copy.deepcopy(data["arguments"])))
        elif subject == "messages" and (call := calls.get(data.get("tool_call_id", ""))) is not None:
            emit(ToolReturned(id=call.id, tool=call.tool, content=data["content"], is_error="is_error" in data))
