from datetime import date
from typing import Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, TypeAdapter

from skills_di.models.openai.strict import is_strict
from tests.models.asking import CLOSED


class Tree(BaseModel):
    model_config = ConfigDict(extra="forbid")
    children: list["Tree"]


def holding(schema):
    schema = dict(schema)
    return {"$defs": schema.pop("$defs", {})} | CLOSED | {"properties": {"n": schema}}


def of(annotation):
    return holding(TypeAdapter(annotation).json_schema())


def nested(levels):
    return CLOSED if levels == 1 else CLOSED | {"properties": {"n": nested(levels - 1)}}


def wide(count):
    names = [f"p{number}" for number in range(count)]
    return CLOSED | {"properties": {name: {"type": "string"} for name in names}, "required": names}


@pytest.mark.parametrize(
    "schema",
    [
        of(int | None),
        of(date),
        of(Literal["a", "b"]),
        of(Tree),
        holding({"$ref": "#"}),
        nested(10),
        wide(0),
        wide(5000),
    ],
)
def test_qualifies(schema):
    assert is_strict(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": CLOSED},
        CLOSED | {"required": []},
        CLOSED | {"additionalProperties": True},
        CLOSED | {"anyOf": [CLOSED]},
        CLOSED | {"properties": {"n": True}},
        of(dict[str, int]),
        CLOSED | {"required": True},
        of(Any),
        of(list),
        of(set[int]),
        of(tuple[int, str]),
        of(bytes),
        holding({"allOf": [CLOSED]}),
        holding({"type": "integer", "default": 1}),
        holding({"type": "string", "pattern": "(?=a)"}),
        holding({"$ref": "#", "description": "beside a reference"}),
        holding({"$ref": "#/$defs/missing"}),
        holding({"$ref": "#/$defs/deep", "$defs": {"deep": nested(10)}}),
        holding({"type": "integer", "enum": list(range(1001))}),
        nested(11),
        wide(5001),
    ],
)
def test_does_not_qualify(schema):
    assert not is_strict(schema)
