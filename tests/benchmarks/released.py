"""Today's code against the latest release. Each runs in a process of its own, and they take turns."""

import json
import os
import subprocess
from contextlib import contextmanager
from functools import partial

from tests.benchmarks.method import Figure, close_ratio
from tests.benchmarks.released_cases import CASES
from tests.released.interpreters import PYTHON, TODAY, environment
from tests.released.releases import COMMITS, unpack
from tests.support.fake_openai import in_process

TARGET = 1.1


@contextmanager
def measuring(code, url):
    """Yields a function that gives the CPU seconds for one call of a case, on the code in that folder."""
    command, pipe = [*PYTHON, "-m", "tests.benchmarks.released_cases", url], subprocess.PIPE
    # With different seeds the two processes would lay out their dicts differently.
    variables = environment(code) | {"PYTHONHASHSEED": "0"}
    with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True) as process:
        # On a shared machine one core is often slower than another for seconds on end, so both sides use the same one.
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})

        async def cost(case, times):
            print(json.dumps([case, times]), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"`{case.strip()}` failed on the code in {code}: its traceback is above")
            return float(answer)

        yield cost


async def measure():
    version = list(COMMITS)[-1]
    with in_process() as url, measuring(unpack(version).code, url) as released, measuring(TODAY, url) as today:
        for case in CASES:
            cost, ratio = await close_ratio(partial(today, case), partial(released, case))
            yield Figure(case, f"{cost * 1e6:.1f} µs, {ratio:.2f}x release {version}", f"{TARGET}x", ratio <= TARGET)
