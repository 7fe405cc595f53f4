import asyncio
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from skills_di import SkillsAgent, Toolbox, scope
from skills_di.errors import DeclarationError, StoreError
from skills_di.testing import ScriptedModel, assert_hidden, call
from skillsets import Memory, note_store, sql_notes
from tests.skillsets.asking import ask, engine_at, misdelivering, org, refusal, run_sql, user


@pytest.fixture(params=["process", "sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def scopes(request, tmp_path):
    if request.param == "process":
        return {}
    url = f"sqlite:///{tmp_path}/notes.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    return {note_store: sql_notes(url)}


@pytest.fixture
async def memory(scopes):
    async with Toolbox(skills=[Memory(max_notes=5)], scopes=scopes) as toolbox:
        yield toolbox


async def texts(toolbox, **arguments):
    return [note["text"] for note in (await ask(toolbox, "list_notes", **arguments))["notes"]]


async def test_notes_are_saved_listed_by_page_and_forgotten(memory):
    saved = [await ask(memory, "save_note", text=text) for text in ("one", "two", "three")]
    assert await texts(memory) == ["three", "two", "one"]
    assert await texts(memory, limit=1, offset=1) == ["two"]
    await ask(memory, "forget_note", **saved[1])
    assert await texts(memory) == ["three", "one"]
    assert (await ask(memory, "list_notes", limit=1))["total"] == 2
    assert "no note with that id" in await refusal(memory, "forget_note", **saved[1])


async def test_no_operation_reaches_the_notes_of_another_identity(memory):
    mine = memory.scoped([org.bind("acme"), user.bind(1)])
    saved = await ask(mine, "save_note", text="allergic to nuts")
    for identity in ([], [org.bind("acme")], [org.bind("acme"), user.bind(2)], [org.bind("ACME"), user.bind(1)]):
        other = memory.scoped(identity)
        assert await ask(other, "list_notes") == {"total": 0, "notes": []}
        assert await ask(other, "search_notes", query="nuts") == []
        assert "no note with that id" in await refusal(other, "forget_note", **saved)
        await ask(other, "forget_note", **await ask(other, "save_note", text="allergic to nuts"))
    assert await texts(memory.scoped([user.bind(1), org.bind("acme")])) == ["allergic to nuts"]


async def test_a_full_memory_refuses_new_notes_of_that_identity_alone_even_in_a_race(memory):
    results = await asyncio.gather(*(memory.call("save_note", {"text": f"note {n}"}) for n in range(12)))
    assert sum("memory is full, at 5" in result.content for result in results) == 7
    kept = await texts(memory)
    assert len(kept) == 5
    await ask(memory, "save_note", text=kept[-1])
    assert await texts(memory) == kept
    await ask(memory.scoped([user.bind(1)]), "save_note", text="there is room")


async def test_awkward_text_comes_back_as_it_was_saved(memory):
    awkward = [
        "nul\0byte",
        "lone \ud800 \ud83d\ude00",
        "'); DROP TABLE skills_di_notes; -- :x %s",
        " a\r\n",
        "😀" * 2000,
    ]
    for text in awkward:
        await ask(memory, "save_note", text=text)
    assert [note.text for note in (await memory.call("list_notes")).value["notes"]] == awkward[::-1]


@pytest.mark.slow
def test_any_text_round_trips_through_sql(tmp_path):
    memory = Memory()

    @settings(max_examples=20)
    @given(st.text(st.characters(exclude_categories=()), min_size=1).filter(str.strip))
    @example("\udfff\0")
    def round_trips(text):
        saved = memory.save_note(text)
        assert [note.text for note in memory.search_notes(text)] == [text]
        memory.forget_note(**saved)

    with scope({note_store: sql_notes(f"sqlite:///{tmp_path}/notes.db")}):
        round_trips()


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("green tea", ["Likes green tea", "Green car", "Green door"]),
        ("CAFE?", ["Met at the Café Noir"]),
        ("the green", ["Met at the Café Noir", "Green car", "Green door", "Likes green tea"]),
        ("寿司", ["寿司が好きです"]),
        ("%", []),
    ],
)
async def test_search_puts_more_and_rarer_words_first(query, found):
    memory = Toolbox(skills=[Memory])
    for text in ("Likes green tea", "Met at the Café Noir", "Green door", "Green car", "寿司が好きです"):
        await ask(memory, "save_note", text=text)
    assert [note["text"] for note in await ask(memory, "search_notes", query=query)] == found


QUESTIONS = {
    "用户对什么过敏": "用户对花生过敏。",
    "我的猫叫什么名字": "用户养了一只猫。",
    "好きな食べ物は何ですか": "寿司が好きです",
    "どこに住んでいますか": "東京に住んでいる",
    "ลูกค้าชอบดื่มอะไร": "เขาชอบดื่มกาแฟดำ",
    "บ้านอยู่ที่ไหน": "บ้านของเขาอยู่เชียงใหม่",
    "ລາວມັກກິນຫຍັງ": "ມັກກິນເຂົ້າໜຽວ",
    "តើគាត់ចូលចិត្តអ្វី": "ចូលចិត្តកាហ្វេ",
    "ဘာကြိုက်သလဲ": "ကော်ဖီကြိုက်တယ်",
    "땅콩을 먹나요": "땅콩에 알레르기가 있다",
}


async def test_a_question_in_a_script_without_spaces_finds_its_note_for_its_owner(scopes):
    async with Toolbox(skills=[Memory], scopes=scopes) as toolbox:
        ann, bob = toolbox.scoped([user.bind(1)]), toolbox.scoped([user.bind(2)])
        for text in QUESTIONS.values():
            await ask(ann, "save_note", text=text)
        for question, text in QUESTIONS.items():
            hers, his = await asyncio.gather(*(ask(who, "search_notes", query=question) for who in (ann, bob)))
            assert (hers[0]["text"], his) == (text, [])


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("save_note", {"text": " \n"}, "cannot be blank"),
        ("save_note", {"text": "x" * 2001}, "this has 2,001"),
        ("save_note", {"text": "x", "owner": "{}"}, "owner"),
        ("search_notes", {"query": ""}, "cannot be blank"),
        ("list_notes", {"limit": 41}, "limit"),
        ("forget_note", {"id": "\0"}, "id"),
    ],
)
async def test_bad_arguments_are_refused(tool, arguments, message):
    assert message in await refusal(Toolbox(skills=[Memory]), tool, **arguments)


async def test_notes_outlive_sessions_and_belong_to_one_agent():
    skill = Memory()
    model = ScriptedModel(call("save_note", text="likes tea"), "ok", call("search_notes", query="tea"), "ok")
    agent = SkillsAgent(model=model, skills=[skill])
    await agent.session(scopes=[org.bind("hidden-org")]).answer("Remember this.")
    await agent.session(scopes=[org.bind("hidden-org")]).answer("What do I drink?")
    assert "likes tea" in model.requests[-1].messages[-1]["content"]
    assert_hidden(model, "hidden-org", "owner", "store")
    assert await texts(Toolbox(skills=[skill], scopes=[org.bind("hidden-org")])) == []


@pytest.mark.slow
async def test_agents_that_open_a_new_database_at_once_share_its_notes(database_url):
    async def save(text):
        async with Toolbox(skills=[Memory], scopes={note_store: sql_notes(database_url)}) as memory:
            await ask(memory, "save_note", text=text)
            return await texts(memory)

    await asyncio.gather(*map(save, "abcd"))
    assert sorted(await save("e")) == list("abcde")
    assert run_sql(database_url, "SELECT version FROM skills_di_notes_format") == [(1,)]


async def test_format_1_is_still_read_and_written(database_url):
    name = "notes_v1.sql" if database_url.startswith("sqlite") else "notes_v1.postgresql.sql"
    with engine_at(database_url) as engine, engine.begin() as old:
        for statement in Path(__file__).with_name(name).read_text().split(";\n")[:-1]:
            old.exec_driver_sql(statement)
    scopes = [{note_store: sql_notes(database_url)}, user.bind(1), org.bind("acme")]
    async with Toolbox(skills=[Memory], scopes=scopes) as memory:
        note = {"id": "0123456789ab", "text": "café\0", "saved_at": "2026-12-25T04:00:00Z"}
        assert (await ask(memory, "list_notes"))["notes"] == [note]
        assert await ask(memory, "search_notes", query="cafe在哪里") == [note]
        await ask(memory, "save_note", text="new")
        assert await texts(memory) == ["new", "café\0"]


async def test_a_newer_format_is_left_alone(database_url):
    run_sql(database_url, "CREATE TABLE skills_di_notes_format AS SELECT 2 AS version")
    async with Toolbox(skills=[Memory], scopes={note_store: sql_notes(database_url)}) as memory:
        result = await memory.call("save_note", {"text": "x"})
    assert isinstance(result.exception, StoreError)
    assert "in format 2" in str(result.exception)


async def test_a_file_that_is_no_database_is_reported_to_the_application_and_kept(tmp_path):
    (file := tmp_path / "notes.db").write_text("my diary " * 100)
    async with Toolbox(skills=[Memory], scopes={note_store: sql_notes(f"sqlite:///{file}")}) as memory:
        result = await memory.call("save_note", {"text": "x"})
    assert result.content == "Error: the tool failed."
    assert "file is not a database" in str(result.exception)
    assert file.read_text() == "my diary " * 100


@pytest.mark.parametrize(
    "url",
    [
        "notes.db",
        None,
        "sqlite://",
        "sqlite:///a?mode=ro",
        "mysql://me:hunter2@host/db",
        "postgresql://me:a@hunter2@h/db",
    ],
)
def test_a_bad_url_is_refused_at_once_and_not_repeated(url):
    with pytest.raises(DeclarationError) as refused:
        sql_notes(url)
    assert "hunter2" not in str(refused.value)


async def test_notes_of_another_identity_that_the_database_delivers_are_refused(database_url):
    async with Toolbox(skills=[Memory], scopes={note_store: sql_notes(database_url)}) as toolbox:
        ann, bob = toolbox.scoped([user.bind(1)]), toolbox.scoped([user.bind(2)])
        await ask(ann, "save_note", text="Ann's")
        await ask(bob, "save_note", text="Bob's")
        (anns,), (bobs,) = run_sql(database_url, "SELECT owner FROM skills_di_notes ORDER BY position")
        with misdelivering("skills_di_notes", anns, bobs):
            results = [await ann.call("list_notes"), await ann.call("save_note", {"text": "Bob's"})]
        for result in results:
            assert isinstance(result.exception, StoreError)
            assert "not asked for" in str(result.exception)
        assert await texts(ann) == ["Ann's"]
