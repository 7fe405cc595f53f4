"""The quick check of a schema never passes what the metaschema would refuse."""

from itertools import product

import pytest
from jsonschema import Draft202012Validator, SchemaError

from skills_di import Tool
from skills_di.errors import DeclarationError
from skills_di.tools.schemas.ordinary import _RULES, is_ordinary

SCALARS = [None, True, 0, -1, 1.5, "", "string", "text", "("]
VALUES = [*SCALARS, [], {}, ["string", "null"], ["string", "string"], [1], [{}], [{"type": 1}], {"a": {}}, {"a": 1}]


def test_whatever_it_passes_is_valid():
    passed = [schema for keyword, value in product(_RULES, VALUES) if is_ordinary(schema := {keyword: value})]
    assert {keyword for schema in passed for keyword in schema} == set(_RULES)
    for schema in passed:
        Draft202012Validator.check_schema(schema)


@pytest.mark.parametrize("inner", [{"$ref": "#/nowhere"}, {"type": "text"}, {"minLength": -1}, {"multipleOf": 0}])
def test_a_fault_at_any_depth_is_still_found(inner):
    schema = {"properties": {"a": {"anyOf": [{"items": {"additionalProperties": inner}}]}}}
    with pytest.raises(DeclarationError, match="not a valid JSON Schema"):
        Tool.from_schema({"name": "x", "parameters": schema})


def test_an_ordinary_schema_is_spared_the_metaschema(monkeypatch):
    def refuse(schema):
        raise SchemaError("the slow check ran")

    monkeypatch.setattr(Draft202012Validator, "check_schema", refuse)
    schema = {"type": "object", "properties": {"tags": {"type": ["array", "null"], "items": {"enum": ["a"]}}}}
    assert Tool.from_schema({"name": "x", "parameters": schema}).parameters == schema
