"""The comparison of surfaces. In these tables, `;` ends a line."""

import pytest

from tests.released.compatibility import breaks

ERROR = "m.Base; m.Base is a Exception; m.Error"


def compare(old, new):
    return breaks(old.split("; "), new.split("; "))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("async m.f(a, /, b=1, *c, d, e=(), **f)", "async m.f(a, /, b=1, *c, d, e=(), **f)"),
        ("m.f(text=' is a ')", "m.f(text=' is a ')"),
        ("m.f()", "m.a; m.f(); m.g(a)"),
        ("m.C; m.C.a", "m.C; m.C.a; m.C.b; async m.C.c(self)"),
        ("m.f(a)", "m.f(a, b=1, *, c=None)"),
        ("m.f(a)", "m.f(a, *rest, **options)"),
        ("m.f(a)", "m.f(a=1)"),
        ("m.f(*, a, b)", "m.f(*, c=1, b, a)"),
        ("m.f(a, *, b=1)", "m.f(a, b=1)"),
        ("m.f(a, /)", "m.f(a)"),
        ("m.f(a, /)", "m.f(renamed, /)"),
        ("m.f(*a, **b)", "m.f(*c, **d)"),
        ("m.f(*a)", "m.f(*a, b=1)"),
        ("m.f(**options)", "m.f(*, a=None, **options)"),
        ("m.f(a=...)", "m.f(a=None)"),
        ("m.C", "m.C(a=1)"),
        ("m.E; m.E is a Exception", "m.E(text, code=None); m.E is a Exception"),
        ("m.E; m.E is a LookupError", "m.E; m.E is a KeyError"),
        (f"{ERROR}; m.Error is a Base", f"{ERROR}; m.Error is a ValueError and a Base"),
        (f"{ERROR}; m.Error is a Base", f"{ERROR}; m.Error is a Between; m.Between; m.Between is a Base"),
    ],
)
def test_a_change_that_no_old_program_notices_is_allowed(old, new):
    assert compare(old, new) == []


@pytest.mark.parametrize(
    ("old", "new", "problems"),
    [
        ("(a, b)", "(a)", ["`b` was removed or renamed"]),
        ("(a, b, /)", "(a, /)", ["`b` was removed or renamed"]),
        ("(a, /)", "(*, b=1)", ["`a` was removed or renamed"]),
        ("(a=1)", "(b=1)", ["`a` was removed or renamed"]),
        ("(*, a)", "(*, b)", ["`a` was removed or renamed", "`b` is new and required"]),
        ("(*, a=1)", "(**a)", ["`a` was removed or renamed"]),
        ("(*a)", "()", ["`*a` was removed or renamed"]),
        ("(**a)", "(*a)", ["`**a` was removed or renamed"]),
        ("(a, b)", "(b, a)", ["`a` moved from position 0 to 1", "`b` moved from position 1 to 0"]),
        ("(a, b, /)", "(b, a, /)", ["`a` moved from position 0 to 1", "`b` moved from position 1 to 0"]),
        ("(a=1)", "(b=2, a=1)", ["`a` moved from position 0 to 1"]),
        ("(a=1)", "(a)", ["`a` is now required"]),
        ("(*, a=...)", "(*, a)", ["`a` is now required"]),
        ("(a)", "(a, b)", ["`b` is new and required"]),
        ("()", "(*, a)", ["`a` is new and required"]),
        ("(a)", "(*, a)", ["`a` is now keyword-only"]),
        ("(a)", "(a, /)", ["`a` is now positional-only"]),
        ("(a, /)", "(*, a)", ["`a` is now keyword-only"]),
        ("(*, a)", "(a, /)", ["`a` is now positional-only"]),
        ("(*rest)", "(a=1, *rest)", ["`a` takes an argument that went to `*rest`"]),
        ("(a, /, **rest)", "(a, **rest)", ["`a` takes a keyword that went to `**rest`"]),
        ("(a=1)", "(a=2)", ["the default of `a` changed from 1 to 2"]),
        ("(a=1)", "(a=True)", ["the default of `a` changed from 1 to True"]),
        ("(*, a='')", "(*, a=None)", ["the default of `a` changed from '' to None"]),
        ("(a=None)", "(a=...)", ["the default of `a` changed from None to ..."]),
    ],
)
def test_a_change_of_signature_that_breaks_an_old_call_is_named(old, new, problems):
    assert compare(f"m.f{old}", f"m.f{new}") == [f"m.f: {problem}" for problem in problems]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("m.a; m.b", "m.b", "m.a: was removed"),
        ("m.f()", "other.f()", "m.f: was removed"),
        ("m.C; m.C.a", "m.C", "m.C.a: was removed"),
        ("m.f()", "async m.f()", "m.f: is now async"),
        ("async m.f()", "m.f()", "m.f: is no longer async"),
        ("m.C; m.C.a(self)", "m.C; m.C.a", "m.C.a: no longer has a signature"),
        ("m.C; m.C.a", "m.C; m.C.a(self)", "m.C.a: was an attribute, and is now a method"),
        ("m.C", "m.C(a)", "m.C: `a` is new and required"),
        ("m.E; m.E is a Exception", "m.E(text, code); m.E is a Exception", "m.E: `code` is new and required"),
        ("m.E; m.E is a Exception", "m.E", "m.E: is no longer a Exception"),
        ("m.E; m.E is a KeyError", "m.E; m.E is a LookupError", "m.E: is no longer a KeyError"),
        (f"{ERROR}; m.Error is a Base", f"{ERROR}; m.Error is a Exception", "m.Error: is no longer a Base"),
        (
            f"{ERROR}; m.Error is a Base and a ValueError",
            f"{ERROR}; m.Error is a Base",
            "m.Error: is no longer a ValueError",
        ),
    ],
)
def test_a_name_that_is_gone_or_is_another_kind_of_thing_is_named(old, new, problem):
    assert compare(old, new) == [problem]
