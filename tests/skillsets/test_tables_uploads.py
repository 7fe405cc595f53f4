"""A session's uploaded spreadsheets, as tables."""

import io
import json
import struct
import zipfile
from dataclasses import dataclass

import openpyxl
import pytest

from skills_di import File, SkillsAgent
from skills_di.testing import ScriptedModel, call
from skillsets import TableFile, Tables, TablesEngine, tables_engine
from skillsets._tables import unpacking
from skillsets._tables.options import ReadOptions, store_options, stored_options
from tests.skillsets.asking import org

UNKNOWN = "application/octet-stream"
SHEET = "xl/worksheets/sheet1.xml"


class Published(dict):
    def publish(self, name, rows):
        self.setdefault(name, []).extend(rows)


def csv(text, name="sales.csv"):
    return File(text.encode(), "text/csv", name)


def workbook(**cells):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for place, value in ({"A1": "item", "B1": "amount", "A2": "nails", "B2": 4} | cells).items():
        book.active[place] = value
    book.save(stream)
    return stream.getvalue()


def repacked(data, parts):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(new := io.BytesIO(), "w", 8) as archive:
        for name, content in ({name: old.read(name) for name in old.namelist()} | parts).items():
            archive.writestr(name, content)
    return new.getvalue()


async def results(agent, files, *calls, session="s", tenant="a"):
    """What the scripted model reads from its calls, in a turn that brings these files."""
    agent.model = ScriptedModel(*calls, "Done.")
    handle = agent.session(session, scopes=[org.bind(tenant)])
    await handle.answer(["Look.", *files])
    texts = [message["content"] for message in handle.messages if message["role"] == "tool"][-len(calls) :]
    return [text if text.startswith("Error") else json.loads(text) for text in texts]


def new_agent(tables=Tables, **options):
    return SkillsAgent(model=ScriptedModel(), skills=[tables], **options)


async def test_spreadsheets_become_tables_named_from_their_files(tmp_path):
    (own := tmp_path / "own.csv").write_text("n\n0\n")
    files = [
        csv("n\n1\n"),
        csv("n\n1\n"),
        csv("n\n2\n", "SALES.CSV"),
        File(workbook(), UNKNOWN, 'Q1 "größe"; --.xlsx'),
        File(b"a\tb\n1\t2\n", "application/vnd.ms-excel", "2024.tsv"),
        csv("n\n3\n", None),
        File(b"Dear Ann,", "text/plain", "letter.txt"),
    ]
    async with new_agent(Tables({"Sales": own})) as agent:
        sql = "FROM sales UNION ALL FROM sales_2 UNION ALL FROM sales_3 UNION ALL SELECT amount FROM q1_größe"
        listed, queried = await results(agent, files, call("list_tables"), call("query", sql=sql))
    assert [(table["table"], table.get("file"), table["row_count"]) for table in listed] == [
        ("Sales", None, 1),
        ("sales_2", "sales.csv", 1),
        ("sales_3", "SALES.CSV", 1),
        ("q1_größe", 'Q1 "größe"; --.xlsx', 1),
        ("file_2024", "2024.tsv", 1),
        ("file", None, 1),
    ]
    assert queried["rows"] == [[0], [1], [2], [4]]


async def test_an_upload_and_its_options_follow_the_stored_session_and_reach_no_other(tmp_path):
    store, read = f"sqlite:///{tmp_path}/sessions.db", call("query", sql="SELECT day FROM visits")
    visits = csv("who,day\nAnn,01/02/2024\n", "visits.csv")
    async with new_agent(store=store) as agent:
        settle = call("describe_table", table="visits", options={"day_first": True})
        doubt, _ = await results(agent, [visits], read, settle)
        assert "day_first" in doubt
    async with new_agent(store=store) as agent:
        assert (await results(agent, [], read))[0]["rows"] == [["2024-02-01"]]
        for session, tenant in ("t", "a"), ("u", "b"):
            assert "There is no table" in (await results(agent, [], read, session=session, tenant=tenant))[0]
        assert "day_first" in (await results(agent, [visits], read, session="v", tenant="b"))[0]


async def test_nothing_of_an_upload_stays_on_disk_after_its_session(tmp_path):
    with TablesEngine(folder=tmp_path) as engine:
        async with new_agent(scopes={tables_engine: lambda: engine}) as agent:
            await results(agent, [csv("n\n1\n"), File(b"junk", UNKNOWN, "bad.parquet")], call("list_tables"))
            assert len(list(tmp_path.glob("*/*"))) == 1
            await agent.session("s", scopes=[org.bind("a")]).delete()
            assert not list(tmp_path.glob("*/*"))


def understated():
    data = bytearray(repacked(workbook(), {"padding": b" " * 3_000_000}))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 10)
    return bytes(data)


def one_text_many_times():
    cells = '<row><c t="s"><v>0</v></c></row>' * 100
    strings = f"<sst><si><t>{'x' * 30_000}</t></si></sst>"
    return repacked(
        workbook(), {SHEET: f"<worksheet><sheetData>{cells}</sheetData></worksheet>", "xl/sharedStrings.xml": strings}
    )


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.xlsx", lambda: repacked(workbook(), {"padding": b" " * 3_000_000}), "unpacks to more"),
        ("a.xlsx", understated, "unpacks to more"),
        ("a.xlsx", one_text_many_times, "unpacks to more"),
        ("a.xlsx", lambda: workbook(XFD1048576=1), "span more than 5,000,000 cells"),
        ("a.xlsx", lambda: repacked(workbook(), {SHEET: "<a></b><sheetData/>"}), "damaged"),
        ("a.xlsx", lambda: workbook()[:-40], "damaged"),
        ("a.ods", lambda: repacked(workbook(), {"content.xml": "<a/>"}), "Save it as xlsx"),
        ("a.csv", lambda: (",".join(f"c{n}" for n in range(1000)) + "\n1,2" * 60_000).encode(), "span more"),
    ],
)
async def test_a_file_that_is_small_only_while_packed_is_refused_and_hides_no_other(name, make, cause, monkeypatch):
    monkeypatch.setattr(unpacking, "MOST_BYTES", 2_000_000)
    async with new_agent() as agent:
        ((bad, good),) = await results(agent, [File(make(), UNKNOWN, name), csv("n\n1\n")], call("list_tables"))
    assert cause in bad["error"] and good["row_count"] == 1


def test_stored_options_outlast_a_new_field_of_table_file():
    @dataclass(frozen=True)
    class Later(TableFile):
        comment: str | None = None

    data = Published()
    store_options(data, "visits", TableFile("/visits.csv", decimal=","), ReadOptions(day_first=True))
    assert stored_options(data, {"visits": Later("/visits.csv", decimal=",")})["visits"].day_first is True
    for other in (TableFile("/visits.csv"), TableFile("/other.csv", decimal=",")):
        assert stored_options(data, {"visits": other}) == {}


def test_options_in_a_later_format_are_skipped():
    data, files = Published(), {"visits": TableFile("/visits.csv")}
    store_options(data, "visits", files["visits"], ReadOptions(day_first=True))
    [(name, [row])] = data.items()
    data.publish(name, [row | {"format": 2, "options": {"comment": "#"}}])
    assert stored_options(data, files) == {"visits": ReadOptions(day_first=True)}
