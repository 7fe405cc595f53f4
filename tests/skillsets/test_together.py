"""The package as a whole."""

import ast
import sqlite3
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import skillsets
from skills_di import IgnoreDepends, SkillsAgent
from skills_di.testing import ScriptedModel, assert_hidden, call
from skillsets import Database, Embedder, Knowledge, Memory, Tables, WebSearch, embedder, search_engine, searxng
from tests.skillsets.asking import org
from tests.skillsets.loopback import Reply, serving
from tests.support.pages import blocks, run_page
from tests.support.services import ROOT

HEAVY = ["sqlalchemy", "psycopg", "duckdb", "qdrant_client", "fastembed", "httpx2", "numpy"]


@pytest.mark.slow
async def test_all_five_skills_work_in_one_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "sales.csv").write_text("item,price\ntea,40\ncake,2\n")
    sqlite3.connect(tmp_path / "shop.db").close()
    shop, knowledge = Database(f"sqlite:///{tmp_path}/shop.db"), Knowledge()
    lengths = Embedder("lengths", lambda texts: [[1, len(text)] for text in texts])
    knowledge.base.add({"returns": "Thirty days."}, tenant={org: "hidden-org"}, embedder=lengths)

    @shop.read("SELECT length(:org) AS letters")
    def name_length(org: str = IgnoreDepends(org)):
        """Count the letters of the customer's name."""

    expected = [
        (call("save_note", text="Likes tea."), '"id"'),
        (call("search_notes", query="tea"), "Likes tea."),
        (call("name_length"), "[[10]]"),
        (call("query", sql="SELECT sum(price) FROM sales"), "42"),
        (call("search", query="refunds"), "Thirty days."),
        (call("web_search", query="tea"), "https://example.org/tea"),
    ]
    model = ScriptedModel([step for step, _ in expected], "Done.")
    with serving(lambda _: Reply({"results": [{"url": "https://example.org/tea"}]})) as service:
        async with SkillsAgent(
            model=model,
            skills=[Memory, shop, Tables({"sales": tmp_path / "sales.csv"}), knowledge, WebSearch],
            scopes={embedder: lambda: lengths, search_engine: searxng(service.url)},
        ) as agent:
            assert await agent.session(scopes=[org.bind("hidden-org")]).answer("Do it all.") == "Done."
    for message, (_, text) in zip(model.requests[1].messages[2:], expected, strict=True):
        assert text in message["content"]
    assert_hidden(model, "hidden-org")


def test_the_lazy_names_the_typed_names_and_each_packages_own_agree():
    tree = ast.parse(Path(skillsets.__file__).read_text())
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "skillsets." in node.module)
    typed = {node.module: [alias.name for alias in node.names] for node in imports}
    assert sorted(name for names in typed.values() for name in names) == sorted(skillsets.__all__)
    for module, names in typed.items():
        package = import_module(module)
        assert sorted(names) == sorted(package.__all__)
        assert all(getattr(skillsets, name) is getattr(package, name) for name in names)
    assert set(skillsets.__all__) <= set(dir(skillsets))
    assert not hasattr(skillsets, "Memroy")


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.slow
def test_using_memory_and_importing_knowledge_load_no_heavy_dependency():
    use = "from skillsets import Knowledge, Memory; Memory().save_note('x')"
    code = f"import sys; {use}; print(sys.modules.keys() & {HEAVY})"
    assert python(code).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("missing", "use", "extra"),
    [
        ("sqlalchemy", "Database", "sqlite"),
        ("sqlalchemy", "sql_notes('sqlite:///x.db')", "sqlite"),
        ("psycopg", "Database('postgresql://127.0.0.1/x')", "postgres"),
        ("yaml", "SkillFolders", "skill-folders"),
        ("qdrant_client", "Knowledge()", "knowledge"),
        ("fastembed", "embedder().embed(['x'])", "knowledge"),
    ],
)
def test_a_missing_extra_gives_the_install_command(missing, use, extra):
    errors = python(f"import sys, skillsets; sys.modules[{missing!r}] = None; skillsets.{use}").stderr
    assert "MissingExtra" in errors
    assert f'pip install ".[{extra}]"' in errors


@pytest.mark.embeddings
async def test_the_manual_runs_with_real_embeddings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "skillsets.md"
    assert await run_page(page, having=["embeddings"]) == len(blocks(page))
