import re

import pytest

from tests.support.pages import blocks, run_page
from tests.support.postgres import postgres_url  # noqa: F401
from tests.support.services import ROOT
from tests.support.walkthroughs import follow

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
WALKTHROUGHS = [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]


def runnable_pages():
    for page in PAGES:
        needs = {needs for needs, *_ in blocks(page)}
        if needs & {None, "slow"}:
            yield pytest.param(page, id=page.name, marks=[pytest.mark.slow] if "slow" in needs else [])


@pytest.mark.parametrize("page", list(runnable_pages()))
async def test_every_code_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert await run_page(page, having=["slow"]) > 0


def walkthroughs():
    for page in WALKTHROUGHS:
        marker = pytest.mark.postgres if "<!-- needs: postgres -->" in page.read_text("utf-8") else pytest.mark.slow
        yield pytest.param(page, id=page.name, marks=marker)


@pytest.mark.parametrize("page", list(walkthroughs()))
def test_a_reader_who_follows_the_page_sees_what_it_shows(page, tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("postgres"):
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("postgres_url"))
    assert follow(page, tmp_path) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_contents_list_every_page():
    contents = (DOCS / "index.md").read_text("utf-8")
    pages = [page.relative_to(DOCS).as_posix() for page in PAGES[1:] if page.parent.name != "api"]
    assert [page for page in pages if f"]({page})" not in contents] == ["index.md"]
