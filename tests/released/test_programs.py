"""Each release's manual and examples, as they were written, run on today's code. Every model is scripted."""

import json
import re
import shlex

import httpx2
import pytest

from tests.released.interpreters import PYTHON, TODAY, environment, output
from tests.released.releases import COMMITS, MissingHistory, require, unpack
from tests.support.fake_openai import FakeOpenAI, script
from tests.support.pages import blocks, run_page
from tests.support.services import free_port, listening, serving
from tests.support.temporal import temporal_address  # noqa: F401

pytestmark = pytest.mark.released
WEB_APP = "web_app.py"
_CONSOLE = re.compile(r"^```console\n\$ skills-di ([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def in_each_release(find):
    """Parameters (version, item) for each (id, item, markers) that `find` gives for a release's files."""
    for version in COMMITS:
        try:
            found = list(find(unpack(version).files))
        except MissingHistory:
            # One test stands for them all, and skips or fails when it asks for the release.
            found = [("no-history", None, ["slow"])]
        assert found, f"{find.__name__} found nothing in release {version}"
        for name, item, markers in found:
            marks = [getattr(pytest.mark, marker) for marker in markers]
            yield pytest.param(version, item, id=f"{version}-{name}", marks=marks)


def manual(files):
    return [files / "README.md", *sorted(files.glob("docs/*.md"))]


def pages(files):
    for page in manual(files):
        if found := blocks(page):
            yield page.name, page.relative_to(files), {needs for needs, *_ in found if needs} or ["slow"]


def commands(files):
    for page in manual(files):
        for command, shown in _CONSOLE.findall(page.read_text("utf-8")):
            yield f"{page.name}-{command.split()[0]}", (command, shown), ["slow"]


def scripts(files):
    for example in sorted(files.glob("examples/*.py")):
        if example.name != WEB_APP:
            yield example.name, example.relative_to(files), ["slow"]


@pytest.mark.parametrize(("version", "page"), list(in_each_release(pages)))
async def test_every_code_block_of_the_manual_runs(version, page, tmp_path, monkeypatch, request):
    page = require(version).files / page
    needed = {needs for needs, *_ in blocks(page)}
    if "temporal" in needed:
        monkeypatch.setenv("TEMPORAL_ADDRESS", request.getfixturevalue("temporal_address"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert await run_page(page, having=needed) == len(blocks(page))


@pytest.mark.parametrize(("version", "console"), list(in_each_release(commands)))
def test_a_command_in_the_manual_still_says_all_that_it_did(version, console):
    files = require(version).files
    command, shown = console
    printed = output(TODAY, "-c", "from skills_di.cli import main; main()", *shlex.split(command), cwd=files)
    assert set(re.findall(r"\w+", shown)) <= set(re.findall(r"\w+", printed))


@pytest.mark.parametrize(("version", "example"), list(in_each_release(scripts)))
def test_an_example_prints_what_it_did(version, example, tmp_path):
    release = require(version)

    def printed(code):
        # An error stays an error, but its wording may improve.
        return re.sub(r"Error: .*", "Error", output(code, release.files / example, cwd=tmp_path))

    assert printed(TODAY) == printed(release.code) != ""


@pytest.fixture(params=COMMITS)
def web(request, tmp_path):
    examples, port = require(request.param).files / "examples", free_port()
    command = [*PYTHON, "-m", "uvicorn", "web_app:app", f"--app-dir={examples}", "--host=127.0.0.1", f"--port={port}"]
    with FakeOpenAI() as fake:
        variables = environment(TODAY) | {"OPENAI_BASE_URL": fake.url, "SESSIONS_URL": f"sqlite:///{tmp_path}/s.db"}
        with (
            serving(command, lambda: listening(port), tmp_path / "log", env=variables, cwd=tmp_path),
            httpx2.Client(base_url=f"http://127.0.0.1:{port}/sessions/a/", timeout=60) as client,
        ):
            yield client
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_the_web_app_books_once_its_owner_approves(web):
    def post(path, body, patient):
        return web.post(path, json=body, headers={"authorization": f"Bearer token-of-patient-{patient}"})

    def event(name, response):
        [data] = re.findall(rf"^event: {name}\ndata: (.*)", response.text, re.MULTILINE)
        return json.loads(data)

    paused = post("messages", {"text": script([("book", {"day": "2027-01-15"})], "Booked.")}, patient=1)
    approval = f"approvals/{event('ApprovalRequested', paused)['call']['id']}"
    assert post(approval, {"approve": True}, patient=2).status_code == 403
    resumed = post(approval, {"approve": True}, patient=1)
    assert event("ToolReturned", resumed)["content"] == "Booked for 2027-01-15."
    assert event("TurnEnded", resumed)["output"] == "Booked."
