"""The CPU time from an OpenAPI document's file to all its tools' definitions, against fastmcp.

    python -m tests.benchmarks.openapi_cost DOCUMENT.json PYTHON

PYTHON is an interpreter that has fastmcp. Each round is a new process, so nothing is cached from the last. It first
loads a document of one operation, which keeps imports out of both figures. It exits with 1 if the target is missed.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET = 0.2
URL = "http://127.0.0.1:9"
"""Nothing is sent to it."""
BODY = {"content": {"application/json": {"schema": {"type": "object", "properties": {"text": {"type": "string"}}}}}}
SMALLEST = {
    "openapi": "3.0.3",
    "info": {"title": "Warm-up", "version": "1"},
    "paths": {"/notes": {"post": {"requestBody": BODY, "responses": {"200": {"description": "Done."}}}}},
}


async def ours(path):
    from skills_di import Toolbox
    from skillsets import OpenAPI

    async with Toolbox(skills=[OpenAPI(path, base_url=URL)]) as toolbox:
        return [definition["function"]["parameters"] for definition in await toolbox.offered()]


async def theirs(path):
    import httpx2
    from fastmcp import FastMCP

    async with httpx2.AsyncClient(base_url=URL) as client:
        server = FastMCP.from_openapi(json.loads(path.read_bytes()), client)
        return [tool.parameters for tool in await server.list_tools()]


async def one_round(load, path):
    with tempfile.TemporaryDirectory() as folder:
        (smallest := Path(folder) / "smallest.json").write_text(json.dumps(SMALLEST))
        await load(smallest)
    start = time.process_time()
    schemas = await load(path)
    return {"seconds": time.process_time() - start, "tools": len(schemas), "bytes": len(json.dumps(schemas))}


def compare(path, peer, rounds):
    results = {"skills-di": [], "fastmcp": []}
    for _ in range(rounds):
        for name, python in zip(results, (sys.executable, peer), strict=True):
            command = [python, "-m", __spec__.name, str(path), python, "--only", name]
            results[name].append(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    seconds = {name: statistics.median(each["seconds"] for each in runs) for name, runs in results.items()}
    for name, (first, *_) in results.items():
        print(f"{name}: {first['tools']:,} tools with {first['bytes']:,} bytes of schemas in {seconds[name]:.2f} s")
    assert len({run["tools"] for runs in results.values() for run in runs}) == 1, "operations were left out"
    ratio = seconds["skills-di"] / seconds["fastmcp"]
    print(f"{ratio:.3f} of fastmcp's CPU time  [{'met' if ratio <= TARGET else 'MISSED'}: {TARGET}]")
    return ratio <= TARGET


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("document", type=Path)
    parser.add_argument("python")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["skills-di", "fastmcp"], help="one round of one side, in this process")
    given = parser.parse_args()
    if given.only:
        print(json.dumps(asyncio.run(one_round(ours if given.only == "skills-di" else theirs, given.document))))
    else:
        sys.exit(not compare(given.document, given.python, given.rounds))
