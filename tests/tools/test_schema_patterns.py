"""No regular expression of a given schema runs without a bound. Unbounded, each slow case here would take years."""

from typing import Annotated

import pytest
from pydantic import Field

from skills_di import Tool, Toolbox
from skills_di.errors import DeclarationError

SLOW, TEXT = r"^(a|aa|\w\w?)+$", "a" * 90 + "!"
KEYED = {"patternProperties": {SLOW: True}}


def box(schema):
    return Toolbox(tools=[Tool.from_schema({"name": "t", "parameters": schema}, lambda arguments: "ran")])


def with_x(rules, **root):
    return {"properties": {"x": rules}, **root}


@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (with_x({"pattern": SLOW}), {"x": TEXT}),
        (with_x({"not": {"pattern": SLOW}}), {"x": TEXT}),
        (with_x({"items": {"pattern": SLOW}}), {"x": [TEXT] * 5000}),
        (with_x({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW}), {"x": TEXT}),
        (with_x({"propertyNames": {"pattern": SLOW}}), {"x": {TEXT: 1}}),
        (with_x(KEYED), {"x": {TEXT: 1}}),
        (with_x({"additionalProperties": False, **KEYED}), {"x": {TEXT: 1}}),
        (with_x({"unevaluatedProperties": False, "$ref": "#/$defs/k"}, **{"$defs": {"k": KEYED}}), {"x": {TEXT: 1}}),
        (KEYED, {TEXT: 1}),
    ],
)
async def test_a_slow_match_refuses_the_call(schema, arguments):
    assert "takes too long to check against the pattern" in (await box(schema).call("t", arguments)).content


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Åsa", "A5"),
        (r"^[\p{Lu}$]\P{L}$", "$1", "a1"),
        (r"^(?!-)(?<word>\w+)$", "word", "word\n"),
        (r"^\u{1F600}[^]$", "😀\n", "u\n"),
        (r"^[^]a]\$$", "b$", "]$"),
        (r"^(\w+\s?)*$", "many words " * 5000, "!"),
    ],
    ids=range(6),
)
async def test_patterns_are_read_as_their_authors_mean_them(pattern, good, bad):
    toolbox = box(with_x({"pattern": pattern}))
    assert (await toolbox.call("t", {"x": good})).content == "ran"
    assert "x: does not match" in (await toolbox.call("t", {"x": bad})).content


@pytest.mark.parametrize("pattern", ["(", r"\p{Nonsense}", "((a{999}){999}){999}", "(" * 40 + "a" + ")+" * 40])
@pytest.mark.parametrize(
    "draft", ["http://json-schema.org/draft-04/schema#", "https://json-schema.org/draft/2020-12/schema"]
)
def test_a_broken_or_huge_pattern_is_refused_when_declared(pattern, draft):
    for schema in (with_x({"pattern": pattern}), {"patternProperties": {pattern: {}}}):
        with pytest.raises(DeclarationError, match="is not a 'regex'"):
            box({"$schema": draft, **schema})


async def test_the_keywords_for_other_properties_agree_with_the_librarys_own():
    from itertools import combinations

    from jsonschema import Draft202012Validator

    number = {"type": "integer"}
    bodies = [
        {"properties": {"a": number}, "patternProperties": {"^b": number}},
        {"anyOf": [{"properties": {"a": number}}, {"properties": {"b": {"type": "string"}}}]},
        {"if": {"required": ["a"], "properties": {"a": True}}, "then": {"properties": {"b": True}}, "else": {}},
        {"dependentSchemas": {"c": {"properties": {"c": True, "a": True}}}, "$ref": "#/$defs/b"},
        {"allOf": [{"additionalProperties": number}]},
    ]
    values = [dict(items) for size in range(4) for items in combinations({"a": 1, "b": 2, "c": "x"}.items(), size)]
    for body in bodies:
        for keyword in ("additionalProperties", "unevaluatedProperties"):
            for rules in (False, {"type": "string"}):
                schema = with_x(body | {keyword: rules}, **{"$defs": {"b": {"patternProperties": {"b": True}}}})
                toolbox, reference = box(schema), Draft202012Validator(schema)
                for value in values:
                    assert (await toolbox.call("t", {"x": value})).is_error != reference.is_valid({"x": value})


async def test_a_typed_tools_pattern_is_matched_in_linear_time():
    def typed(x: Annotated[str, Field(pattern=SLOW)], y: Annotated[str, Field(pattern=r"^\p{L}$")] = "a") -> str:
        return "ran"

    toolbox = Toolbox(tools=[typed])
    assert "should match pattern" in (await toolbox.call("typed", {"x": TEXT})).content
    assert (await toolbox.call("typed", {"x": "a", "y": "é"})).content == "ran"
