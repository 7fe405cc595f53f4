"""The front ends' own clients, under Node, against two uvicorn workers on PostgreSQL. The model is scripted."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from tests.support.fake_openai import FakeOpenAI, script
from tests.support.postgres import new_database
from tests.support.services import ROOT, SERVICES, free_port, listening, serving, unavailable

pytestmark = pytest.mark.browser
SCENARIOS = [
    pytest.param(path, name, id=f"{path.stem}-{name}")
    for path in map(Path(__file__).with_name, ("vercel.mjs", "ag_ui.mjs"))
    for name in re.findall(r"^  async (\w+)\(\) \{$", path.read_text(), re.MULTILINE)
]


def worker(port, environment):
    command = [sys.executable, "-m", "uvicorn", "--factory", "tests.integrations.web.shop:make_app"]
    command += ["--host=127.0.0.1", f"--port={port}", "--timeout-graceful-shutdown=1"]
    log = Path(environment["SHOP_FOLDER"], f"{port}.log")
    return serving(command, lambda: listening(port), log, env=environment, cwd=ROOT)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The environment that tells a client where the workers are."""
    if not (SERVICES / "node/node_modules/ai").exists():
        unavailable("the front ends' packages are not installed: run .ci/install-services")
    folder, ports = tmp_path_factory.mktemp("shop"), [free_port(), free_port()]
    with FakeOpenAI() as fake, new_database() as store, ExitStack() as workers:
        environment = os.environ | {
            "SHOP_MODEL": fake.url,
            "SHOP_STORE": store,
            "SHOP_FOLDER": str(folder),
            "SHOP_WORKERS": " ".join(f"http://127.0.0.1:{port}" for port in ports),
            "NODE_PACKAGES": str(SERVICES / "node"),
        }
        for port in ports:
            workers.enter_context(worker(port, environment))
        yield environment
    for log in folder.glob("*.log"):
        assert "Exception in ASGI" not in log.read_text() and "could not serve" not in log.read_text()


def test_both_clients_have_the_same_scenarios():
    names = [each.values[1] for each in SCENARIOS]
    assert names and names == names[: len(names) // 2] * 2


@pytest.mark.parametrize(("path", "name"), SCENARIOS)
def test_scenario(shop, path, name):
    ran = subprocess.run([SERVICES / "node/bin/node", path, name], env=shop, capture_output=True, text=True, timeout=30)
    assert (ran.returncode, ran.stdout) == (0, "ok\n"), ran.stderr


def test_a_worker_that_stops_while_a_browser_reads_leaves_the_chat_free(shop, tmp_path):
    def sending(text):
        return {"id": "1", "message": {"role": "user", "parts": [{"type": "text", "text": text}]}}

    port, other = free_port(), shop["SHOP_WORKERS"].split()[0]
    with (
        worker(port, shop | {"SHOP_FOLDER": str(tmp_path)}) as process,
        httpx2.Client(headers={"authorization": "Bearer leaver"}, timeout=30) as browser,
    ):
        with browser.stream("POST", f"http://127.0.0.1:{port}/vercel/", json=sending(script([("pack", {})]))) as reply:
            lines = reply.iter_lines()
            next(line for line in lines if "data-progress" in line)
            process.terminate()
            process.wait(30)
        assert "interrupted" in browser.get(f"{other}/vercel/1").json()[-1]["metadata"]["error"]
        assert browser.post(f"{other}/vercel/", json=sending("Again")).status_code == 200
