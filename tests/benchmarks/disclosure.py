"""What a turn costs with many searchable tools, and with skill folders."""

import json
import random
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

from skills_di import IgnoreDepends, Implicit, SkillsAgent, lifetime
from skills_di.models import OpenAIChat
from skillsets import SkillFolders, ToolSearch
from tests.benchmarks.contestants import PATIENT, Work, our_tools
from tests.benchmarks.method import Figure, compare
from tests.support.fake_openai import in_process, script

patient = Implicit[int]("patient", identity=True)
PLAIN, MANY = Work(), Work(tools=1234)
VERBS = ("list", "get", "create", "update", "delete", "merge", "close", "assign", "export", "approve", "restore")
OWNERS = ("team", "project", "branch", "invoice", "order", "ticket", "release", "vendor", "device", "policy", "site")
THINGS = ("comment", "label", "member", "secret", "webhook", "review", "report", "limit", "file", "alert", "status")
TASKS = [" ".join(words) for words in product(VERBS, OWNERS, THINGS)]


def is_known():
    def holds(who: int = IgnoreDepends(patient)) -> bool:
        return who > 0

    return holds


def many_tools(when=lambda number: True):
    """Each word of a description is in one tool of eleven."""
    return our_tools(MANY, patient, lambda number: {"description": f"{TASKS[number]}.", "when": when(number)})


def turn_of(url, questions, check, **declared):
    agent, questions = SkillsAgent(model=OpenAIChat("m", base_url=url), **declared), cycle(questions)

    async def turn():
        return check(json.loads(await agent.session(scopes=[patient.bind(PATIENT)]).answer(next(questions))))

    return turn


def calling(url, **declared):
    return turn_of(url, [PLAIN.question], PLAIN.expected.__eq__, **declared)


def searching(url, **declared):
    questions = [script([("find_tools", {"query": task})]) for task in random.Random(0).sample(TASKS, 500)]
    return turn_of(url, questions, lambda results: len(json.loads(results[0])) == 5, **declared)


async def figures(url, turns, target=None):
    costs = await compare({"": calling(url, tools=our_tools(PLAIN, patient)), **turns}, True, rounds=21, seconds=0.1)
    for name in turns:
        ratio = costs[name] / costs[""]
        result = f"{costs[name] * 1e3:.2f} ms, {ratio:.2f}x the turn with 20 plain tools"
        yield Figure(name, result, f"{target}x", target and ratio <= target)


def skill_folders(root, count):
    for number, task in enumerate(TASKS[:count]):
        (folder := root / str(count) / f"skill-{number}").mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: Use it to {task}.\n---\n{'A step. ' * 500}")
    return root / str(count)


async def measure():
    tools, shared = many_tools(), [is_known() for _ in range(3)]
    sources = {
        "declared": tools,
        "from a loader": [IgnoreDepends(lambda: tools)],
        "from a loader with a lifetime": [IgnoreDepends(lifetime("identity")(lambda _=IgnoreDepends(patient): tools))],
        "behind three conditions": many_tools(lambda number: shared[number % 3]),
        "each with its own condition": many_tools(lambda number: is_known()),
    }
    with in_process() as url, TemporaryDirectory() as root:
        # The plain turn does no work to set against a search, so only the first kind has a target.
        for verb, turn, target in (("calls one of", calling, 1.3), ("searches", searching, None)):
            turns = {
                f"A turn that {verb} 1,234 searchable tools, {name}": turn(url, skills=[ToolSearch(tools=source)])
                for name, source in sources.items()
            }
            async for figure in figures(url, turns, target):
                yield figure
        plain, turns = our_tools(PLAIN, patient), {}
        for count in (20, 200):
            folder = skill_folders(Path(root), count)
            for name, given in (("a folder", folder), ("a loader", lambda folder=folder: folder)):
                turns[f"A turn with those and {count} skills from {name}"] = calling(
                    url, tools=plain, skills=[SkillFolders(given)]
                )
        async for figure in figures(url, turns):
            yield figure
