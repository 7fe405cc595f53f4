"""The latest release and today's code take turns on one database."""

import subprocess
from contextlib import contextmanager

import pytest

from skills_di.stores.backend import Checkpoint
from tests.released.interpreters import PYTHON, environment
from tests.released.releases import COMMITS, require
from tests.stores.samples import ANN, BOB, LONG, review, said, sql

pytestmark = [pytest.mark.released, pytest.mark.slow]

_PROGRAM = """
import sys
from skills_di.stores import Lease, Row, open_store

store, owner = open_store(sys.argv[1]), sys.argv[2]

def write(text):
    lease = store.acquire("s", owner, 600)
    store.append(lease, [Row("messages", {"content": text})])
    store.release(lease)
    return [row.data["content"] for row in store.read("s", owner).rows]

for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except Exception as error:
        print(type(error).__name__, flush=True)
"""


@contextmanager
def release_on(url, folder):
    """A function that evaluates an expression in one process of the release, which keeps its store open."""
    command, pipes = [*PYTHON, "-c", _PROGRAM, url, ANN], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    variables = environment(require(list(COMMITS)[-1]).code)
    with subprocess.Popen(command, env=variables, cwd=folder, text=True, **pipes) as process:

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


async def test_the_release_goes_on_through_the_upgrade_and_deletes_what_it_does_not_know(opened, url, tmp_path):
    backend = opened(url).backend
    with release_on(url, tmp_path) as release:
        assert release("write('a')") == "['a']"

        lease, tail = await backend.acquire("s", ANN, LONG, None, None)
        assert (tail.rows, release("write('refused')")) == (said("a"), "SessionConflict")
        await backend.put_files(lease, {"f": b"x"})
        await backend.add_review(lease, review("r"), "{}", None)
        await backend.append(lease, said("b"), checkpoint=Checkpoint(2, {}), release=True)

        assert release("write('c')") == "['a', 'b', 'c']"
        tail = await backend.read("s", ANN, None, 1)
        assert (tail.checkpoint, tail.messages, tail.rows) == ((2, {}), [(1, *said("b"))], said("c"))

        assert (release("store.delete('s', owner)"), release("write('anew')")) == ("True", "['anew']")
    assert (await backend.read("s", ANN, None, 1)).rows == said("anew")
    assert await backend.inbox("{}", BOB, 5) == []
    for table in ("files", "reviews", "checkpoints"):
        assert sql(url, f"SELECT * FROM skills_di_{table}") == []
    assert sql(url, "SELECT version FROM skills_di_format") == [(1,)]
