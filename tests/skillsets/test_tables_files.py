"""Files are read as people save them, or refused with the cause and the option that settles it."""

import csv
import datetime
import io
import itertools

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skills_di import Toolbox
from skills_di.errors import DeclarationError
from skillsets import TableFile, Tables, table_files

PLAIN = "id,name,amount,day\n007,Müller,1234.5,2024-01-15\n012,Zoë,-7.25,2024-02-03\n"
ROWS = [["007", "Müller", 1234.5, "2024-01-15"], ["012", "Zoë", -7.25, "2024-02-03"]]
TYPES = {"id": "VARCHAR", "name": "VARCHAR", "amount": "DOUBLE", "day": "DATE"}
SHEET = [
    list(TYPES),
    ["007", "Müller", 1234.5, datetime.date(2024, 1, 15)],
    ["012", "Zoë", -7.25, datetime.date(2024, 2, 3)],
]
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def describe(tmp_path_factory):
    """Save content as a new file and describe it. All share one session, which is quicker than one each."""
    folder, numbers, files = tmp_path_factory.mktemp("it's [private]"), itertools.count(), {}
    session = Toolbox(skills=[Tables]).scoped({table_files: lambda: files})

    async def describe(content, suffix=".csv", **options):
        path = folder / f"secret [{next(numbers)}]*{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        files["t"] = TableFile(path, **options)
        result = await session.call("describe_table", {"table": "t"})
        assert "secret" not in result.content
        assert "skills-di-tables" not in result.content
        return result

    return describe


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def column(*values):
    return "key;value\n" + "".join(f"k;{value}\n" for value in values)


SAVED_AS = {
    "plain": PLAIN,
    "bom": PLAIN.encode("utf-8-sig"),
    "cp1252": PLAIN.encode("cp1252"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "german": "id;name;amount;day\r\n007;Müller;1.234,5;15.01.2024\r\n012;Zoë;-7,25;03.02.2024\r\n",
    "title": "Sales, by day\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n012", "\n\n,,,\n   \n012") + ",,,\n\n",
}
ALSO_SAVED_AS = {
    "utf-16 with no bom": PLAIN.encode("utf-16-be"),
    "utf-32": PLAIN.encode("utf-32"),
    "mixed line ends": PLAIN.replace("\n", "\r", 1).replace("\n", "\r\n", 1).rstrip(),
    "separate accents": PLAIN.replace("ü", "u\u0308"),
    "nul padding": PLAIN.replace("Zoë", "Zoë\0\0"),
    "pipes": PLAIN.replace(",", "|"),
    "excel hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "spaces": PLAIN.replace("Zoë", '"Zoë"').replace(",", ",  ").replace("Müller", "Müller\u00a0"),
    "trailing delimiter": PLAIN.replace("\n", ",\n"),
    "trailing delimiter in data": PLAIN.replace("15\n", "15,\n"),
    "export details": "Exported,2024-03-01\nBy,Ann\n" + PLAIN,
    "wide export details": "Report,Sales,2024\n\n" + PLAIN,
    "group names": "Who,,What,\n" + PLAIN,
    "accountant": PLAIN.replace("1234.5", '"1,234.50"').replace("-7.25", "(7.25)"),
    "american dates": PLAIN.replace("2024-01-15", "1/15/2024").replace("2024-02-03", "2/3/2024"),
}


@pytest.mark.parametrize("way", [*SAVED_AS, *(pytest.param(way, marks=slow) for way in ALSO_SAVED_AS)])
async def test_text_reads_the_same_however_it_was_saved(describe, way):
    table = (await describe((SAVED_AS | ALSO_SAVED_AS)[way])).value
    assert (table["types"], table["rows"]) == (TYPES, ROWS)


@slow
@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (["1", "-20", ""], "BIGINT", [1, -20, None]),
        (["1 200", "1'300", "5"], "BIGINT", [1200, 1300, 5]),
        (["1.234.567", "1.200"], "BIGINT", [1234567, 1200]),
        (["1,00,000", "2.5"], "DOUBLE", [100000, 2.5]),
        (["0.125", "1.250"], "DOUBLE", [0.125, 1.25]),
        (["1\u202f234,5", "\u22127,5", "3,5-"], "DOUBLE", [1234.5, -7.5, -3.5]),
        (["1.5E+03", "2e-05"], "DOUBLE", [1500, 0.00002]),
        (["1.5", "n/a", "#DIV/0!"], "DOUBLE", [1.5, None, None]),
        (["NA", "DE"], "VARCHAR", ["NA", "DE"]),
        (["12345678901234567890", "1"], "VARCHAR", ["12345678901234567890", "1"]),
        (["9007199254740993", "1"], "BIGINT", [9007199254740993, 1]),
        (["+4930123456", "+4412345678"], "VARCHAR", ["+4930123456", "+4412345678"]),
        (["12E3", "4E5"], "VARCHAR", ["12E3", "4E5"]),
        (["TRUE", "false"], "BOOLEAN", [True, False]),
        (["31 Jan 2024", "1 March 2024"], "DATE", ["2024-01-31", "2024-03-01"]),
        (["31/01/2024 9:05", "01/02/2024"], "TIMESTAMP", ["2024-01-31 09:05:00", "2024-02-01 00:00:00"]),
        (["2024-01-31T12:00:00+02:00"], "TIMESTAMP WITH TIME ZONE", ["2024-01-31 10:00:00+00"]),
        (["2024-02-30", "2024-02-01"], "VARCHAR", ["2024-02-30", "2024-02-01"]),
    ],
)
async def test_a_column_gets_the_type_that_all_its_values_fit(describe, texts, kind, values):
    table = (await describe(column(*texts))).value
    assert (table["types"]["value"], [value for _, value in table["rows"]]) == (kind, values)


async def test_a_leading_zero_far_down_keeps_the_column_text(describe):
    table = (await describe(column(*range(1, 30_000), "007"))).value
    assert (table["types"]["value"], table["row_count"]) == ("VARCHAR", 30_000)


@slow
@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Sales\n" + PLAIN, "The header is row 2"),
        (PLAIN.encode("cp1252"), "read as cp1252"),
        (PLAIN + "013,Al\n", "padded with NULL. The first is row 4"),
        (column(1, 2, "n/a"), "'n/a' were read as NULL"),
        (column(*range(100), "about 5"), "is text because of values such as 'about 5'"),
        (column("5 kg", "12.5 kg"), "is text because of values such as '5 kg'"),
        (column("1/2/24", "3/4/24"), "is text because of values such as '1/2/24'"),
        ("name,due date\na,45306\n", "days since 1899-12-30"),
        ("a;b\n1.234;2,5\n", "'a' was read with decimal=','"),
    ],
)
async def test_what_was_assumed_is_noted(describe, content, note):
    assert note in " ".join((await describe(content)).value["notes"])


AMBIGUOUS = [
    (column("1.234"), "'1.234' in column 'value'", {"decimal": ","}, [["k", 1234]]),
    (column("01/02/2024"), "'01/02/2024' in column 'value'", {"day_first": True}, [["k", "2024-02-01"]]),
    (column("Москва").encode("cp1251"), "line 2", {"encoding": "cp1251"}, [["k", "Москва"]]),
    (PLAIN + "Total,,1300,\n", "'Total'", {"skip_footer": 1}, ROWS),
]
ALSO_AMBIGUOUS = [
    ('a,b\nx,"1,234"\n', "'1,234'", {"decimal": "."}, [["x", 1234]]),
    (column("1.234"), "'1.234'", {"text_columns": ["value"]}, [["k", "1.234"]]),
    (column("Wałęsa").encode("cp1250"), "line 2", {"encoding": "cp1250"}, [["k", "Wałęsa"]]),
    (PLAIN + "Source: our books\n", "'Source: our books'", {"skip_footer": 1}, ROWS),
    ("firm,staff\nBP,5\nTotal,7\n", "'Total'", {"skip_footer": 0}, [["BP", 5], ["Total", 7]]),
    (PLAIN.replace("day\n", "day\n,-,EUR,\n"), "row 2 ('-, EUR')", {"first_data_row": 3}, ROWS),
    (PLAIN.partition("\n")[2], "row 1", {"header_row": 0}, ROWS),
    ("By,Ann\n\nname,n\nx,1\n", "row 3 ('name, n')", {"header_row": 3}, [["x", 1]]),
    ("a,b;c\nx,y;z\n", "both ',' and ';'", {"delimiter": ";"}, [["x,y", "z"]]),
    ("name\nAl\nLee, Ann\n", "row 3", {"delimiter": ";"}, [["Al"], ["Lee, Ann"]]),
    ('a,b\n"Big Al,x\nJo,y\n', "row 2", {"quoted": False}, [['"Big Al', "x"], ["Jo", "y"]]),
]


@pytest.mark.parametrize(
    ("content", "cause", "option", "rows"), [*AMBIGUOUS, *(pytest.param(*case, marks=slow) for case in ALSO_AMBIGUOUS)]
)
async def test_an_ambiguous_file_names_the_cause_and_the_option_that_settles_it(describe, content, cause, option, rows):
    refusal = await describe(content)
    assert refusal.is_error
    assert cause in refusal.content
    assert next(iter(option)) in refusal.content
    assert (await describe(content, **option)).value["rows"] == rows


@slow
@pytest.mark.parametrize(
    ("content", "suffix", "options", "cause"),
    [
        ("", ".csv", {}, "it is empty"),
        (b"", ".xlsx", {}, "empty, damaged"),
        (PLAIN, ".parquet", {}, "not Parquet"),
        (workbook(a=SHEET), ".csv", {}, "a workbook or a zip archive"),
        (workbook(a=SHEET), ".xlsx", {"sheet": "b"}, "one of ['a']"),
        (PLAIN.encode("cp1252"), ".csv", {"encoding": "utf-8"}, "not valid utf-8"),
        (PLAIN, ".csv", {"header_row": 9}, "row 9 is empty"),
        (PLAIN, ".csv", {"text_columns": ["ID"]}, "text_columns names 'ID'"),
        (column(*range(500), "1;2"), ".csv", {}, "row 502 ('k, 1, 2') has 3 fields"),
        (column(*range(500), '"open', 1), ".csv", {}, "row 502 has a quotation mark"),
        ("c," * 2001, ".csv", {}, "the limit is 2,000"),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_a_broken_file_is_refused_with_the_cause(describe, content, suffix, options, cause):
    result = await describe(content, suffix, **options)
    assert result.is_error
    assert cause in result.content


@slow
async def test_a_wide_file_fits_in_the_default_memory(describe):
    names = [f"c{number}" for number in range(500)]
    table = (await describe(",".join(names) + ("\n" + ",".join(["1.5"] * 500)) * 3)).value
    assert table["types"] == dict.fromkeys(names[:200], "DOUBLE")


@slow
async def test_a_column_that_starts_empty_gets_its_type(describe):
    assert (await describe(column(*[""] * 200, "2,5"))).value["types"]["value"] == "DOUBLE"


async def test_blank_repeated_and_hostile_column_names_are_usable(describe):
    table = (await describe(',a,A,"x""; DROP\nTABLE cells"\n0,1,2,3\n')).value
    assert table["columns"] == ["column_1", "a", "A_2", 'x"; DROP TABLE cells']
    assert table["rows"] == [[0, 1, 2, 3]]


async def test_a_workbook_is_read_below_its_title_and_beside_its_notes(describe):
    content = workbook(notes=[["Read me"]], sales=[["Sales"], [], *([None, *row] for row in SHEET)])
    table = (await describe(content, ".XLSX")).value
    assert (table["types"], table["rows"]) == (TYPES, ROWS)
    assert "t: Only the sheet 'sales' was read." in table["notes"]


async def test_a_workbook_with_two_tables_needs_its_sheet_named(describe):
    content = workbook(a=SHEET[:2], b=SHEET)
    assert "TableFile(sheet=...) to one of ['a', 'b']" in (await describe(content, ".xlsx")).content
    assert (await describe(content, ".xlsx", sheet="b")).value["rows"] == ROWS


async def test_a_workbooks_own_numbers_are_not_read_in_the_notation_of_its_text(describe):
    content = workbook(a=[["own", "typed", "text"], [1.234, "2,5", "two\nlines"]])
    assert (await describe(content, ".xlsx")).value["rows"] == [[1.234, 2.5, "two\nlines"]]


async def test_parquet_keeps_its_types(describe, tmp_path):
    duckdb.connect().sql("SELECT '1' AS id, 2.50::DECIMAL(4, 2) AS price").to_parquet(str(tmp_path / "p"))
    table = (await describe((tmp_path / "p").read_bytes(), ".parquet")).value
    assert (table["types"], table["rows"]) == ({"id": "VARCHAR", "price": "DECIMAL(4,2)"}, [["1", 2.5]])


@slow
@settings(max_examples=40)
@given(
    rows=st.lists(
        st.lists(st.text("a,;\t|\"'\\\n é#", max_size=6).map("<{}>".format), min_size=2, max_size=2), max_size=5
    ),
    delimiter=st.sampled_from(",;\t|"),
    uneven=st.booleans(),
)
async def test_any_text_survives_the_quick_reader_and_the_tolerant_one(describe, rows, delimiter, uneven):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows([["a", "b"], *rows])
    content = stream.getvalue() + (" \n" if uneven else "")
    assert (await describe(content, delimiter=delimiter)).value["rows"] == rows


@pytest.mark.parametrize(
    "declare",
    [
        lambda: Tables("sales.csv"),
        lambda: Tables({"t": 5}),
        lambda: Tables({"t": "sales.pdf"}),
        lambda: Tables({"t": "a.csv", "T": "b.csv"}),
        lambda: Tables(preview_rows=0),
        lambda: TableFile("a.csv", delimiter="::"),
        lambda: TableFile("a.csv", encoding="klingon"),
        lambda: TableFile("a.csv", header_row=-1),
        lambda: TableFile("a.csv", text_columns="id"),
    ],
)
def test_a_bad_declaration_fails_at_once(declare):
    with pytest.raises(DeclarationError):
        declare()
