import json

import pytest


@pytest.fixture
def edit(cli, folder):
    """Lock the shop, and return a function that changes its code."""
    assert cli("lock", "shop.py:Shop") == (0, "", "Locked 2 tools in skills-manifest.json.\n")
    path = folder / "shop.py"
    return lambda old, new: path.write_text(path.read_text().replace(old, new))


def test_unchanged_tools_match(cli, edit):
    assert cli("diff", "shop.py:Shop", "--strict")[:2] == (0, "")


def test_a_compatible_change_fails_only_when_strict(cli, edit):
    edit("List recent orders.", "List orders.")
    assert cli("diff", "shop.py:Shop")[:2] == (0, "compatible\torders\tits description changed\n")
    assert cli("diff", "shop.py:Shop", "--strict").code == 9


@pytest.mark.parametrize(
    ("old", "new", "severity"),
    [
        ("limit: int = 5", "limit: int", "breaking"),
        ("who: int = IgnoreDepends(customer), db", "who: int = 0, db", "unsafe"),
    ],
)
def test_a_serious_change_fails_until_it_is_locked(cli, edit, old, new, severity):
    edit(old, new)
    ran = cli("diff", "shop.py:Shop", "--json")
    change = json.loads(ran.out)[0]
    assert (ran.code, change["severity"], change["tool"]) == (9, severity, "orders")
    assert cli("lock", "shop.py:Shop").out.startswith(severity)
    assert cli("diff", "shop.py:Shop").code == 0


def test_a_missing_manifest_is_not_a_breaking_change(cli):
    ran = cli("diff", "shop.py:Shop")
    assert ran.code == 2
    assert "`skills-di lock` writes one" in ran.err


def test_lock_does_not_replace_another_kind_of_file(cli, folder):
    (folder / "package.json").write_text('{"name": "mine"}')
    assert cli("lock", "shop.py:Shop", "--file", "package.json").code == 2
    assert (folder / "package.json").read_text() == '{"name": "mine"}'
