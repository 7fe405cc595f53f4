import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import Field

from skills_di import ApprovalRequired, Depends, IgnoreDepends, SkillsAgent, Tool, Toolbox, tool_method, view_action
from skills_di.errors import DeclarationError, UsageError
from skills_di.manifest import Manifest
from skills_di.manifest.schema_changes import breaks
from skills_di.stores import MemoryStore
from skills_di.testing import ScriptedModel, call
from tests.tools.versioned_tools import is_staff, patient, reviewed_toolbox, scoped_toolbox, toolbox, ward_tools

KEPT = Path(__file__).with_name("manifest_v1.json")


def manifest(*tools):
    return Manifest.of(Toolbox(tools=tools))


def changes(old, new):
    return [(change.severity, change.message) for change in manifest(old).compare(manifest(new))]


def named(function, **options):
    return view_action(function, name="tool", **options)


def test_the_kept_file_is_what_these_tools_still_give(tmp_path):
    current = Manifest.of(toolbox())
    assert Manifest.read(KEPT) == current
    assert Manifest.read(KEPT).compare(current) == []
    manifest(*reversed(list(toolbox().tools.values()))).write(tmp_path / "tools.json")
    assert (tmp_path / "tools.json").read_text() == KEPT.read_text()
    assert os.listdir(tmp_path) == ["tools.json"]


def test_the_kept_file_with_conditions_loaders_and_requirements_is_what_they_still_give():
    kept, current = KEPT.with_name("manifest_v1_scoped.json"), Manifest.of(scoped_toolbox())
    assert Manifest.read(kept) == current
    assert current.to_json() == kept.read_text()
    entries = json.loads(kept.read_text())["tools"]
    assert {name: entry["when"] for name, entry in entries.items() if "when" in entry} == {
        "rota": "is_staff",
        "retired": False,
    }


def test_the_kept_file_with_reviews_is_what_they_still_give():
    kept, current = KEPT.with_name("manifest_v1_reviewed.json"), Manifest.of(reviewed_toolbox())
    assert Manifest.read(kept) == current
    assert current.to_json() == kept.read_text()
    assert [entry["review"] for entry in json.loads(kept.read_text())["tools"].values()] == ["always", "sometimes"]


@pytest.mark.parametrize(
    ("old", "new", "severity", "message"),
    [
        (is_staff, True, "unsafe", "only when `is_staff`, and now to every scope"),
        (is_staff, patient, "unsafe", "only when `is_staff`, and now only when `patient`"),
        (False, is_staff, "unsafe", "to no scope, and now only when `is_staff`"),
        (False, True, "unsafe", "to no scope, and now to every scope"),
        (True, is_staff, "breaking", "to every scope, and now only when `is_staff`"),
        (is_staff, False, "breaking", "only when `is_staff`, and now to no scope"),
    ],
)
def test_a_condition_that_may_let_more_scopes_in_is_unsafe(old, new, severity, message):
    assert changes(named(lambda: 1, when=old), named(lambda: 1, when=new)) == [(severity, f"it was offered {message}")]


def test_a_marker_around_a_condition_is_no_change():
    assert changes(named(lambda: 1, when=is_staff), named(lambda: 1, when=IgnoreDepends(is_staff, blocking=True))) == []


def test_requirements_and_loaders_of_skills_are_compared():
    plain, scoped = manifest(), Manifest.of(Toolbox(skills=[IgnoreDepends(ward_tools)], require=[patient]))
    assert [(change.severity, str(change)) for change in (*scoped.compare(plain), *plain.compare(scoped))] == [
        ("unsafe", "require=: `patient` was required, and tools may now run without it"),
        ("breaking", "skills=: the loader `ward_tools` was removed, with the tools that it gave"),
        ("breaking", "require=: `patient` is now required"),
        ("compatible", "skills=: the loader `ward_tools` was added, and its tools are not compared"),
    ]


def test_a_damaged_list_of_requirements_is_refused(tmp_path):
    (tmp_path / "tools.json").write_text('{"format": 1, "tools": {}, "require": "patient"}')
    with pytest.raises(DeclarationError, match="At its top level, require"):
        Manifest.read(tmp_path / "tools.json")


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "flags"), [("1", []), ("2", []), ("3", ["--after-other-tools"])])
def test_versions_are_the_same_in_any_process_hash_seed_and_import_order(seed, flags):
    command = [sys.executable, "-m", "tests.tools.versioned_tools", *flags]
    printed = subprocess.check_output(
        command, env=os.environ | {"PYTHONHASHSEED": seed}, cwd=KEPT.parents[2], text=True
    )
    assert printed == KEPT.read_text()


@pytest.mark.parametrize(("factor", "outcome"), [(2, "6"), (100, "has changed since this call was approved")])
async def test_an_approval_runs_only_the_version_that_it_was_for(factor, outcome):
    store = MemoryStore()

    def session(factor, step):
        tool = Tool.from_code(f"def pay(amount: int):\n 'Pay.'\n return amount * {factor}", approval=True)
        return SkillsAgent(model=ScriptedModel(step), tools=[tool], store=store).session("one")

    first = session(2, call("pay", amount=3))
    with pytest.raises(ApprovalRequired) as paused:
        await first.answer("Pay.")
    await first.approve(paused.value.pending[0].id)
    assert outcome in await session(factor, lambda request: request.messages[-1]["content"]).resume()


def test_a_parameter_that_stops_being_hidden_is_unsafe():
    def aliased(who: int = Field(1, alias="id")): ...

    exposed = ("unsafe", "`who` was hidden, and the model can now see and set it")
    for hidden in (named(lambda who=IgnoreDepends(int): 1), named(functools.partial(lambda who: 1, who=1))):
        for visible in (lambda who=Depends(int): 1, lambda who: 1, aliased):
            assert changes(hidden, named(visible))[0] == exposed
    assert changes(hidden, named(lambda patient=1: 1))[0] == (
        "unsafe",
        "hidden `who` is gone, and may have become the visible `patient`",
    )
    assert changes(hidden, named(lambda: 1)) == [("compatible", "hidden `who` was removed")]


def test_a_parameter_of_code_that_is_no_longer_injected_is_unsafe():
    source = "def run(who: int = 0): 'Run.'"
    assert changes(Tool.from_code(source, inject={"who": int}), Tool.from_code(source))[0][0] == "unsafe"
    assert changes(Tool.from_code(source), Tool.from_code(source + "; 1")) == [("compatible", "its source changed")]


def test_more_power_is_unsafe_though_the_version_is_the_same():
    def tool(): ...

    always, sometimes, never = (tool_method(tool, approval=approval) for approval in (True, lambda: True, False))
    assert changes(view_action(tool), never) == [("unsafe", "it only read, and may now write")]
    assert changes(always, never) == [("unsafe", "it always needed approval, and now never does")]
    pairs = [(always, sometimes), (sometimes, never), (never, always), (never, view_action(tool))]
    assert [changes(*pair)[0][0] for pair in pairs] == ["unsafe", "unsafe", "breaking", "compatible"]


def test_changes_come_worst_first():
    old = manifest(view_action(lambda: 1, name="b"), view_action(lambda: 1, name="c"))
    new = manifest(view_action(lambda: 1, name="a"), tool_method(lambda x=1: 1, name="c", description="New."))
    assert list(map(str, old.compare(new))) == [
        "c: it only read, and may now write",
        "b: was removed",
        "a: was added, and only reads",
        "c: it also takes `x`",
        "c: its description changed",
    ]


def of(x, **root):
    return {"properties": {"x": x}, **root}


def tree(value):
    node = {"properties": {"value": {"type": value}, "next": {"$ref": "#/$defs/Node"}}}
    return {"$defs": {"Node": node}}


INTEGER, NODE = {"type": "integer"}, {"$ref": "#/$defs/Node"}


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (of(INTEGER), of({"type": "number", "description": "Any."}), None),
        (of(INTEGER), of({"anyOf": [{"type": "null"}, INTEGER]}), None),
        (of({"const": 1}), of({"enum": [1, 2]}), None),
        (of({"maximum": 5, "pattern": "a"}), of({"maximum": 6}), None),
        (of(INTEGER, required=["x"]), of(INTEGER | {"default": 1}), None),
        (of(of({})), of({"properties": {"x": {}, "y": INTEGER}}), None),
        (of(NODE, **tree("integer")), of(NODE, **tree("number")), None),
        (of({"not": NODE}, **tree("integer")), of({"not": NODE}, title="New", **tree("integer")), None),
        (of(INTEGER), {}, "`x` was removed"),
        ({"required": ["x"]}, {}, "`x` was removed"),
        (of(INTEGER), of(INTEGER, required=["x"]), "`x` is now required"),
        ({}, of(INTEGER, required=["x"]), "`x` is new and required"),
        (of({"type": "number"}), of(INTEGER), "`x` no longer takes the type number"),
        (of({"anyOf": [{"type": "null"}, INTEGER]}), of(INTEGER), "`x` no longer takes the type null"),
        (of({"enum": [1, 2]}), of({"enum": [True, 2]}), "`x` no longer takes 1"),
        (of({}), of({"enum": [1]}), "`x` now takes only listed values"),
        (of({"items": {"maxLength": 5}}), of({"items": {"maxLength": 4}}), "`x[]` now has maxLength 4"),
        (of({"default": 1}), of({"default": 2}), "the default of `x` changed"),
        ({"additionalProperties": True}, {}, "`*`, any name that is not declared, is no longer taken"),
        (of(NODE, **tree("number")), of(NODE, **tree("integer")), "`x.value` no longer takes the type number"),
        (of({"not": NODE}, **tree("integer")), of({"not": NODE}, **tree("number")), "may refuse old calls"),
        (of({"oneOf": [INTEGER]}), of({"oneOf": [INTEGER, {}]}), "may refuse old calls"),
    ],
)
def test_a_schema_change_is_breaking_unless_old_calls_still_fit(old, new, reason):
    [(severity, message)] = changes(*(Tool.from_schema({"name": "a", "parameters": schema}) for schema in (old, new)))
    assert severity == ("breaking" if reason else "compatible")
    assert (reason or "") in message


VALUES = [None, True, 0, 1, 1.5, 3, "", "a", "abc"]
VALUES += [*([value] for value in VALUES), *({"x": value} for value in VALUES), [], {}, [1, 1], [[1]], {"y": 1}]
RULES = st.sampled_from(
    [
        *({"type": kind} for kind in ("integer", "number", "string", "array", "object", ["null", "integer"])),
        *({key: bound} for key in ("minimum", "exclusiveMaximum", "maxLength", "minItems") for bound in (1, 2)),
        *({"enum": values} for values in ([1], [True], [1, "a"])),
        *({"const": 1}, {"uniqueItems": True}, {"uniqueItems": False}, {"required": ["x"]}, {}),
    ]
)
SCHEMAS = st.recursive(
    RULES,
    lambda inner: st.one_of(
        st.builds(dict.__or__, inner, inner),
        inner.map(lambda schema: {"items": schema}),
        inner.map(lambda schema: {"not": schema}),
        (inner | st.booleans()).map(lambda schema: {"additionalProperties": schema}),
        inner.map(of),
        st.builds(lambda key, a, b: {key: [a, b]}, st.sampled_from(["anyOf", "oneOf"]), inner, inner),
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(SCHEMAS, SCHEMAS, SCHEMAS)
def test_what_is_called_compatible_refuses_no_value_that_used_to_fit(shared, before, after):
    for old, new in [(shared | before, shared | after), (shared | before, shared), (shared, shared | after)]:
        if not breaks(of(old), of(new)):
            was, now = Draft202012Validator(old), Draft202012Validator(new)
            assert [value for value in VALUES if was.is_valid(value) and not now.is_valid(value)] == []


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.pop("format"), "not a manifest"),
        (lambda data: data.update(format=2), "format 2, not 1"),
        (lambda data: data.pop("tools"), "damaged"),
        (lambda data: data["tools"]["book"].pop("hidden"), r"book\.hidden: Field required"),
        (lambda data: data["tools"]["book"].update(writes="no"), r"book\.writes"),
    ],
)
def test_a_damaged_file_is_explained(tmp_path, damage, message):
    damage(data := json.loads(KEPT.read_text()))
    (tmp_path / "tools.json").write_text(json.dumps(data))
    with pytest.raises(DeclarationError, match=message):
        Manifest.read(tmp_path / "tools.json")


def test_a_failed_write_is_explained_and_leaves_nothing(tmp_path):
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "folder", tmp_path / "missing" / "tools.json"):
        with pytest.raises(UsageError, match="cannot be written"):
            manifest().write(path)
    assert os.listdir(tmp_path) == ["folder"]


def test_review_is_recorded_only_where_it_is_used_and_weakening_it_is_unsafe(tmp_path):
    def refund(amount: int): ...

    never, sometimes, always = (named(refund, review=review) for review in (False, lambda amount: amount > 5, True))
    assert "review" not in manifest(never).to_json()
    manifest(sometimes).write(tmp_path / "tools.json")
    assert json.loads((tmp_path / "tools.json").read_text())["tools"]["tool"]["review"] == "sometimes"
    assert Manifest.read(tmp_path / "tools.json") == manifest(sometimes)
    assert changes(always, sometimes) == [("unsafe", "it always needed review, and now sometimes does")]
    assert changes(sometimes, never) == [("unsafe", "it sometimes needed review, and now never does")]
    assert changes(never, always) == [("breaking", "it never needed review, and now always does")]
    assert changes(always, named(refund, approval=True))[0] == ("unsafe", "it always needed review, and now never does")
