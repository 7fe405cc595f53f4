"""`Listing`: the skills of one scope, from all its folders."""

import difflib
from collections.abc import Sequence

from skills_di import ToolError
from skillsets._skill_folders.folder_skill import FolderSkill, spelling
from skillsets._skill_folders.library import Library, by_name

_MOST_DESCRIBED_CHARS = 100_000
_INTRODUCTION = (
    "You have the skills listed below. When a task fits one, call load_skill with its name before you begin, and "
    "follow the instructions that it gives. Its scripts can be read, but not run."
)


class Listing:
    """Where two folders have a skill of one name, the earlier folder's is used."""

    def __init__(self, libraries: Sequence[Library]) -> None:
        self.libraries = libraries
        self.named = by_name(skill for library in libraries for skill in library.skills)
        share = _MOST_DESCRIBED_CHARS // max(len(self.named), 1)
        lines = [f"- {skill.name}: {skill.description[:share]}" for skill in self.named.values()]
        self.text = "\n".join([_INTRODUCTION, *lines]) if lines else ""

    def find(self, name: str) -> FolderSkill:
        wanted = spelling(name)
        by_folder = (skill for skill in self.named.values() if spelling(skill.folder.name) == wanted)
        if skill := self.named.get(wanted) or next(by_folder, None):
            return skill
        nearest = [self.named[key].name for key in difflib.get_close_matches(wanted, self.named, n=5, cutoff=0)]
        hint = f"The nearest names are: {', '.join(nearest)}." if nearest else "There are no skills."
        raise ToolError(f"There is no skill named `{name}`. {hint}")
