"""The pages under docs/api show every public name. `mkdocs build --strict` checks that each one resolves."""

import re

from tests.support.services import ROOT
from tests.test_public_api import MODULES, NOT_CONSTRUCTED_BY_USERS, SNAPSHOT

TEXT = "\n".join(page.read_text("utf-8") for page in sorted((ROOT / "docs" / "api").glob("*.md")))
ENTRIES = re.findall(r"^::: (\S+)\n((?: .*\n)*)", TEXT, flags=re.MULTILINE)
SHOWN = [path for path, _ in ENTRIES]
RECORDED = re.findall(r"^(?:async )?([\w.]+)", SNAPSHOT.read_text("utf-8"), flags=re.MULTILINE)
PUBLIC = {path for path in RECORDED if path.rpartition(".")[0] in MODULES}

# A class that two modules export has one entry, and a sentence names its other path.
SECOND_PATHS = {
    "skills_di.ApprovalRequired",
    "skills_di.SkillsError",
    "skills_di.ToolError",
    "skills_di.messages.ToolCall",
}


def test_each_public_name_has_one_entry_and_no_other_name_has_any():
    assert sorted(SHOWN) == sorted(PUBLIC - SECOND_PATHS)


def test_a_second_path_is_named():
    assert [path for path in SECOND_PATHS if f"`{path}`" not in TEXT] == []


def test_only_the_constructors_that_users_do_not_call_are_left_out():
    left_out = {path.rpartition(".")[2] for path, options in ENTRIES if "merge_init_into_class: false" in options}
    assert left_out == NOT_CONSTRUCTED_BY_USERS
