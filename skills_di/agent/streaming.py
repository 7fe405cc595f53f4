"""Running a turn in a task, and handing its events to a consumer who may leave at any time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from skills_di.agent.turns.asking import Emit
from skills_di.errors import UsageError
from skills_di.events import Event
from skills_di.injection.running.threads import finish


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
