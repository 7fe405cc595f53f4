"""The checks of a release must not pass for want of the release."""

import pytest

from tests.released.interpreters import environment
from tests.released.releases import COMMITS, require


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
@pytest.mark.parametrize("lacking", ["the commit", "git"])
def test_without_history_a_test_skips_but_in_ci_it_fails(lacking, ci, outcome, monkeypatch, tmp_path):
    monkeypatch.setitem(COMMITS, "absent", "1" * 40)
    monkeypatch.setenv("CI", ci)
    if lacking == "git":
        monkeypatch.setenv("PATH", str(tmp_path))
    # Both are caught, or a wrong skip would skip this test too.
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="release absent cannot be read") as raised:
        require("absent")
    assert raised.type is outcome


def test_another_copy_of_the_code_cannot_stand_in_for_the_chosen_one(tmp_path):
    with pytest.raises(AssertionError, match="not the code in"):
        environment(tmp_path)
