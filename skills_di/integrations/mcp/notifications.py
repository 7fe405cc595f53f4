"""What our server tells a client besides results: a call's progress, and that the list of tools has changed."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import ListenHandler, ServerEvent, ToolsListChanged

from skills_di.events import ToolProgress
from skills_di.tools.hosting import logger

_MOST_WAITING = 100
_MOST_LISTENERS = 10_000


class Notifier:
    """Before 2026-07-28 a client has a session on which to be told. From then on it opens a stream to listen."""

    def __init__(self) -> None:
        self.listen = ListenHandler(self, max_subscriptions=_MOST_LISTENERS)
        self._loop = asyncio.get_running_loop()
        self._listeners: set[Callable[[ServerEvent], None]] = set()
        self._wanting_logs: set[str | None] = set()
        """The ids of the sessions that asked for messages of the level `info`. On stdio the id is None."""

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        self._listeners.add(listener)
        return lambda: self._listeners.discard(listener)

    async def publish(self, event: ServerEvent) -> None:
        self._tell(event)

    def announce_change(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._tell, ToolsListChanged())

    def _tell(self, event: ServerEvent) -> None:
        for listener in list(self._listeners):
            listener(event)

    async def attend(self, context: ServerRequestContext, params: object) -> None:
        """The handler of `notifications/initialized`. It runs until the SDK cancels it, when the session ends."""
        changed = asyncio.Event()
        unsubscribe = self.subscribe(lambda _: changed.set())
        try:
            while await changed.wait():
                changed.clear()
                await context.session.send_tool_list_changed()
        finally:
            unsubscribe()
            self._wanting_logs.discard(_session_id(context))

    async def set_level(self, context: ServerRequestContext, params: types.SetLevelRequestParams) -> types.EmptyResult:
        wants = params.level in ("debug", "info")
        (self._wanting_logs.add if wants else self._wanting_logs.discard)(_session_id(context))
        return types.EmptyResult()

    @asynccontextmanager
    async def relaying(self, context: ServerRequestContext) -> AsyncIterator[Callable[[ToolProgress], None]]:
        """A listener for one call's progress. What it hears is sent in order, and before the call's result."""
        waiting: deque[tuple[int, ToolProgress]] = deque(maxlen=_MOST_WAITING)  # A slow client loses the oldest.
        count, sending = 0, None

        async def send() -> None:
            try:
                while waiting:
                    await self._send_progress(context, *waiting.popleft())
            except Exception as error:
                logger.debug("an MCP client could not be told of progress: %s", type(error).__name__)

        def hear(event: ToolProgress) -> None:
            nonlocal count, sending
            waiting.append((count := count + 1, event))
            if sending is None or sending.done():
                sending = asyncio.create_task(send())

        try:
            yield hear
            if sending is not None:
                await sending
        finally:
            if sending is not None:
                sending.cancel()

    async def _send_progress(self, context: ServerRequestContext, count: int, event: ToolProgress) -> None:
        await context.session.report_progress(count, message=event.text)
        if _session_id(context) in self._wanting_logs:
            params = types.LoggingMessageNotificationParams(level="info", logger=event.tool, data=event.text)
            await context.session.send_notification(types.LoggingMessageNotification(params=params), context.request_id)


def _session_id(context: ServerRequestContext[Any, Any]) -> str | None:
    return None if context.request is None else str(context.request.headers.get("mcp-session-id", ""))
