"""Sending a reply as server-sent events. The turn goes on if the client leaves."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_json
from starlette.types import Receive, Scope, Send

from skills_di.events import Event, TurnEnded
from skills_di.integrations.web.protocols import Protocol
from skills_di.integrations.web.writers import Writer

_HEADERS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-accel-buffering", b"no"),  # Or nginx holds the events back.
)
_KEEP_ALIVE = b": keep-alive\n\n"
_UNWATCHED_SECONDS = 0.25
"""A stream that ends sooner is spared the tasks that watch it."""


def encode(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:  # A model may split an emoji between two pieces, and a browser joins them.
        return json.dumps(value, separators=(",", ":")).encode()


class EventStream:
    """A response. It sends what the writer already has, and then each event."""

    def __init__(self, protocol: Protocol, writer: Writer, events: AsyncIterator[Event], keep_alive: float) -> None:
        self._protocol, self._writer, self._events, self._keep_alive = protocol, writer, events, keep_alive
        self._watchers: list[asyncio.Task[None]] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        delay = min(_UNWATCHED_SECONDS, self._keep_alive)
        try:
            # It has no deadline until the client leaves.
            async with asyncio.timeout(None) as leaving:
                timer = asyncio.get_running_loop().call_later(delay, self._watch, receive, send, leaving)
                try:
                    last = await self._send_events(send)
                finally:
                    timer.cancel()
                    for watcher in self._watchers:
                        watcher.cancel()
            await send({"type": "http.response.body", "body": last + self._protocol.farewell})
        except OSError:  # The deadline, or a server's way of saying that the client has left.
            return

    async def _send_events(self, send: Send) -> bytes:
        """Returns the last of them, unsent."""
        writer = self._writer
        await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS, *self._protocol.headers]})
        while True:
            if body := self._written():
                await send({"type": "http.response.body", "body": body, "more_body": True})
            try:
                event = await anext(self._events)
            except Exception as error:  # Whoever ran the turn has logged it.
                writer.fail(error)
                return self._written()
            if type(event) is TurnEnded:
                writer.finish(event.pending)
                return self._written()
            writer.write(event)

    def _written(self) -> bytes:
        return b"".join([b"data: %b\n\n" % encode(chunk) for chunk in self._writer.take()])

    def _watch(self, receive: Receive, send: Send, leaving: asyncio.Timeout) -> None:
        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                await asyncio.sleep(_UNWATCHED_SECONDS)
            leaving.reschedule(0)

        async def keep_alive() -> None:
            with suppress(OSError):
                while True:
                    await asyncio.sleep(self._keep_alive)
                    await send({"type": "http.response.body", "body": _KEEP_ALIVE, "more_body": True})

        self._watchers = [asyncio.create_task(listen()), asyncio.create_task(keep_alive())]
