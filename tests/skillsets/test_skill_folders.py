import asyncio
import os
import shutil

import pytest

from skills_di import Depends, IgnoreDepends, Limits, SkillsAgent, Toolbox
from skills_di.errors import DeclarationError, UnboundError
from skills_di.testing import ScriptedModel, call
from skillsets import SkillFolders, ToolSearch
from skillsets._skill_folders import library
from tests.skillsets.asking import ask, org, refusal

CLEAN = "---\nname: refunds\ndescription: Café money back\n---\nAsk for the receipt.\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path.parent


def skill(root, name, body=None):
    return write(root / name / "SKILL.md", f"---\ndescription: About {name}.\n---\n{body or f'Steps for {name}.'}")


def entries(text):
    return [line[2:] for line in text.splitlines() if line.startswith("- ")]


def box(folder):
    return Toolbox(skills=[SkillFolders(folder)])


def load(name):
    return call("load_skill", name=name)


async def system_of(skills, scopes=()):
    model = ScriptedModel(lambda request: request.system or "None.")
    return await SkillsAgent(model=model, skills=[skills]).session(scopes=scopes).answer("Hi")


@pytest.fixture
def root(tmp_path):
    write(skill(tmp_path / "skills", "refunds") / "notes" / "rules.md", "Thirty days.")
    write(tmp_path / "private.txt", "PRIVATE")
    return tmp_path / "skills"


async def test_a_skill_is_disclosed_step_by_step(root):
    model = ScriptedModel(load("refunds"), call("read_skill_file", name="refunds", path="notes/rules.md"), "Done.")
    await SkillsAgent(model=model, skills=[SkillFolders(root)]).answer("Hi")
    first, second, third = model.requests
    assert entries(first.system) == ["refunds: About refunds."]
    assert first.system == second.system == third.system == box(root).instructions
    assert second.messages[-1]["content"] == (
        "The skill `refunds` is loaded. Its instructions:\n\nSteps for refunds.\n\n"
        "The files of `refunds`, to read when needed: notes/rules.md"
    )
    assert third.messages[-1]["content"] == "Thirty days."


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "\n\n<!-- A licence. -->\n" + CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("name: ", "Name:").replace("description: ", "Description:\t"),
        CLEAN.replace("\n---\n", "\nversion: 1.10\nallowed-tools: [Read, Bash(git:*)]\nmetadata:\n\tname: x\n...\n"),
        CLEAN.replace("\n---\n", "\nhint: [a] [b]\nmetadata:\n  description: other\n---\n"),
        CLEAN.replace("refunds", "refunds  # The same as the folder."),
        CLEAN.replace("Café money back", ">-\n  Café money\n  back"),
        CLEAN.replace("Café money back", "|\nCafé money\nback"),
        CLEAN.replace("Café money back", '"Caf\\u00e9 money back"'),
        CLEAN.replace("name:", "  name:").replace("description:", "  description:"),
        CLEAN.replace("name: refunds\n", ""),
        '---\n{"name": "refunds", "description": "Café money back"}\n---\nAsk for the receipt.',
        "---\nname: refunds\ndescription: Café money back\nx: " + "[" * 600 + "\n---\nAsk for the receipt.",
    ],
    ids=range(17),
)
async def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, caplog):
    toolbox = box(write(tmp_path / "refunds" / "SKILL.md", content).parent)
    assert entries(toolbox.instructions) == ["refunds: Café money back"]
    assert (await ask(toolbox, "load_skill", name="refunds")).endswith("instructions:\n\nAsk for the receipt.")
    assert caplog.text == ""


@pytest.mark.parametrize(
    "description",
    [
        "Use when: money goes back",
        "Before --- after",
        "Post in #sales",
        "[Beta] refunds",
        "no",
        "2024-13-45",
        '"A" or B',
        "*any* @one",
        "{{ x }}",
    ],
)
def test_a_description_is_taken_as_it_is_written(tmp_path, description):
    write(tmp_path / "a" / "SKILL.md", f"---\ndescription: {description}\n---\nBody.\n\n---\nMore.")
    assert entries(box(tmp_path).instructions) == [f"a: {description}"]


def test_a_description_is_one_line_of_bounded_length(tmp_path):
    write(tmp_path / "a" / "SKILL.md", f'---\ndescription: "x\\n- b: \\e\\ud83d{"y" * 5000}"\n---\n')
    assert entries(box(tmp_path).instructions) == ["a: " + ("x - b: \ufffd" + "y" * 5000)[:1024]]


def test_with_no_description_the_first_line_serves(tmp_path, caplog):
    write(tmp_path / "a" / "skill.md", "# Title\n\nHow to refund.\nMore.")
    assert entries(box(tmp_path).instructions) == ["a: How to refund."]
    assert "has no description" in caplog.text


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "neither a description nor any text"),
        ("---\nname: x\ndescription: y\n", "does not end"),
        ("---\nname: [x\n---\nBody.", "is not YAML"),
        (b"\x89PNG\r\n\x1a\n\0\0\xff\xfe\xfd", "not text"),
        ("---\n" + "a: b\n" * 5000 + "---\n", "longer than 20,000"),
        (CLEAN + "x" * 2**20, "larger than 1,048,576"),
    ],
    ids=range(6),
)
async def test_a_broken_folder_costs_only_itself_and_warns_once(root, content, why, caplog):
    write(root / "broken" / "SKILL.md", content)
    assert entries(await system_of(SkillFolders(root))) == ["refunds: About refunds."]
    [warning] = caplog.messages
    assert "broken" in warning and why in warning


async def test_skills_are_found_in_groups_but_not_in_clutter_or_inside_other_skills(root, caplog):
    for place in (".curated", "node_modules", "refunds/examples"):
        skill(root / place, place.strip(".")[:4])
    write(root / "a copy" / "SKILL.md", CLEAN)
    write(root / "manual" / "SKILL.md", "---\ndescription: x\ndisable-model-invocation: true\n---\n")
    write(root / "noted" / "SKILL.md", "---\ndescription: x\ndisable-model-invocation: true #manual\n---\n")
    write(root / "not yaml" / "SKILL.md", "---\ndescription: a: b\ndisable-model-invocation: true # manual\n---\n")
    write(root / "README.md", "Our skills.")
    assert entries(box(root).instructions) == ["cura: About cura.", "refunds: About refunds."]
    assert "a copy' is left out" in caplog.text
    assert entries(box(root / "refunds").instructions) == ["refunds: About refunds."]


async def test_names_and_paths_are_matched_leniently(root):
    write(root / "tax" / "SKILL.md", "---\nname: Sales Tax\ndescription: x\n---\n")
    toolbox = box(root)
    for name in ("sales tax", "tax"):
        assert "`Sales Tax` is loaded" in await ask(toolbox, "load_skill", name=name)
    for path in ("./notes/rules.md", "notes\\rules.md", "notes/RULES.md", "notes/../notes/rules.md"):
        assert await ask(toolbox, "read_skill_file", name="Refunds", path=path) == "Thirty days."
    assert "nearest names are: refunds" in await refusal(toolbox, "load_skill", name="../refund")


async def test_nothing_outside_a_skills_folder_is_read(root, caplog):
    folder, private = root / "refunds", root.parent / "private.txt"
    write(skill(root, "refunds-2") / "a.md", "PRIVATE")
    write(folder / ".env", "PRIVATE")
    os.mkfifo(folder / "pipe")
    links = {"out": private, "up": root.parent, "loop": folder / "loop", "env": folder / ".env", "in": "notes/rules.md"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (root / "theirs").symlink_to(skill(root.parent / "other", "theirs"))
    (root / "linked").mkdir()
    (root / "linked" / "SKILL.md").symlink_to(private)
    toolbox = box(root)
    assert [entry.partition(":")[0] for entry in entries(toolbox.instructions)] == ["refunds", "refunds-2"]
    assert "leads out of the folder" in caplog.text and "not a file inside" in caplog.text
    assert (await ask(toolbox, "load_skill", name="refunds")).endswith("needed: in, notes/rules.md")
    assert await ask(toolbox, "read_skill_file", name="refunds", path="in") == "Thirty days."
    paths = ["../../private.txt", "..\\..\\private.txt", "../refunds-2/a.md", str(private), "out", "up/private.txt"]
    for path in [*paths, "loop", "env", ".env", "pipe", "notes", "", "a\0b", "x" * 1000, "missing.md"]:
        assert "has no such file" in await refusal(toolbox, "read_skill_file", name="refunds", path=path)


async def test_scripts_are_text_images_are_files_and_the_rest_is_refused(root):
    files = {"run.sh": "echo hi", "a.png": b"\x89PNG\r\n\x1a\n", "a.zip": b"PK\3\4\0\0\xff", "big.txt": "x" * 2**21}
    for name, content in files.items():
        write(root / "refunds" / name, content)
    script, image, archive, big = [
        await box(root).call("read_skill_file", {"name": "refunds", "path": p}) for p in files
    ]
    assert (script.content, image.files[0].media_type) == ("echo hi", "image/png")
    assert "not text" in archive.content and "larger than" in big.content


async def test_loaded_skills_survive_the_window_in_another_agent_and_are_sent_once(root, tmp_path):
    skill(root, "tax")
    skill(root, "unused")
    model = ScriptedModel([load("tax"), load("refunds")], "a", "b", "c")
    options = {"model": model, "store": f"sqlite:///{tmp_path}/s.db", "limits": Limits(history_messages=4)}
    for session_id in ("s", "s", "other"):
        async with SkillsAgent(skills=[SkillFolders(root)], **options) as agent:
            await agent.session(session_id).answer("Hi")
    assert [request.system.count("Steps for") for request in model.requests] == [0, 0, 2, 0]
    assert [str(request.messages).count("Steps for") for request in model.requests] == [0, 2, 0, 0]


async def test_only_the_latest_loaded_skills_are_kept_in_view(tmp_path):
    for name in "abc":
        skill(tmp_path, name, "x" * 95_000)
    model = ScriptedModel([load(name) for name in "abca"], "Done.", "Again.")
    session = SkillsAgent(model=model, skills=[SkillFolders(tmp_path)], limits=Limits(history_messages=1)).session()
    await session.answer("Hi")
    await session.answer("Hi")
    assert [f"`{name}` is loaded" in model.requests[2].system for name in "abc"] == [True, False, True]
    assert "[cut: the first 90,000 of 95,000" in model.requests[2].system


async def test_a_nested_agent_has_not_loaded_its_callers_skills(root):
    skills, inner = SkillFolders(root), ScriptedModel("a")
    callee = SkillsAgent(model=inner, skills=[skills]).as_tool(name="ask")
    outer = ScriptedModel(load("refunds"), call("ask", question="?"), "b")
    await SkillsAgent(model=outer, skills=[skills], tools=[callee]).answer("Hi")
    assert "About refunds" in inner.requests[0].system and "Steps" not in inner.requests[0].system


@pytest.mark.parametrize("marker", [lambda loader: loader, IgnoreDepends, Depends])
async def test_each_tenant_has_its_own_folder_beside_the_shared_one(root, tmp_path, marker):
    for name in ("acme", "bolt"):
        skill(tmp_path / name, "tone", f"Speak as {name}.")
        skill(tmp_path / name, f"{name}-only")

    def own(name: str = IgnoreDepends(org)):
        return tmp_path / name

    skills = SkillFolders([root, marker(own)])
    toolbox, tenants = Toolbox(skills=[skills]), [[org.bind("acme")], [org.bind("bolt")]]
    acme, bolt = await asyncio.gather(*(system_of(skills, each) for each in tenants))
    assert entries(bolt) == ["refunds: About refunds.", "bolt-only: About bolt-only.", "tone: About tone."]
    assert "bolt" not in acme and "-only" not in toolbox.instructions
    texts = await asyncio.gather(*(ask(toolbox.scoped(each), "load_skill", name="tone") for each in tenants))
    assert [text[-5:] for text in texts] == ["acme.", "bolt."]
    assert "no skill named" in await refusal(toolbox.scoped(tenants[1]), "load_skill", name="acme-only")
    assert list(toolbox.tools["load_skill"].parameters["properties"]) == ["name"]
    with pytest.raises(UnboundError, match="test_org"):
        await system_of(skills)


async def test_a_tenant_with_no_skills_has_neither_tools_nor_instructions(tmp_path, caplog):
    for given in (None, [], tmp_path, tmp_path / "missing"):
        skills = SkillFolders(lambda given=given: given)
        assert (await Toolbox(skills=[skills]).offered(), await system_of(skills)) == ([], "None.")
    assert "missing' is not a folder" in caplog.text


async def test_a_folder_is_read_again_only_when_it_changes(root, monkeypatch):
    read, reader = [], library.read_skill
    monkeypatch.setattr(library, "read_skill", lambda *given: read.append(given[0].name) or reader(*given))
    monkeypatch.setattr(library, "_TICK_NS", 0)
    skills = SkillFolders(root)
    await system_of(skills)
    assert read == ["refunds"]
    skill(root, "tax")
    write(root / "refunds" / "SKILL.md", CLEAN)
    assert entries(await system_of(skills)) == ["refunds: Café money back", "tax: About tax."]
    shutil.rmtree(root / "refunds")
    assert entries(await system_of(skills)) == ["tax: About tax."]


async def test_under_a_tool_search_the_skills_are_listed_once_their_tool_is_found(root):
    model = ScriptedModel(call("find_tools", query="load skill"), call("kb_load_skill", name="refunds"), "Done.")
    await SkillsAgent(model=model, skills=[ToolSearch(skills=[SkillFolders(root).prefixed("kb")])]).answer("Hi")
    assert ["About refunds" in request.system for request in model.requests] == [False, True, True]
    assert "Steps for refunds" in model.requests[2].messages[-1]["content"]


@pytest.mark.parametrize(
    ("given", "message"),
    [("no/such/folder", "is not a folder"), ("", "empty"), (3, "given a int"), (None, "takes a folder")],
)
def test_a_bad_folder_is_refused(given, message):
    with pytest.raises(DeclarationError, match=message):
        SkillFolders(given)
