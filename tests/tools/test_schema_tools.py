import functools
import json
import socket
import sys

import pytest

from examples import schema_tools
from skills_di import ApprovalRequired, Depends, IgnoreDepends, Implicit, SkillsAgent, Tool, Toolbox, tool_method
from skills_di.errors import DeclarationError, MissingExtra
from skills_di.testing import ScriptedModel, call

patient = Implicit[int]("patient", identity=True)
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "integer", "minimum": 1, "default": 3},
        "hours": {"type": "array", "items": {"type": "integer"}},
        "note": {"type": ["string", "null"]},
    },
    "required": ["city"],
}
WEATHER = {"name": "weather", "description": "The forecast.", "parameters": SCHEMA}


async def echo(arguments):
    return arguments


def tool_of(parameters):
    return Tool.from_schema({"name": "weather", "parameters": parameters}, echo)


async def run(tool, arguments, **toolbox):
    return await Toolbox(tools=[tool], **toolbox).call(tool.name, arguments)


@pytest.mark.parametrize(
    "definition",
    [
        WEATHER,
        {"type": "function", "function": WEATHER},
        {"type": "function", "strict": False, **WEATHER},
        {"name": "weather", "description": "The forecast.", "inputSchema": SCHEMA, "annotations": {}},
    ],
)
def test_each_wrapping_gives_the_definition_as_written(definition):
    assert Toolbox(tools=[Tool.from_schema(definition)]).schemas() == [{"type": "function", "function": WEATHER}]


async def test_a_definition_needs_no_parameters_and_is_copied():
    assert (await run(Tool.from_schema({"name": "ping"}, echo), "")).value == {}
    schema = {"properties": {"n": {"type": "integer"}}}
    tool = tool_of(schema)
    schema["properties"]["n"]["type"] = "string"
    assert (await run(tool, {"n": 1})).value == {"n": 1}


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({}, {}),
        ({"days": None, "note": None}, {"note": None}),
        ({"hours": "[1, 2]", "note": "[1, 2]"}, {"hours": [1, 2], "note": "[1, 2]"}),
        ({"hours": (1, 2)}, {"hours": [1, 2]}),
    ],
)
async def test_a_models_habits_are_understood(sent, received):
    assert (await run(tool_of(SCHEMA), {"city": "Oslo"} | sent)).value == {"city": "Oslo"} | received


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        ({}, "'city' is a required property"),
        ({"city": None}, "city: is not of type 'string'"),
        ({"city": "Oslo", "days": 0}, "days: is less than the minimum of 1"),
        ({"city": "Oslo", "hours": [1, "x"]}, "hours.1: is not of type 'integer'"),
        ({"city": "Oslo", "hours": "[1,"}, "hours: is not of type 'array'"),
        ({"city": "Oslo", "who": 1}, "Unknown argument: `who`. This tool takes `city`, `days`, `hours`, `note`."),
        ({"city": object()}, "only JSON values"),
        ({"city": ["x" * 500_000]}, "city: is not of type 'string'"),
        ({"city": "Oslo", "hours": ["x"] * 100_000}, "more"),
    ],
)
async def test_bad_arguments_get_a_short_error_that_says_what_to_fix(sent, message):
    result = await run(tool_of(SCHEMA), sent)
    assert result.is_error
    assert message in result.content
    assert len(result.content) < 1000


@pytest.mark.parametrize(
    ("schema", "taken", "refused"),
    [
        ({"additionalProperties": {"type": "integer"}}, {"x": 1}, {"x": "one"}),
        ({"additionalProperties": {}, "maxProperties": 1}, {"x": 1}, {"x": 1, "y": 1}),
        ({"patternProperties": {"^x_": {}}}, {"x_1": 1}, {"y": 1}),
        ({"required": ["x"]}, {"x": 1}, {"x": 1, "y": 1}),
        ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"b": 1}, {"b": 1, "c": 1}),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"x": {}}}}}, {"x": 1}, {"y": 1}),
        ({"properties": {"next": {"$ref": "#"}}}, {"next": {"next": {}}}, {"next": {"next": 1}}),
        ({"properties": {"$ref": {"const": {"$ref": "x"}}, "a-b": {}}}, {"$ref": {"$ref": "x"}, "a-b": 1}, {"$ref": 1}),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"x": {"items": [{"const": 1}]}}},
            {"x": [1, 2]},
            {"x": [2]},
        ),
    ],
)
async def test_a_schema_takes_the_names_that_it_declares_or_opens(schema, taken, refused):
    tool = tool_of(schema)
    assert (await run(tool, taken)).value == taken
    assert "argument" in (await run(tool, refused)).content


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("weather", "is a mapping"),
        ({"parameters": {}}, "needs a `name`"),
        ({"type": "web_search"}, "type 'function'"),
        ({"name": "a", "description": 1}, "must be text"),
        ({"name": "a", "paramters": SCHEMA}, "has `paramters` but no `parameters`"),
        ({"name": "a", "parameters": {"type": "array"}}, '"type": "object"'),
        ({"name": "a", "parameters": {"default": {1}}}, "only JSON values"),
        ({"name": "a", "parameters": {"properties": {"x": {"type": "float"}}}}, r"\$\.properties\.x\.type"),
        ({"name": "a", "parameters": {"properties": {"x": {"pattern": "("}}}}, "regex"),
        ({"name": "a", "parameters": {"properties": {"x": {"$ref": "#/$defs/X"}}}}, "is not in the schema"),
        ({"name": "a", "parameters": {"properties": {"x": {"$ref": "#/properties/x"}}}}, "back to itself"),
        ({"name": "a", "parameters": {"not": {"$ref": "#"}}}, "back to itself"),
        ({"name": "a", "parameters": {"$ref": "#/parts/X", "parts": {"X": {"type": 1}}}}, "not a valid JSON Schema"),
        ({"name": "a", "parameters": {"$ref": "#/required", "required": []}}, "not a valid JSON Schema"),
    ],
)
def test_a_bad_definition_is_refused_when_declared(definition, message):
    with pytest.raises(DeclarationError, match=message):
        Tool.from_schema(definition, echo)


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "x.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for reference in (f"http://127.0.0.1:{server.getsockname()[1]}/x.json", (tmp_path / "x.json").as_uri()):
            with pytest.raises(DeclarationError, match="Nothing is ever fetched"):
                tool_of({"properties": {"x": {"items": {"$ref": reference}}}})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jsonschema", None)
    with pytest.raises(MissingExtra, match=r"\[schema\]"):
        tool_of({})


async def test_illegal_names_are_mapped_apart_and_mapped_back():
    names = ["a_b", "a.b", "a b", "天气", "x" * 64 + "1", "x" * 64 + "2"]
    box = Toolbox(tools=[Tool.from_schema({"name": name}, lambda _, name=name: name) for name in names])
    assert next(iter(box.tools)) == "a_b"
    for name, wire_name in zip(names, box.tools, strict=True):
        assert wire_name.isascii() and wire_name.isidentifier() and len(wire_name) <= 64
        assert (await box.call(wire_name)).value == (await box.call(name)).value == name


async def test_a_handlers_other_parameters_are_injected_whatever_the_model_sends():
    def place(city, days):
        return f"{city} for {days}"

    def handler(arguments, note: int = Depends(patient), where: str = IgnoreDepends(place)):
        return [arguments["note"], note, where]

    result = await run(Tool.from_schema(WEATHER, handler), {"city": "Oslo", "note": "7"}, scopes=[patient.bind(42)])
    assert result.value == ["7", 42, "Oslo for 3"]


async def test_a_handler_may_be_a_method_or_a_partial():
    class Service:
        def handle(self, arguments, who: int = IgnoreDepends(patient)):
            return [arguments["city"], who]

    def routed(route, arguments, *, city):
        return [route, arguments["city"], city]

    for handler, expected in [
        (Service().handle, ["Oslo", 42]),
        (functools.partial(routed, "/v1", city="bound"), ["/v1", "Oslo", "bound"]),
    ]:
        result = await run(Tool.from_schema(WEATHER, handler), {"city": "Oslo"}, scopes=[patient.bind(42)])
        assert result.value == expected


@pytest.mark.parametrize(
    ("handler", "options", "message"),
    [
        ("echo", {}, "not callable"),
        (lambda: 1, {}, "needs a first parameter"),
        (lambda who=IgnoreDepends(patient): 1, {}, "needs a first parameter"),
        (lambda arguments, city: 1, {}, "nothing to supply `city`"),
        (lambda arguments: (yield), {}, "is a generator"),
        (echo, {"read_only": True}, "`read_only` is not an option"),
        (echo, {"writes": "no"}, "`writes` is True"),
    ],
)
def test_a_bad_handler_or_option_is_refused_when_declared(handler, options, message):
    with pytest.raises(DeclarationError, match=message):
        Tool.from_schema(WEATHER, handler, **options)


async def test_options_work_as_on_the_decorators():
    oslo = {"city": "Oslo"}
    assert "only reading" in (await run(Tool.from_schema(WEATHER, echo), oslo, read_only=True)).content
    assert (await run(Tool.from_schema(WEATHER, echo, writes=False), oslo, read_only=True)).value == oslo
    long = Tool.from_schema(WEATHER, echo, name="forecast", description="Soon.", approval=lambda days: days > 5)
    assert (long.name, long.description) == ("forecast", "Soon.")
    assert (await run(long, oslo)).value == oslo
    assert "needs approval" in (await run(long, oslo | {"days": 9})).content
    approved = await run(long, oslo | {"days": 9, "hours": "[1]"}, approver=lambda call: True)
    assert approved.value == oslo | {"days": 9, "hours": [1]}


async def test_a_decorated_handler_keeps_its_need_for_approval():
    tool = Tool.from_schema(WEATHER, tool_method(echo, approval=True))
    assert "needs approval" in (await run(tool, {"city": "Oslo"})).content


async def test_with_no_handler_the_turn_pauses_until_the_result_is_supplied():
    model = ScriptedModel(call("weather"), call("weather", city="Oslo"), lambda r: r.messages[-1]["content"])
    session = SkillsAgent(model=model, tools=[Tool.from_schema(WEATHER)]).session()
    with pytest.raises(ApprovalRequired) as paused:
        await session.answer("Weather?")
    [pending] = paused.value.pending
    assert (pending.arguments, pending.needs_result) == ({"city": "Oslo", "days": 3}, True)
    await session.supply(pending.id, {"sky": "clear"})
    assert await session.resume() == '{"sky":"clear"}'
    assert "nobody can be asked" in (await run(Tool.from_schema(WEATHER), {"city": "Oslo"})).content


@pytest.mark.parametrize("content", [WEATHER, [WEATHER], {"tools": [{"type": "function", "function": WEATHER}]}])
async def test_definitions_load_from_a_file(tmp_path, content):
    (tmp_path / "tools.json").write_text(json.dumps(content), "utf-8-sig")
    [tool] = Tool.from_schema_file(tmp_path / "tools.json", {"weather": echo}, writes=False)
    assert (await run(tool, {"city": "Oslo"}, read_only=True)).value == {"city": "Oslo"}


@pytest.mark.parametrize(
    ("content", "handlers", "message"),
    [
        ([WEATHER], {}, "definition 1 in .*`handlers` has no `weather`"),
        ([WEATHER], {"weather": None, "tide": echo}, "`handlers` has `tide`"),
        ([WEATHER], echo, "maps each tool's name"),
        ([WEATHER, WEATHER], {"weather": None}, "definition 2 in .*also named"),
        ([WEATHER, 5], {"weather": None}, "definition 2 in .*is a mapping"),
        ([], {}, "must hold a definition"),
        ({"name": "a", "parameters": {"maximum": float("nan")}}, {"a": None}, "NaN is not a JSON number"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, handlers, message):
    (tmp_path / "tools.json").write_text(json.dumps(content))
    with pytest.raises(DeclarationError, match=message):
        Tool.from_schema_file(tmp_path / "tools.json", handlers)


async def test_the_example_pauses_and_then_ships(capsys):
    await schema_tools.main()
    assert capsys.readouterr().out.splitlines() == [
        "The application answers `locate`.",
        "Scripted model: Shipping Ada's basket to Oslo.",
    ]


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"multipleOf": 0.01}, [19.99, 0.07, 3, int("9" * 400), "text"], [19.995, 1e-9]),
        ({"pattern": "^[a-z]+$"}, ["abc", 5], ["abc\n", "a1"]),
        ({"pattern": r"^\$[$\]]$"}, ["$$", "$]"], ["$$\n", "$"]),
        (
            {"uniqueItems": True},
            [[1, True, "1", [1], {"a": 1}, [], {}, None], [{"a": [n]} for n in range(20_000)]],
            [[1, 1.0], [{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}]],
        ),
    ],
    ids=["cents", "end of text", "literal dollars", "unique"],
)
async def test_values_are_judged_as_json_schema_defines_and_not_as_python_would(rule, good, bad):
    dialect = "http://json-schema.org/draft-07/schema#"
    tool = tool_of({"$schema": dialect, "properties": {"value": rule, "inner": {"$ref": "#"}}})
    for value in good:
        assert not (await run(tool, {"inner": {"value": value}})).is_error
    for value in bad:
        assert "inner.value: " in (await run(tool, {"inner": {"value": value}})).content
