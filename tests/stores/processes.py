"""Running functions in real processes."""

import multiprocessing
from contextlib import contextmanager

# Each child is forked from a clean process that has done the slow imports, and shares nothing with the test.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    ["pytest", "skills_di", "skills_di.testing", "skills_di.stores.postgres", "skills_di.stores.sqlite"]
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
