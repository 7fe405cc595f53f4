"""Programs that fork, each run in an interpreter of its own so that its children can exit as programs do."""

import gc
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.stores.processes import PATIENCE


def run(program, *arguments):
    """Call a module-level function in a new interpreter. Returns the lines that it and its children printed."""
    code = f"import sys, {program.__module__} as module; module.{program.__name__}(*sys.argv[1:])"
    command = [sys.executable, "-u", "-W", "ignore::DeprecationWarning", "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def fork(work):
    """Do the work in a child, which then collects its garbage and exits in the ordinary way."""
    if pid := os.fork():
        return pid
    signal.alarm(PATIENCE // 2)
    work()
    gc.collect()
    sys.exit()


def join(*children):
    for pid in children:
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0


@contextmanager
def meanwhile(work):
    """Run `work(pause)` on a thread. The block starts when that calls `pause()`, which returns when the block ends."""
    paused, go, parent = threading.Event(), threading.Event(), os.getpid()
    thread = threading.Thread(target=work, args=[lambda: paused.set() or go.wait()])
    thread.start()
    paused.wait()
    try:
        yield
    finally:
        if os.getpid() == parent:
            go.set()
            thread.join()
