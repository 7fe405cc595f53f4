"""Run the benchmarks: python -m tests.benchmarks [NAME ...]. The exit status is 1 if a target is missed."""

import argparse
import asyncio
import importlib
import os
import platform
import sys
from importlib.metadata import version

NAMES = (
    "served",
    "chat_app",
    "turns",
    "apis",
    "injection",
    "imports",
    "sessions",
    "tenants",
    "disclosure",
    "scaling",
    "table_sort",
    "drivers",
    "released",
)
LIBRARIES = (
    "openai",
    "aiohttp",
    "pydantic-ai-slim",
    "openai-agents",
    "langchain",
    "langchain-openai",
    "dishka",
    "duckdb",
)


async def run(names):
    missed = False
    for name in names:
        async for figure in importlib.import_module(f"tests.benchmarks.{name}").measure():
            verdict = "" if figure.met is None else f"  [{'met' if figure.met else 'MISSED'}: {figure.target}]"
            print(f"{figure.measure}: {figure.result}{verdict}", flush=True)
            missed |= figure.met is False
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", PYDANTIC_AI_NO_BANNER="1")
    print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
    print(", ".join(f"{library} {version(library)}" for library in LIBRARIES))
    sys.exit(asyncio.run(run(names)))
