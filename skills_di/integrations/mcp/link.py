"""`Link`: the tools of one server under one set of credentials, kept current through one connection after another."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError

from skills_di.errors import DeclarationError, SkillsError, ToolError, UsageError
from skills_di.integrations.mcp.address import Address
from skills_di.integrations.mcp.connection import Connection, Refused, SessionLost, Unreached, Unreadable
from skills_di.integrations.mcp.listing import RawTool
from skills_di.tools.hosting import UNKNOWN, Tool

T = TypeVar("T")
GONE = "The MCP server that has this tool has stopped or cannot be reached."
_OUTCOME_UNKNOWN = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.INVALID_REQUEST, types.CONNECTION_CLOSED)
"""The SDK also uses these codes for a gateway's 502 and for a garbled answer, after which the work may be done."""
LIST_SECONDS = 300.0
"""How often the list is read again, for servers that do not announce changes."""
_CALM_SECONDS = 1.0
"""The least time between two readings that nobody waits for, however often the server announces a change."""


class Link:
    """It belongs to the event loop that made it, but its coroutines may be awaited on any.

    Args:
        adopt: Makes tools of what the server listed. It runs on a thread.
        on_reading: Called after each reading of the list, with its error or None, and the seconds that it took.
    """

    def __init__(
        self,
        address: Address,
        loop: asyncio.AbstractEventLoop,
        timeout: float,
        adopt: Callable[["Link", list[RawTool]], list[Tool]],
        on_reading: Callable[["Link", SkillsError | None, float], None],
    ) -> None:
        self.address = address
        self.tools: list[Tool] = []
        self.listed: list[RawTool] | None = None
        self.is_stale = True
        self._loop = loop
        self._timeout = timeout
        self._adopt, self._on_reading = adopt, on_reading
        self._connection: Connection | None = None
        self._connections: set[Connection] = set()
        """With those that are still closing."""
        self._reading: asyncio.Task[SkillsError | None] | None = None
        self._began = 0.0
        self._changes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False

    @property
    def is_dormant(self) -> bool:
        """True if it has no connection, and is not making one."""
        return self._connection is None and self._reading is None

    async def read(self, *, patient: bool) -> SkillsError | None:
        """Read the list, or join the reading that is under way. Unless `patient`, leave a slow one to go on alone."""
        return await self._on_own_loop(self._join_reading(patient))

    async def call(
        self, name: str, arguments: dict[str, Any], writes: bool, report: Callable[[str], None]
    ) -> types.CallToolResult:
        """Raises `ToolError` if there is no result. A call is sent again only if it cannot have run."""
        return await self._on_own_loop(self._call(name, arguments, f" {UNKNOWN}" if writes else "", report))

    async def close(self) -> None:
        self._is_closed = True
        self._read_after(None)
        tasks: list[asyncio.Task[Any]] = [connection.task for connection in self._connections]
        if self._reading is not None:
            self._reading.cancel()
            tasks.append(self._reading)
        for connection in self._connections:
            connection.close()
        if tasks:
            await asyncio.wait(tasks)

    async def _on_own_loop(self, work: Coroutine[Any, Any, T]) -> T:
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _call(
        self, name: str, arguments: dict[str, Any], unknown: str, report: Callable[[str], None]
    ) -> types.CallToolResult:
        async def on_progress(done: float, total: float | None, message: str | None) -> None:
            report(message or (f"{done:g}" if total is None else f"{done:g} of {total:g}"))

        try:
            try:
                result = await (await self._usable_connection()).call(name, arguments, on_progress)
            except SessionLost:
                result = await (await self._usable_connection()).call(name, arguments, on_progress)
        except (SessionLost, Unreached):
            self._note_change()
            raise ToolError(GONE) from None
        except Refused as error:
            raise ToolError(f"The MCP server refused the call ({error}). It did not run.") from None
        except (Unreadable, ValidationError) as error:
            why = str(error) if isinstance(error, Unreadable) else "it is not a valid result"
            raise ToolError(f"The MCP server's answer cannot be read: {why}.{unknown}") from None
        except ConnectionClosedError:
            self._note_change()
            raise ToolError(GONE + unknown) from None
        except MCPError as error:
            may_have_run = unknown and error.code in _OUTCOME_UNKNOWN
            failed = f"The MCP server answered with an error: {error.message}"
            raise ToolError(f"{failed}\n{UNKNOWN}" if may_have_run else failed) from None
        except asyncio.CancelledError:
            self._note_change()  # If the server hangs, reading its list will show that.
            raise
        if self.is_stale:  # The call changed the list, and the model's next request should show that.
            await self._join_reading(patient=False)
        return result

    async def _usable_connection(self) -> Connection:
        # The second pass is for a reading that began before the connection was lost.
        for _ in range(2):
            if self._connection is not None and self._connection.is_usable:
                break
            if await self._join_reading(patient=True) is not None:
                break
        if self._connection is None:
            raise ToolError(GONE)
        return self._connection

    def _note_change(self) -> None:
        self.is_stale = True
        self._changes += 1
        if self._reading is None:
            self._read_after(self._began + _CALM_SECONDS - time.monotonic())

    def _read_after(self, seconds: float | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if seconds is not None and not self._is_closed:
            self._timer = self._loop.call_later(seconds, self._start_reading, context=Context())

    def _start_reading(self) -> "asyncio.Task[SkillsError | None]":
        if self._reading is None:
            self._read_after(None)
            self._began = time.monotonic()
            self._reading = self._loop.create_task(self._read(), context=Context())
        return self._reading

    async def _join_reading(self, patient: bool) -> SkillsError | None:
        if self._is_closed:
            return UsageError(GONE)
        reading = self._start_reading()
        left = self._began + min(2.0, self._timeout / 4) - time.monotonic()
        await asyncio.wait([reading], timeout=None if patient else max(left, 0))
        return reading.result() if reading.done() and not reading.cancelled() else None

    async def _read(self) -> SkillsError | None:
        failure: SkillsError | None = None
        changes = self._changes
        try:
            async with asyncio.timeout(self._timeout):
                try:
                    listed = await self._list()
                except SessionLost:
                    listed = await self._list()
            if listed != self.listed:
                self.tools, self.listed = await asyncio.to_thread(self._adopt, self, listed), listed
        except Exception as error:
            failure = error if isinstance(error, DeclarationError) else self._explained(error)
            self._drop_connection()
        finally:
            self._reading = None
        self.is_stale = failure is not None or changes != self._changes
        if failure is None:
            self._read_after(_CALM_SECONDS if self.is_stale else LIST_SECONDS)
        self._on_reading(self, failure, time.monotonic() - self._began)
        return failure

    async def _list(self) -> list[RawTool]:
        if (connection := self._connection) is None or not connection.is_usable:
            self._drop_connection()
            self._connections.add(connection := Connection(self.address, self._note_change))
            connection.task.add_done_callback(lambda _: self._connections.discard(connection))
            self._connection = connection
            await connection.opened()
        return await connection.list_tools()

    def _drop_connection(self) -> None:
        if self._connection is not None:
            self._connection.retire()
            self._connection = None

    def _explained(self, error: Exception) -> UsageError:
        """It has no cause, as the SDK's errors and the HTTP client's may quote credentials."""
        why = f"no answer in {self._timeout:g} seconds" if isinstance(error, TimeoutError) else str(error)
        why = self.address.everything.hide(why or type(error).__name__)
        label = self.address.label
        return UsageError(f"cannot use the MCP server {label}: {why!r:.300}. Check that it runs and lets us in.")
