"""Importing all our public names and models, against the names that a peer's first program needs."""

import os
import statistics
import subprocess
import sys
import tempfile

from tests.benchmarks.method import Figure

STATEMENTS = {
    "ours": "from skills_di import *; from skills_di.models import *",
    "pydantic-ai": "from pydantic_ai import Agent, RunContext",
    "openai-agents": "from agents import Agent, Runner, function_tool",
    "LangChain": "from langchain.agents import create_agent",
}


def seconds(statement, cache):
    # Everyone gets compiled bytecode, from the warm-up round, however the packages were installed.
    environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    program = f"import time; start = time.process_time(); {statement}; print(time.process_time() - start)"
    return float(
        subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
    )


async def measure():
    with tempfile.TemporaryDirectory() as cache:
        _warm_up, *rounds = (
            {name: seconds(statement, cache) for name, statement in STATEMENTS.items()} for _ in range(22)
        )
    costs = {name: statistics.median(each[name] for each in rounds) for name in STATEMENTS}
    yield Figure("Import", ", ".join(f"{name} {cost:.2f} s" for name, cost in costs.items()))
    # The machine's speed drifts, so the ratio is the median of each round's own.
    lightest = min(costs.keys() - {"ours"}, key=costs.get)
    ratio = statistics.median(each["ours"] / each[lightest] for each in rounds)
    yield Figure("  ours", f"{ratio:.3f}x the lightest peer", "0.25x", ratio <= 0.25)
