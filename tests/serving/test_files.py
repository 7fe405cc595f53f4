"""Files from users and from tools. Every model is scripted."""

import pickle

import pytest

from skills_di import (
    ApprovalRequired,
    File,
    IgnoreDepends,
    Limits,
    SkillsAgent,
    Tool,
    Toolbox,
    session_files,
    view_action,
)
from skills_di.errors import DeclarationError, LimitExceeded, ScopeMismatch, UsageError
from skills_di.testing import ScriptedModel, call
from tests.serving.office import ANN, BOB, PIXEL, collect, echo, pass_code, picture

SHEET = File(b"a,b\n1,2\n", "text/csv", "orders.csv")
JPEG = b"\xff\xd8\xff\xe0" + bytes(20)


@view_action
def chart() -> list[str | dict | File]:
    return ["The chart.", {"points": 1}, picture(b"chart", "chart.png")]


@view_action
def uploads(files=IgnoreDepends(session_files)) -> list:
    return [[file.name, file.size, len(file.data)] for file in files]


@pytest.mark.parametrize(
    ("data", "label", "name", "expected"),
    [
        (JPEG, "image/png", "photo.png", ("image/jpeg", "photo.png")),
        (JPEG, "Image/JPG", None, ("image/jpeg", None)),
        (PIXEL, "application/octet-stream", "C:\\fakepath\\dot", ("image/png", "dot")),
        (b"\xef\xbb\xbf%PDF-1.7", "application/pdf", "../../a\nb.pdf", ("application/pdf", "a b.pdf")),
        (b"%PDF-1.7 is how it begins", "text/plain; charset=utf-8", "..", ("text/plain", None)),
        (b"a,b", "application/octet-stream", "ORDERS.CSV", ("text/csv", "ORDERS.CSV")),
    ],
)
def test_a_file_gets_its_true_type_and_a_plain_name(data, label, name, expected):
    file = File(data, label, name)
    assert (file.media_type, file.name) == expected and pickle.loads(pickle.dumps(file)) == file


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((b"<svg/>", "image/png"), "does not begin as such a file does"),
        ((b"", "application/pdf"), "does not begin as such a file does"),
        ((PIXEL, "png"), "not a media type"),
        ((PIXEL, "image/png\r\nx: y"), "not a media type"),
        (("dot.png", "image/png"), "File.read"),
    ],
)
def test_what_is_no_such_file_is_refused(arguments, problem):
    with pytest.raises(UsageError, match=problem):
        File(*arguments)


def test_a_file_is_read_from_a_path(tmp_path):
    (tmp_path / "dot.jpg").write_bytes(PIXEL)
    assert File.read(tmp_path / "dot.jpg") == File(PIXEL, "image/png", "dot.jpg")
    with pytest.raises(UsageError, match="cannot be read: No such file"):
        File.read(tmp_path / "gone.png")


async def test_files_go_both_ways_apart_from_the_rows_and_the_log(worker, store):
    options = {"tools": [chart, uploads], "log": True}
    session = worker(call("chart"), "A dot.", **options).session("c", scopes=ANN)
    events = await collect(session.stream(["Compare.", picture(), SHEET, picture()]))
    assert events[1].content == f'The chart.\n{{"points":1}}\n[file: chart.png, image/png, {len(PIXEL) + 5} bytes]'

    model = ScriptedModel(call("uploads"), echo)
    later = worker(model=model, **options).session("c", scopes=ANN)
    assert await later.answer("List them.") == '[["dot.png",67,67],["orders.csv",8,8],["chart.png",72,72]]'
    assert set(model.requests[0].files.values()) == {picture(), picture(b"chart", "chart.png")}
    assert "[file: orders.csv, text/csv, 8 bytes]" in model.requests[0].messages[0]["content"]
    assert await later.file(events[1].files[0]["id"]) == picture(b"chart", "chart.png")
    kept = str(store.read("c", '{"employee":"ann","firm":"north"}').rows) + str(store.logs())
    assert "iVBOR" not in kept and "IHDR" not in kept


async def test_no_other_session_reaches_a_file_and_it_goes_with_its_own(worker):
    await (session := worker("A dot.").session("c", scopes=ANN)).answer(["Look.", picture()])
    with pytest.raises(ScopeMismatch):
        await worker().session("c", scopes=BOB).file(picture().id)
    model = ScriptedModel(call("uploads"), echo)
    forged = worker(model=model, tools=[uploads]).session("d", scopes=BOB, history=session.messages)
    assert await forged.answer("Show it.") == "[]" and not model.requests[0].files
    await session.delete()
    for other in (forged, session):
        with pytest.raises(UsageError, match="has no file"):
            await other.file(picture().id)


async def test_a_file_past_the_limit_is_refused_before_anything_is_stored(worker, store):
    agent = worker(call("chart"), echo, tools=[chart], limits=Limits(file_bytes=70))
    with pytest.raises(LimitExceeded, match=r"dot\.png has 71 bytes, and the limit is 70"):
        await agent.session("c").answer(["Look.", picture(b"more")])
    for message in ([], ["Look.", b"bytes"], 3):
        with pytest.raises(UsageError, match="a message is text"):
            await agent.session("c").start(message)
    assert store.sessions() == []
    assert "its result cannot be sent: chart.png has 72 bytes" in await agent.session("c").answer("Draw.")


async def test_a_file_that_left_the_window_is_not_sent_and_never_counts_as_text():
    model = ScriptedModel(*["ok"] * 12)
    session = SkillsAgent(model=model, limits=Limits(history_chars=100)).session()
    await session.answer(picture(bytes(100_000)))
    for _ in range(11):
        await session.answer("more")
    assert [len(model.requests[n].files) for n in (1, 11)] == [1, 0]


async def test_secrets_stay_out_of_files():
    @view_action
    def dump(binary: bool, code: str = IgnoreDepends(pass_code)) -> File:
        return File(b"\xff" * binary + code.encode(), "text/plain", f"{code}.txt")

    toolbox = Toolbox(tools=[dump], scopes=ANN)
    assert (await toolbox.call("dump", {"binary": False})).files == (File(b"[hidden]", "text/plain", "[hidden].txt"),)
    refused = await toolbox.call("dump", {"binary": True})
    assert (refused.content, refused.files) == ("Error: [hidden].txt holds a secret, so it cannot be sent.", ())
    session = SkillsAgent(model=ScriptedModel("ok")).session(scopes=ANN)
    await session.answer(File(b"KEY=code-of-ann-at-north", "text/plain"))
    assert (await session.file(session.messages[0]["files"][0]["id"])).data == b"KEY=[hidden]"


async def test_a_file_is_never_sent_as_json_or_supplied_by_a_model():
    result = await Toolbox(tools=[view_action(name="f")(lambda: {"file": picture()})]).call("f", {})
    assert result.content == "Error: the tool ran, but its result cannot be sent as text or JSON."

    def takes(file: File) -> None: ...

    with pytest.raises(DeclarationError, match="file"):
        Toolbox(tools=[takes])


async def test_a_supplied_result_may_be_a_file(worker):
    tools = [Tool.from_schema({"name": "screenshot", "parameters": {"type": "object"}})]
    with pytest.raises(ApprovalRequired) as pause:
        await worker(call("screenshot"), tools=tools).session("c").answer("Look.")
    await worker(tools=tools).session("c").supply(pause.value.pending[0].id, picture())
    await worker(model=(model := ScriptedModel("A dot.")), tools=tools).session("c").resume()
    assert list(model.requests[0].files.values()) == [picture()]


@pytest.mark.parametrize("pause", [False, True])
async def test_a_specialist_sees_its_callers_files(worker, pause):
    specialist = SkillsAgent(model=ScriptedModel(call("uploads"), echo), tools=[uploads], name="analyst")
    agent = worker(call("analyst", question="Sum."), echo, tools=[specialist.as_tool(pause=pause)])
    assert await agent.session("c").answer(["Sum it.", SHEET]) == '[["orders.csv",8,8]]'
