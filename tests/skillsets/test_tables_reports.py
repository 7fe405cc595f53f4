"""Reports give the right sums, or a note with the option that does, which the model can set for its own session."""

import io
import itertools
import json
import re
import zipfile
from datetime import timedelta

import openpyxl
import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Toolbox
from skills_di.testing import ScriptedModel, call
from skillsets import TableFile, Tables, table_files

slow = pytest.mark.slow
HEAD = "item,amount\n"
SUM = "SELECT sum(amount) FROM t"
BY_REGION = "SELECT sum(amount) FROM t WHERE region = 'North'"


def sheet(*rows, merge=(), hide=(), stored=None, formats=()):
    """A workbook. Its formulas have no results, unless `stored` lists them."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merge:
        book.active.merge_cells(cells)
    for cell, code in formats:
        book.active[cell].number_format = code
    for number in hide:
        book.active.row_dimensions[number].hidden = True
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        for name in source.namelist():
            content = source.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            for value in stored or ():
                content = content.replace(b"<v></v>", f"<v>{value}</v>".encode(), 1)
            target.writestr(name, content)
    return result.getvalue()


def rewritten(content, edit, part="xl/worksheets/sheet1.xml"):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            target.writestr(name, edit(text) if name == part else text)
    return result.getvalue()


@pytest.fixture(scope="module")
def upload(tmp_path_factory):
    """Make content the table `t` of one shared session, and return that session."""
    folder, numbers, files = tmp_path_factory.mktemp("reports"), itertools.count(), {}
    session = Toolbox(skills=[Tables]).scoped({table_files: lambda: files})

    def upload(content, **options):
        path = folder / f"secret{next(numbers)}.{'csv' if isinstance(content, str) else 'xlsx'}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        files["t"] = TableFile(path, **options)
        return session

    return upload


async def answer(session, sql=SUM):
    result = await session.call("query", {"sql": sql})
    assert not result.is_error, result.content
    return result.value["rows"][0][0], " ".join(result.value["notes"])


async def settle(session, **options):
    return await session.call("describe_table", {"table": "t", "options": options})


def cases(table, quick=2):
    return [pytest.param(*case, id=name, marks=[slow] * (n >= quick)) for n, (name, case) in enumerate(table.items())]


ITEMS = [["item", "amount"], ["a", 10], ["b", 25]]
REGIONS = [["region", "item", "amount"], ["North", "a", 10], [None, "b", 20], ["South", "c", 7]]
QUARTERS = [
    ["region", "2023", None, "2024", None],
    [None, "Q1", "Q2", "Q1", "Q2"],
    ["N", 1, 5, 3, 4],
    ["S", 2, 9, 8, 6],
]
TOTALLED = HEAD + "a,10\nb,25\nTotal sales,35\n"
READ_RIGHTLY = {
    "total sales": (HEAD + "a,10\nb,25\nTotal sales,35\n", SUM, 35, "row 4 ('Total sales, 35')"),
    "merged down": (sheet(*REGIONS, merge=["A2:A3"]), BY_REGION, 30, "were repeated"),
    "total first": (HEAD + "Overall,35\na,10\nb,25\n", SUM, 35, "row 2"),
    "subtotals": (HEAD + "a,10\nb,25\nNorth total,35\nc,4\nSouth total,4\nGrand total,39\n", SUM, 39, "row 6"),
    "subtotals above": (HEAD + "Total N,35\na,10\nb,25\nTotal S,9\nc,4\nd,5\n", SUM, 44, "row 5"),
    "german": ("item;amount\na;1.200,50\nb;2,25\nSumme Nord;1.202,75\n", SUM, 1202.75, "Summe Nord"),
    "exponents": (HEAD + "a,1.2E+03\nb,25\nTotal sales,1225\n", SUM, 1225, "row 4"),
    "no-break space": (HEAD + "a,10\nb,25\nTotal\u00a0sales,35\n", SUM, 35, "Left out"),
    "chinese": (HEAD + "甲,10\n乙,25\n销售合计,35\n", SUM, 35, "销售合计"),
    "total and average": (HEAD + "a,10\nb,30\nTotal,40\nAverage,20\n", SUM, 40, "Average"),
    "a firm above a total": (HEAD + "BP,5\nTotal Energies,7\nEni,1\nTotal,13\n", SUM, 13, "totals: row 5 ("),
    "sum formula": (sheet(*ITEMS, ["Everything", "=SUM(B2:B3)"], stored=[35]), SUM, 35, "Everything"),
    "plus formula": (sheet(*ITEMS, [None, "=B2+$B$3"], stored=[35]), SUM, 35, "row 4"),
    "sum with no result": (sheet(*ITEMS, ["Total", "=SUBTOTAL(9,B2:B3)"]), SUM, 35, "row 4"),
    "repeated header": (HEAD + "a,10\nb,25\n" + HEAD + "c,1\n", SUM, 36, "header is repeated"),
    "merged amount": (sheet(*ITEMS, ["c"], merge=["B3:B4"]), SUM, 35, "count it once"),
    "merged header": (
        sheet(*QUARTERS, merge=["A1:A2", "B1:C1", "D1:E1"]),
        'SELECT sum("2024 Q1") FROM t',
        11,
        "1 to 2",
    ),
    "two-row header": (
        "Sales\n\nregion,Plan,,Real,\n,Q1,Q2,Q1,Q2\nN,1,5,3,4\nS,2,9,8,6\n",
        'SELECT sum("Real Q2") FROM t',
        10,
        "rows 3 to 4",
    ),
    "dollars": (HEAD + 'a,"$1,200.00"\nb,$90\nc,($5.50)\nd,$ -\nTotal due,"$1,284.50"\n', SUM, 1284.5, "amounts in $"),
    "whole dollars": (HEAD + 'a,"$1,200"\nb,$90\n', SUM, 1290, "amounts in $"),
    "euros": ("item;amount\na;1.200,50 €\nb;-3 €\n", SUM, 1197.5, "amounts in €"),
    "percentages": (HEAD + "a,9%\nb,10.1%\n", "SELECT max(amount) FROM t", 0.101, "9% is 0.09"),
    "durations": (
        sheet(["item", "amount"], ["a", timedelta(hours=26)], ["b", timedelta(minutes=90)]),
        "SELECT sum(epoch(amount)) / 3600 FROM t",
        27.5,
        "durations",
    ),
    "own conversion": (HEAD + "a,$5\nb,$12\n", "SELECT sum(replace(amount, '$', '')::INT) FROM t", 17, "as written"),
    "total asked for": (HEAD + "a,10\nb,25\nTotal sales,35\n", SUM + " WHERE item = 'Total sales'", 35, "filter them"),
    "total in a list": (TOTALLED, SUM + " WHERE item IN ('a', 'Total sales')", 45, "filter them"),
    "total by a function": (TOTALLED, SUM + " WHERE starts_with(item, 'Total')", 35, "filter them"),
    "total not in a list": (TOTALLED, SUM + " WHERE item NOT IN ('a', 'Total sales')", 25, "Left out"),
    "part of a label": (
        sheet(*ITEMS, ["Gross margin", "=B2+B3"], stored=[35]),
        SUM + " WHERE item ILIKE '%gross%'",
        35,
        "filter them",
    ),
    "a group, not its total": (
        HEAD + "North a,10\nNorth b,25\nNorth total,35\n",
        SUM + " WHERE item LIKE 'North%'",
        35,
        "Left out",
    ),
    "own percentages": (HEAD + "a,9%\n", "SELECT replace(amount::TEXT, '%', '')::DOUBLE FROM t", 9, "as written"),
    "one column as text": (
        "rate,amount\n9%,$90\n9%,$100\n",
        "SELECT max(amount) FROM t WHERE rate = '9%'",
        100,
        "rate",
    ),
    "merged yearly cost": (
        sheet(["item", "Cost per year"], ["a", 10], ["b"], merge=["B2:B3"]),
        "SELECT sum(#2) FROM t",
        10,
        "count it once",
    ),
    "totals column": ("item,Q1,amount,Total\na,1,10,11\nb,2,25,27\n", SUM, 35, "'Total' adds up 'Q1' to 'amount'"),
    "totals columns without the word": (
        "amount,a,b,H1,c,d,H2\n10,1,2,3,3,4,7\n26,5,6,11,7,8,15\n19,9,1,10,2,7,9\n",
        SUM,
        55,
        "'amount' adds up 'a' to 'd', 'H1' adds up 'a' to 'b', 'H2' adds up 'c' to 'd'",
    ),
    "irregular workbook": (
        rewritten(sheet(*ITEMS), lambda xml: xml.replace("<sheetData>", "<sheetData>\x01")),
        SUM,
        35,
        "were not checked",
    ),
    "total filtered": (HEAD + "a,10\nb,25\nTotal sales,35\n", SUM + " WHERE item NOT LIKE 'Total%'", 35, "Left out"),
}


@pytest.mark.parametrize(("content", "sql", "value", "note"), cases(READ_RIGHTLY))
async def test_a_report_is_read_rightly_and_a_note_says_how(upload, content, sql, value, note):
    found, notes = await answer(upload(content), sql)
    assert (found, note in notes) == (value, True), notes


PLAIN_DATA = {
    "a firm": ("item,town,amount\nBP,London,10\nEni,Rome,20\nTotal Energies,Paris,7\n", 37),
    "counting": ("id,amount\n1,1\n2,2\n3,3\n4,4\n5,5\n", 15),
    "a formula on one row": (sheet(*ITEMS, ["c", "=B3*2"], stored=[50]), 85),
    "a product named total": ("item,n,price,total,amount\na,2,5,10,1\nb,3,4,12,1\n", 2),
    "a row counter": (
        sheet(["no", "amount"], *[[f"=MAX(A$1:A{n})+1", 7 * n * n] for n in range(1, 6)], stored=range(1, 6)),
        385,
    ),
    "a formula on a table's own row": (
        sheet(["item", "amount"], *[[n, "=SUBTOTAL(103,T[[#This Row],[item]])"] for n in "ab"], stored=[1, 1]),
        2,
    ),
    "long": (
        HEAD + "".join(f"a,{n * n % 97 - 20}\n" for n in range(16000)),
        sum(n * n % 97 - 20 for n in range(16000)),
    ),
    "gaps": ("item,amount,remark\na,10,\nb,25,late\n\nc,4,\n", 39),
}


@pytest.mark.parametrize(("content", "value"), cases(PLAIN_DATA, quick=1))
async def test_plain_data_gets_no_note(upload, content, value):
    assert await answer(upload(content)) == (value, "")


STACKED = HEAD + "a,10\nb,25\n\nCosts\nkind,cost\nrent,4\nfuel,3\n"
BESIDE = sheet(["item", "amount", None, "kind", "cost"], ["a", 10, None, "x", 4], ["b", 25, None, "y", 3])
LONG = HEAD + "a,2\nb,5\n" * 8000
DOUBTFUL = {
    "no word": (HEAD + "a,10\nb,25\nNorth,35\n", "row 4 ('North, 35')", {"totals": "drop"}, SUM, 35),
    "stacked": (STACKED, "last_data_row=3", {"last_data_row": 3}, SUM, 35),
    "second stacked": (STACKED, "header_row=6", {"header_row": 6}, "SELECT sum(cost) FROM t", 7),
    "same header": (HEAD + "a,10\n\nPlan\n" + HEAD + "a,4\n", "last_data_row=2", {"last_data_row": 2}, SUM, 10),
    "no label": (HEAD + "a,10\nb,25\n,35\nc,1\nd,3\n,4\n", "row 7", {"totals": "drop"}, SUM, 39),
    "rounded, no word": (HEAD + "a,10\nb,25\nc,7\nAll regions,43\n", "row 5", {"totals": "drop"}, SUM, 42),
    "pivot table": (
        HEAD + "North,35\na,10\nb,25\nSouth,9\nc,4\nd,5\nGrand Total,44\n",
        "skip_footer=1",
        {"skip_footer": 1, "totals": "drop"},
        SUM,
        44,
    ),
    "stale total": (HEAD + "a,10\nb,25\nTotal sales,30\n", "possibly totals", {"totals": "drop"}, SUM, 35),
    "bare stale total": (HEAD + "a,10\nb,25\nTotal,30\n", "skip_footer=1", {"skip_footer": 1}, SUM, 35),
    "a firm by chance": (HEAD + "BP,10\nEni,20\nTotal Energies,30\n", 'totals="keep"', {"totals": "keep"}, SUM, 60),
    "profit": (sheet(*ITEMS, ["Margin", "=B3-B2"], stored=[15]), "'Margin, 15'", {"totals": "drop"}, SUM, 35),
    "beside": (BESIDE, 'columns="D:E"', {"columns": "D:E"}, "SELECT sum(#2) FROM t", 7),
    "label once": (sheet(*REGIONS), "fill_down=['region']", {"fill_down": ["region"]}, BY_REGION, 30),
    "label on a total": (
        "region,item,amount\nNorth,Total,30\n,a,10\n,b,20\n",
        "fill_down=['region']",
        {"fill_down": ["region"]},
        BY_REGION,
        30,
    ),
    "merged rate": (sheet(*ITEMS, ["c"], merge=["B3:B4"]), "fill_down=['amount']", {"fill_down": ["amount"]}, SUM, 60),
    "groups": (
        ",Plan,,Real,\nregion,Q1,Q2,Q1,Q2\nN,1,5,3,4\n",
        "Q1_2 is 'Real Q1'",
        {"header_row": 1, "header_rows": 2},
        'SELECT "Real Q1" FROM t',
        3,
    ),
    "long": (LONG + "Total sales,56000\n", "1 of its rows may be totals", {"totals": "drop"}, SUM, 56000),
    "long, a formula": (
        sheet(["item", "amount", *"cdefghijklmnopqrstuvwxyz"], *[["a", 2]] * 1200, ["x", "=SUM(B2:B3)"], stored=[4]),
        "Rows [1202] are formulas",
        {"totals": "drop"},
        SUM,
        2400,
    ),
    "long, subtotals": (
        HEAD + ("a,2\nb,5\n" * 4000 + "North,28000\n") * 2 + "c,1\n" * 9,
        "2 or more rows equal the sum of rows next to them",
        {"totals": "drop"},
        SUM,
        56009,
    ),
    "long, a small subtotal": (
        LONG + "\nc,100\nd,11\n,111\n" + "c,1\n" * 9,
        "may be totals: '111'",
        {"totals": "drop"},
        SUM,
        56120,
    ),
    "sums by category": (
        sheet(*ITEMS, ["a", 3], [], ["a", "=SUMIF(A2:A4,A6,B2:B4)"], stored=[13]),
        "row 6 ('a, 13')",
        {"totals": "drop"},
        SUM,
        38,
    ),
    "long, no word": (LONG + "All,56000\n", "sum of rows next to them", {"skip_footer": 1}, SUM, 56000),
}


@pytest.mark.parametrize(("content", "advice", "options", "sql", "value"), cases(DOUBTFUL))
async def test_the_model_is_told_of_a_doubt_and_settles_it(upload, content, advice, options, sql, value):
    session = upload(content)
    assert advice in (await session.call("query", {"sql": SUM})).content.replace('\\"', '"')
    assert not (await settle(session, **options)).is_error
    assert (await answer(session, sql))[0] == value


PRODUCT = [["item", "n", "amount"], ["a", 2, "=B2*3"], ["b", 5, "=B3*3"]]
NOTED = {
    "no results": (sheet(*PRODUCT), "2 formulas seem to have no stored result"),
    "zero results": (sheet(*PRODUCT, stored=[0, 0]), "Row 2 has =B2*3"),
    "error": (sheet(*ITEMS, ["c", "#DIV/0!"]), "1 cells hold errors"),
    "hidden": (sheet(*ITEMS, hide=[3]), "hidden or filtered out in the sheet, from row 3"),
    "merged across": (sheet(*PRODUCT[:1], ["a", 2], ["b", 1, 4], merge=["B2:C2"]), "merged over several columns"),
    "two currencies": (HEAD + "a,$5\nb,€7\n", "is text"),
    "two currency formats": (sheet(*ITEMS, formats=[("B2", '"$"0.00'), ("B3", "0.00 [$€-407]")]), "in $ and €"),
    "codes": (HEAD + "a,USD1\nb,USD2\n", "sum(VARCHAR)"),
    "three header rows": (",2024,,,\n,H1,,H2,\nitem,n,v,n,v\na,1,5,3,4\n", "v_2 is '2024 H2 v'"),
    "a late currency": (HEAD + "a,$5\n" * 60 + "b,€7\n", "is text because of values such as '€7'"),
    "some percentages": (HEAD + "a,5%\nb,7\n", "is text"),
    "unknown mark": ("item;amount\na;1.200 €\n", "can be read in two ways"),
    "worded durations": (HEAD + "a,1h 30m\nb,2 hours\n", "is text"),
}


@pytest.mark.parametrize(("content", "note"), cases(NOTED, quick=1))
async def test_values_that_cannot_be_trusted_are_noted(upload, content, note):
    assert note in (await upload(content).call("query", {"sql": SUM})).content


async def test_a_name_merged_over_two_columns_does_not_make_the_first_record_a_header(upload):
    content = sheet(["name", None, "town"], ["Ann", "Lee", "Rome"], ["Bo", "Ek", "Oslo"], merge=["A1:B1"])
    assert await answer(upload(content), "SELECT count(town) FROM t") == (2, "")


WRITERS = {
    "no places": lambda xml: re.sub(r' r="\w+"', "", xml),
    "prefixes": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "place last": lambda xml: re.sub(r'<(c|row) (r="\w+")([^>/]*)>', r"<\1\3 \2>", xml),
    "indented": lambda xml: re.sub(r"<(c|row) ", r"\n<\1\n  ", xml).replace("<f>", "\n  <f>"),
    "shared": lambda xml: xml.replace("<f>SUM(B", '<f t="shared" ref="B5:C5" si="0">SUM(B').replace(
        "<f>SUM(C2:C4)</f>", '<f t="shared" si="0"/>'
    ),
}


@pytest.mark.parametrize("edit", cases({name: [edit] for name, edit in WRITERS.items()}, quick=1))
async def test_a_sheet_is_understood_however_its_xml_is_written(upload, edit):
    rows = [["item", "n", "amount"], ["a", 1, 10], ["b", 5, 25], ["c", 2, "#N/A"], ["x", "=SUM(B2:B4)", "=SUM(C2:C4)"]]
    content = sheet(*rows, hide=[3], stored=[9, 99], formats=[("C2", '"$"0'), ("C3", '"€"0')])
    found, notes = await answer(upload(rewritten(content, edit)))
    assert found == 35
    for note in "totals: row 5", "row 4 of column 'amount'", "from row 3 on", "in $ and €":
        assert note in notes


async def test_options_are_stored_with_their_session(tmp_path):
    (path := tmp_path / "t.csv").write_text(HEAD + "a,10\nb,25\nNorth,35\n")

    async def turn(name, *calls):
        """Run a session on a new agent, and return what its model was last told."""
        model = ScriptedModel(*calls, "Done.")
        async with SkillsAgent(model=model, skills=[Tables({"t": path})], store=f"sqlite:///{tmp_path}/s.db") as agent:
            await agent.session(name).answer("Go on.")
        return json.loads(model.requests[-1].messages[-1]["content"])

    await turn("ann", call("describe_table", table="t", options={"last_data_row": 3}))
    result = await turn("ann", call("query", sql=SUM))
    assert (result["rows"], result["notes"][0]) == ([[35]], "t: It was read with your options: last_data_row=3.")
    assert [one["table"] for one in await turn("ann", call("list_tables"))] == ["t"]
    assert (await turn("bob", call("query", sql=SUM)))["rows"] == [[70]]


async def test_options_hold_for_one_session_and_one_file(tmp_path):
    tenant = Implicit[str]("tenant", identity=True)
    (path := tmp_path / "t.csv").write_text(HEAD + "a,10\nb,25\nNorth,35\n")
    (other := tmp_path / "u.csv").write_text(HEAD + "a,1\nb,4\n")
    paths = {"ann": path, "bob": path}

    def files(name: str = IgnoreDepends(tenant)):
        return {"t": paths[name]}

    async with Toolbox(skills=[Tables], scopes={table_files: files}, read_only=True) as toolbox:
        ann, bob = (toolbox.scoped([tenant.bind(name)]) for name in paths)
        await settle(ann, skip_footer=1)
        assert [(await answer(session))[0] for session in (ann, bob, ann)] == [35, 70, 35]
        assert "row 9 is empty" in (await settle(ann, header_row=9)).content
        assert (await answer(ann))[0] == 35
        paths["ann"] = other
        assert (await answer(ann))[0] == 5
        paths["ann"] = path
        await settle(ann)
        assert (await answer(ann))[0] == 70


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"path": "other.csv"}, "path"),
        ({"last_data_row": 3}, "The application set last_data_row=2"),
        ({"columns": "C:A"}, "columns must be the letters"),
        ({"encoding": "a\0"}, "no encoding named"),
        ({"header_rows": 99}, "from 1 to 10"),
        ({"fill_down": ["nope"]}, "fill_down names 'nope'"),
    ],
)
async def test_a_bad_option_is_refused_without_the_files_name(upload, options, cause):
    result = await settle(upload(HEAD + "a,10\nb,25\n", last_data_row=2), **options)
    assert (result.is_error, cause in result.content, "secret" in result.content) == (True, True, False)


async def test_the_model_can_choose_a_sheet_but_not_a_hidden_one(upload):
    book = openpyxl.Workbook()
    for name, value in ("May", 1), ("June", 2), ("Pay", 3):
        page = book.create_sheet(name)
        page.append(["item", "amount"])
        page.append(["a", value])
    book["Pay"].sheet_state = "hidden"
    book.save(stream := io.BytesIO())
    session = upload(stream.getvalue())
    assert "pass them to describe_table" in (await session.call("query", {"sql": SUM})).content
    await settle(session, sheet="June")
    assert "it has no sheet 'Pay'" in (await settle(session, sheet="Pay")).content
    assert (await answer(session))[0] == 2
