"""How often `find_tools` finds the right tools: python -m tests.benchmarks.tool_recall FOLDER [--embedder].

The folder has sets of the Berkeley Function Calling Leaderboard: each NAME.jsonl of questions beside its
NAME.answers.jsonl. Their tools are pooled by name, and each question, as it stands, is a query.
"""

import argparse
import asyncio
import json
import statistics
import time
from pathlib import Path

import skillsets
from skills_di import Tool, Toolbox


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def read_sets(folder):
    """The tools' definitions by name, and each question with the names of the tools that answer it."""
    definitions, cases = {}, []
    for answers in sorted(folder.glob("*.answers.jsonl")):
        for row, answer in zip(lines(Path(str(answers).replace(".answers.", "."))), lines(answers), strict=True):
            for function in row["function"]:
                # The sets' types, such as "dict" and "float", are not JSON Schema's.
                given = function["parameters"]["properties"]
                properties = {name: {"description": each.get("description", "")} for name, each in given.items()}
                schema = {"type": "object", "properties": properties}
                definitions.setdefault(function["name"], function | {"parameters": schema})
            said = [message["content"] for turn in row["question"] for message in turn if message["role"] == "user"]
            cases.append((" ".join(said), {name for calls in answer["ground_truth"] for name in calls}))
    return definitions, cases


async def measure(folder, embedder):
    definitions, cases = read_sets(folder)
    tools = {name: Tool.from_schema(definition, lambda arguments: None) for name, definition in definitions.items()}
    toolbox = Toolbox(skills=[skillsets.ToolSearch(tools=tools.values(), embedder=embedder)])
    shares, costs = [], []
    for query, names in cases:
        start = time.process_time()
        result = await toolbox.call("find_tools", {"query": query})
        costs.append(time.process_time() - start)
        shares.append(len({tools[name].name for name in names} & {hit["name"] for hit in result.value}) / len(names))
    print(f"{len(tools):,} tools, {len(cases):,} questions: recall@5 is {statistics.mean(shares):.3f}")
    print(f"CPU: {costs[0]:.2f} s for the first search, and a median of {statistics.median(costs) * 1e3:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--embedder", action="store_true", help="search with all-MiniLM-L6-v2 too")
    given = parser.parse_args()
    if not any(given.folder.glob("*.answers.jsonl")):
        parser.error(f"{given.folder} has no NAME.answers.jsonl")
    asyncio.run(measure(given.folder, skillsets.embedder if given.embedder else None))
