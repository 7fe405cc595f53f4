"""Moving the event loop's clock, so that a time limit passes when a test is ready, and not when the machine is slow."""

import asyncio
import time

TIMEOUT = 3
"""For a tool that is meant to time out. Every client and server has a longer limit, so only this one passes."""
PATIENCE = 30
"""After this a test has hung. It must end by itself, since the next one shares its event loop."""


def skip(seconds):
    loop = asyncio.get_running_loop()
    loop.skipped = getattr(loop, "skipped", 0) + seconds
    loop.time = lambda: time.monotonic() + loop.skipped


async def until(condition, *, skipping=0):
    """Wait for what another thread or a server does. Up to `skipping` seconds of the product's own waits are cut."""
    while not condition():
        if skipping > 0:
            skip(0.25)
            skipping -= 0.25
        await asyncio.sleep(0.002)


class Stall:
    """A body that does not end until its block does. With `seconds`, that much time passes once it has started."""

    def __init__(self, seconds=0):
        self._seconds = seconds
        self._released = asyncio.Event()
        self.entered = asyncio.Event()

    async def __call__(self, run):
        self.entered.set()
        await asyncio.sleep(0)  # A call may take its first step before its timer is set.
        skip(self._seconds)
        await self._released.wait()
        return "Too late."

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._released.set()  # A sync tool's thread cannot be stopped in any other way.
