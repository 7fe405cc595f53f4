"""Running functions in real processes."""

import asyncio
import multiprocessing
from contextlib import contextmanager, suppress

from skills_di.errors import SessionConflict

# Each child is forked from a clean process that has done the slow imports, and shares nothing with the test.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    ["pytest", "skills_di", "skills_di.testing", "skills_di.stores.sql.postgres", "skills_di.stores.sql.sqlite"]
)

PATIENCE = 90
"""Seconds to wait for what must happen."""


def barrier(parties):
    return context.Barrier(parties, timeout=PATIENCE)


@contextmanager
def running(*functions):
    """A process for each function. Any that outlives the block is killed."""
    processes = [context.Process(target=function) for function in functions]
    for process in processes:
        process.start()
    try:
        yield processes
    finally:
        for process in processes:
            if process.is_alive():
                process.kill()
            process.join()


def exit_codes(processes):
    for process in processes:
        process.join(PATIENCE)
    return [process.exitcode for process in processes]


async def when_free(action):
    """Await `action()` again and again until no other writer holds its session."""
    async with asyncio.timeout(PATIENCE):
        while True:
            with suppress(SessionConflict):
                return await action()
            await asyncio.sleep(0.05)


class Tally:
    """A count that any process can add to, and that outlives it."""

    def __init__(self, folder, name="tally"):
        self._path = folder / name
        self._path.touch()

    def add(self):
        with self._path.open("ab") as file:
            file.write(b".")

    @property
    def count(self):
        return self._path.stat().st_size
