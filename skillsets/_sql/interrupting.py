"""Ending a PostgreSQL statement from another thread, even if the server has stopped answering."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

SILENCE_SECONDS = 2.0
"""How long a server may take to obey a cancellation, or its own time limit, before its connection is cut."""


class Interrupter:
    def __init__(self, driver: Any, line: socket.socket) -> None:
        self._driver, self._line = driver, line
        self._first_tried: float | None = None

    def cancel(self) -> None:
        self._first_tried = self._first_tried or time.monotonic()
        try:
            # Without libpq 17 there is no timeout here, but the deadline still cuts the connection.
            if hasattr(self._driver, "cancel_safe"):
                self._driver.cancel_safe(timeout=SILENCE_SECONDS)
            else:
                self._driver.cancel()
        finally:
            if time.monotonic() - self._first_tried >= SILENCE_SECONDS:
                self.cut()

    def cut(self) -> None:
        """The driver sees its connection as lost, and the server rolls back when it next looks."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)


@contextmanager
def watching(driver: Any, seconds: float) -> Iterator[Interrupter]:
    """Cut the connection if the block outlasts the seconds by much."""
    # A copy of the descriptor, since the driver may close its own, and the number then go to another connection.
    with socket.socket(fileno=socket.dup(driver.fileno())) as line:
        interrupter = Interrupter(driver, line)
        timer = threading.Timer(seconds + SILENCE_SECONDS, interrupter.cut)
        timer.daemon = True
        timer.start()
        try:
            yield interrupter
        finally:
            timer.cancel()
            timer.join()
