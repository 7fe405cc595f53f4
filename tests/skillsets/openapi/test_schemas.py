"""What the model is shown is bounded, and takes whatever the document does."""

import json

import pytest

from skillsets._openapi.outlines import LARGEST
from tests.skillsets.openapi.apis import (
    INTEGER,
    STRING,
    assert_acceptable,
    posting,
    record,
    ref,
    refused,
    sent_by,
    tools,
)


def shown(schema, **schemas):
    tool = tools(posting(schema, **schemas))["act"]
    assert len(json.dumps(tool.parameters, separators=(",", ":"))) <= LARGEST
    return tool.parameters["properties"]["body"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"type": "integer", "x-nullable": True, "example": 1}, {"type": ["integer", "null"]}),
        ({"oneOf": [STRING], "nullable": True}, {"anyOf": [STRING, {"type": "null"}]}),
        ({"allOf": [STRING], "nullable": True}, {"type": ["string", "null"]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 9, "exclusiveMaximum": False}, {"maximum": 9}),
        ({"exclusiveMaximum": 9, "const": 1}, {"exclusiveMaximum": 9, "enum": [1]}),
        ({"type": "array", "enum": ["a"]}, {"type": "array", "items": {}}),
        ({"type": "array", "prefixItems": [STRING], "items": INTEGER}, {"type": "array", "items": {}}),
        ({"type": "integer", "enum": ["1"], "default": "1", "maximum": float("inf")}, INTEGER),
        ({"type": "int", "required": True, "minLength": "3"}, {}),
        ({"pattern": "^a+$"}, {"pattern": "^a+$"}),
        *(({"pattern": pattern}, {}) for pattern in (r"^\p{L}+$", "^[[:alpha:]]+$", "/^a$/i", "(?<n>a)")),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False}, {}),
    ],
)
def test_a_schema_becomes_plain_json_schema(given, expected):
    assert shown(given) == expected
    assert_acceptable(tools(posting(given)).values())


def test_parts_are_merged_and_read_only_fields_left_out():
    base = record("id", id=ref("Id"), name=STRING) | {"additionalProperties": False}
    more = record("id", "name", name={"maxLength": 9}, tags={"type": "array", "items": ref("Base")})
    tags = {"type": "array", "items": record(name=STRING) | {"additionalProperties": False}}
    merged = shown({"allOf": [ref("Base"), more]}, Base=base, Id=INTEGER | {"readOnly": True})
    assert merged == record("name", name=STRING | {"maxLength": 9}, tags=tags)


def test_properties_named_like_keywords_are_properties():
    schema = record("$ref", **dict.fromkeys(("$ref", "allOf", "type", "readOnly", "properties"), STRING))
    assert shown(schema) == schema


def nested(depth, **leaf):
    return {"children": [nested(depth - 1, **leaf)], "name": "branch"} if depth else leaf


TREE = record("name", name=STRING, children={"type": "array", "items": ref("Tree")})
PET = {"oneOf": [ref("Cat"), ref("Dog")], **record("kind", kind=STRING), "discriminator": {"propertyName": "kind"}}
PETS = {"Pet": PET} | {name: {"allOf": [ref("Pet"), record(age=INTEGER)]} for name in ("Cat", "Dog")}
WEB = {f"N{n}": record(**{f"to{m}": ref(f"N{m}") for m in range(30)}) for n in range(30)}
WIDE = record("f4999", **{f"f{n}": STRING | {"description": "word " * 99} for n in range(5000)})
CHAIN = {f"C{n}": {"anyOf": [ref(f"C{n + 1}")]} for n in range(2000)} | {"C2000": STRING}


@pytest.mark.parametrize(
    ("document", "value"),
    [
        (posting(ref("Tree"), Tree=TREE), nested(25, name="leaf")),
        (posting(ref("Pet"), **PETS), {"kind": "Cat", "age": 3}),
        (posting(ref("N0"), **WEB), {"to1": {"to2": {"to3": {"to1": {}}}}}),
        (posting(WIDE), {"f4999": "last"}),
        (posting(ref("C0"), **CHAIN), "end"),
        (posting({"enum": [f"zone {n}" for n in range(9000)]}), "zone 8999"),
        (posting({"oneOf": [record(a=STRING), record(b=STRING)]}), {"a": "both fit"}),
        (posting(record(id={"readOnly": True}) | {"oneOf": [{"required": ["id"]}]}), {}),
    ],
    ids=["recursive", "discriminator", "web", "wide", "chain", "enum", "overlap", "read-only"],
)
async def test_a_hard_schema_is_bounded_and_takes_valid_values(document, value):
    assert len(json.dumps(tools(document)["act"].parameters, separators=(",", ":"))) <= LARGEST
    assert json.loads((await sent_by(document, {"body": value})).body) == value


async def test_what_is_shown_is_checked():
    said = await refused(posting(ref("Tree"), Tree=TREE), {"body": nested(1, name=5)})
    assert "body.children.0.name: is not of type 'string'" in said


def test_long_descriptions_go_before_any_field_does():
    fields = {f"f{n}": STRING | {"description": "word " * 300} for n in range(50)}
    properties = shown(record(**fields))["properties"]
    assert list(properties) == list(fields)
    assert 150 < len(properties["f0"]["description"]) <= 200
