"""Reading documents, and finding their operations."""

import json
import subprocess
import sys

import pytest
import yaml

from skills_di import Toolbox
from skills_di.errors import DeclarationError
from skillsets import OpenAPI
from skillsets._openapi import reading
from tests.skillsets.openapi.apis import (
    STRING,
    UNUSED,
    assert_acceptable,
    body,
    connected,
    listening,
    one,
    parameter,
    posting,
    record,
    ref,
    tools,
)
from tests.support.services import ROOT

YAML = """\
openapi: 3.0
paths:
  /lights:
    post:
      operationId: 404
      summary: Café lights
      parameters:
        - &country {name: country, in: query, required: yes, schema: {type: string, enum: [no, se, on]}}
        - <<: *country
          name: since
          schema: {type: string, enum: [2024-01-31, 12:30, 010, 7], default: 2024-01-31}
      requestBody:
        content:
          application/json:
            schema:
              example: {{ placeholder }}
              properties:
                on: {type: [boolean, null]}
                200: {type: number, maximum: 1e3}
      responses:
        200: {description: ok}
"""
EXPECTED = {
    "type": "object",
    "properties": {
        "country": {"type": "string", "enum": ["no", "se", "on"]},
        "since": {"type": "string", "enum": ["2024-01-31", "12:30", "010", "7"], "default": "2024-01-31"},
        "body": {"properties": {"on": {"type": ["boolean", "null"]}, "200": {"type": "number", "maximum": 1000}}},
    },
    "required": ["country", "since"],
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="api.yaml"):
        (path := tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_yaml_means_what_its_author_meant(saved, encoding, ending):
    tool = tools(saved(f"# Lights\n---\n{YAML}".replace("\n", ending).encode(encoding)))["404"]
    assert (tool.description, tool.parameters) == ("Café lights", EXPECTED)


@pytest.mark.parametrize("name", ["api.json", "api.yaml", "api"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_whatever_its_name(saved, name, encoding):
    document = one(parameter("é😀"))
    path = saved(json.dumps(document, indent="\t").encode(encoding), name)
    assert tools(str(path))["act"].version == tools(document)["act"].version


def test_a_mapping_from_another_yaml_loader_may_hold_dates_and_number_keys():
    schema = yaml.safe_load("{type: string, enum: [2024-01-31], default: 2024-01-31, example: 2024-01-31}")
    document = one(parameter("day", schema=schema))
    document["paths"]["/x"]["get"]["responses"] = {200: {}}
    assert tools(document)["act"].parameters["properties"]["day"] == {
        "type": "string",
        "enum": ["2024-01-31"],
        "default": "2024-01-31",
    }


@pytest.mark.parametrize(
    "step",
    ["{{allOf: [{0}]}}", "{{anyOf: [{0}]}}", "{{<<: [{0}]}}", "{{enum: [{0}], default: [{0}]}}", "{{items: {1}}}"],
)
def test_anchors_that_multiply_cost_no_more_than_their_text(saved, step):
    levels = [f"x-{n}: &a{n} " + step.format(", ".join([f"*a{n - 1}"] * 9), f"*a{n - 1}") for n in range(1, 60)]
    operation = "{operationId: act, parameters: [{name: q, in: query, schema: *a59}]}"
    text = "\n".join(["openapi: 3.1.0", "x-0: &a0 {type: string}", *levels, f"paths: {{/x: {{get: {operation}}}}}"])
    assert len(json.dumps(tools(saved(text))["act"].parameters)) < 1000


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.json", '{"openapi": "3.0.0",}', "not valid JSON.*line 1.*trailing commas"),
        ("a.yaml", "openapi: 3.0.0\npaths:\n\t/x: {}", "line 3.*not tabs"),
        ("a.yaml", "openapi: *nothing", r"line 1 uses \*nothing"),
        ("a.yaml", "a: 1\n---\nb: 2", "several documents"),
        ("a.yaml", "[" * 1000, "nested more than 200"),
        ("a.json", '{"a":' * 100_000, "nested too deeply"),
        ("a.yaml", "", "has no `openapi` or `swagger`"),
        ("a.yaml", "<html>Sign in</html>", "has no `openapi` or `swagger`"),
        ("a.yaml", "swagger: '1.2'", "has the version '1.2'"),
        ("a.yaml", "a: 1\ntitle: Документ".encode("cp1251"), "line 2 .* Save it as UTF-8"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_the_cause(saved, name, content, problem):
    with pytest.raises(DeclarationError, match=problem):
        tools(saved(content, name))


def test_a_file_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(reading, "LARGEST", 100)
    with pytest.raises(DeclarationError, match="larger than the limit of 100"):
        tools(saved(YAML))


@pytest.mark.parametrize(
    ("document", "options", "problem"),
    [
        ("missing.json", {}, "cannot be read"),
        (f"{UNUSED}/openapi.json", {}, "nothing is ever fetched"),
        ([], {}, "not a list"),
        (one(), {"base_url": None}, "Give base_url="),
        (one(), {"base_url": "example.com"}, "`base_url` must be http"),
        (one(), {"headers": {"Key": "a\r\nb: c"}}, "`Key` must be text on one line"),
        (one(), {"headers": {"Key": lambda: "a"}}, "takes a value"),
        (one(parameter("host")), {"base_url": lambda host: host}, "a loader needs `host`"),
        (one(), {"operations": ["akt"]}, "nearest are: .'act'"),
        (one(), {"operations": "act"}, "takes a list"),
        (one(), {"tags": ["notes"]}, "tags= names 'notes'"),
        (one(), {"approval": "yes"}, "`approval` is True"),
        (one(), {"timeout": 0}, "positive"),
        (one(), {"pin": {"org": lambda: 1}}, "no tool has such an argument"),
        (one(securitySchemes={"key": {"$ref": "keys.yaml"}}), {}, "security scheme cannot be read"),
    ],
)
def test_a_bad_declaration_is_refused(document, options, problem):
    with pytest.raises(DeclarationError, match=problem):
        tools(document, **options)


NAMED = {
    "openapi": "3.1.0",
    "paths": {
        "/notes": {"get": {"tags": ["notes"]}, "head": {}, "post": {"operationId": "save"}, "summary": "Notes"},
        "/notes/{id}": {"put": {"operationId": "save", "tags": ["notes"]}, "delete": {"operationId": "notes/drop"}},
        "/a": {"get": {"operationId": "x" * 70 + "a"}},
        "/b": {"get": {"operationId": "x" * 70 + "b"}},
        "/c": {"get": {"operationId": "get_notes"}},
        "x-internal": {"get": {}},
    },
}


async def test_every_operation_gets_a_legal_name_of_its_own():
    made = tools(NAMED)
    assert list(made)[:4] == ["get_notes_2", "head_notes", "save", "save_put_notes_id"]
    assert [tool.writes for tool in made.values()] == [False, False, True, True, True, False, False, False]
    assert_acceptable(made.values())
    async with connected(NAMED) as (view, api):
        await view.call("notes/drop", {"id": "7"})
    assert [(sent.method, sent.target) for sent in api.requests] == [("DELETE", "/notes/7")]


def test_filters_choose_operations_and_rename_none():
    assert list(tools(NAMED, tags=["notes"])) == ["get_notes_2", "save_put_notes_id"]
    assert list(tools(NAMED, operations=["save", "HEAD /notes"])) == ["head_notes", "save"]
    assert list(tools(NAMED, operations=["save"], tags=["notes"])) == ["get_notes_2", "save", "save_put_notes_id"]
    assert tools(NAMED, operations=[]) == {}


async def test_approval_and_read_only_mode_are_about_writes():
    async with connected(NAMED, approval=True) as (view, api):
        assert "needs approval" in (await view.call("save")).content
        assert not (await view.call("get_notes")).is_error
    assert [sent.method for sent in api.requests] == ["GET"]
    assert len(await Toolbox(skills=[OpenAPI(NAMED, base_url=UNUSED)], read_only=True).offered()) == 5
    async with connected(posting(record(n={})), approval=lambda body: body["n"] > 5) as (view, _):
        assert [(await view.call("act", {"body": {"n": n}})).is_error for n in (5, 6)] == [False, True]


async def test_an_unusable_operation_costs_only_itself_and_nothing_is_fetched(caplog, saved):
    async with listening() as elsewhere:
        local = saved(json.dumps(STRING), "text.json")
        unusable = {
            "remote": {"requestBody": body({"$ref": f"{elsewhere.url}/a.json"})},
            "local": {"requestBody": body(record(a={"$ref": local.as_uri()}))},
            "dangling": {"parameters": [{"$ref": "#/components/parameters/gone"}]},
            "circular": {"parameters": [{"$ref": "#/components/parameters/own"}]},
            "xml": {"requestBody": body(record(a=STRING), "application/xml")},
            "nameless\x1b[2J": {"parameters": [{"in": "query"}]},
        }
        paths = {f"/{n}": {"post": {"operationId": name, **more}} for n, (name, more) in enumerate(unusable.items())}
        fine = {"operationId": "fine", "responses": {"200": {"$ref": f"{elsewhere.url}/b.json"}}}
        paths |= {"/fine": {"get": fine, "trace": {}}, "/other": {"$ref": "other.yaml"}}
        components = {"parameters": {"own": {"$ref": "#/components/parameters/own"}}}
        assert list(tools({"openapi": "3.0.3", "paths": paths, "components": components})) == ["fine"]
    assert elsewhere.requests == []
    assert [each.levelname for each in caplog.records] == ["WARNING"] * (len(unusable) + 2)
    assert all(f"{name!r} is left out" in caplog.text for name in unusable)


def test_no_malformed_part_crashes_the_reading():
    def damaged(value):
        yield from (None, 1, "x", [None], {"a": []})
        if isinstance(value, dict):
            yield from (value | {key: wrong} for key in value for wrong in damaged(value[key]))
        elif isinstance(value, list):
            yield from ([wrong] for wrong in damaged(value[0]))

    schema = record("a", a={"allOf": [ref("A")], "enum": ["a"], "format": "binary", "minimum": 1})
    request = body(schema, "multipart/form-data", encoding={"a": {"style": "form"}})
    document = one(parameter("a", "header", required=True), method="post", request=request, schemas={"A": STRING})
    for paths in damaged(document["paths"]):
        assert len(tools(document | {"paths": paths})) <= 1


@pytest.mark.slow
def test_versions_are_the_same_in_another_process(saved):
    path = saved(YAML)
    code = f"from tests.skillsets.openapi.apis import tools; print(tools({str(path)!r})['404'].version)"
    command = [sys.executable, "-c", code]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == tools(path)["404"].version
