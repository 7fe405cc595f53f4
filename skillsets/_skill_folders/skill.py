"""The `SkillFolders` skill."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeAlias, TypeVar

from anyio import to_thread
from pydantic import Field

from skills_di import File, IgnoreDepends, SkillSet, Tool, ToolError, view_action
from skills_di.authoring import Shelf
from skills_di.errors import DeclarationError
from skillsets._latest import Latest
from skillsets._markers import hidden, is_loader
from skillsets._skill_folders.folder_skill import FolderSkill, spelling
from skillsets._skill_folders.front_matter import Unusable
from skillsets._skill_folders.library import Library
from skillsets._skill_folders.listing import Listing

T = TypeVar("T")
Folder: TypeAlias = str | os.PathLike[str] | Callable[..., Any]

_MOST_LIBRARIES = 1000
_MOST_TEXTS = 256
_MOST_LOADED_CHARS = 200_000


class SkillFolders(SkillSet):
    # No docstring here: the instructions depend on what the folders have.

    def __init__(self, folder: Folder | Sequence[Folder]) -> None:
        """Offer the Agent Skills in some folders.

        The skills' names and descriptions join the system prompt. The model reads the rest with the tools `load_skill`
        and `read_skill_file`.

        Args:
            folder: A skill's folder, or a folder that holds skills' folders. Or a loader that gives such a folder, a
                list of them or None. Or a list of folders and loaders.
        """
        given = list(folder) if isinstance(folder, list | tuple) else [folder]
        fixed = tuple(_paths([each for each in given if not is_loader(each)]))
        if folder is None:
            raise DeclarationError('SkillFolders takes a folder or a loader of one, as in SkillFolders("skills").')
        if missing := [path for path in fixed if not os.path.isdir(path)]:
            raise DeclarationError(f"{missing[0]!r} is not a folder. Give the one that holds the skills' folders.")
        self._libraries: Latest[str, Library] = Latest(_MOST_LIBRARIES)
        self._skills: Latest[tuple[str, ...], Listing] = Latest(_MOST_LIBRARIES)
        self._texts: Latest[FolderSkill, str] = Latest(_MOST_TEXTS)
        self._extras = self._tools_and_shelf(_folders_loader(given), any(map(is_loader, given)), self._read(fixed))

    def extra_tools(self) -> list[Any]:
        return self._extras

    def _tools_and_shelf(self, folders: Callable[..., Any], varies: bool, fixed: Listing) -> list[Any]:
        async def skills_in_scope(paths: Any = IgnoreDepends(folders)) -> Listing:
            skills = self._skills.find(paths)
            if skills is not None and all(library.looks_current() for library in skills.libraries):
                return skills
            return await _on_thread(self._read, paths)

        async def has_skills(skills: Listing = IgnoreDepends(skills_in_scope)) -> bool:
            return bool(skills.named)

        async def instructions(skills: Listing = IgnoreDepends(skills_in_scope)) -> list[str]:
            return [skills.text, *await self._loaded(skills, shelf.revealed())]

        # Not parallel, so that of two loads in one reply the second adds to the first.
        @view_action(parallel=False, when=has_skills if varies else True)
        def load_skill(name: Annotated[str, Field(max_length=255)], paths: Any = IgnoreDepends(folders)) -> str:
            """Get a skill's instructions, and the list of its files."""
            skill = self._read(paths).find(name)
            try:
                text = self._texts.keep(skill, skill.text())
            except Unusable as why:
                raise ToolError(f"The skill `{skill.name}` cannot be loaded: {why}.") from None
            shelf.reveal([spelling(skill.name)])
            return text

        @view_action(when=has_skills if varies else True)
        def read_skill_file(
            name: Annotated[str, Field(max_length=255)],
            path: Annotated[str, Field(max_length=1024)],
            skills: Listing = IgnoreDepends(skills_in_scope),
        ) -> str | File:
            """Read one of a skill's files.

            Args:
                name: The skill's.
                path: From the skill's folder, such as references/forms.md.
            """
            try:
                return skills.find(name).read(path)
            except Unusable as why:
                raise ToolError(f"`{path}` was not read: {why}.") from None

        shelf = Shelf("skills", instructions=instructions, preview=fixed.text)
        return [Tool.from_function(load_skill), Tool.from_function(read_skill_file), shelf]

    def _read(self, paths: tuple[str, ...]) -> Listing:
        """What the folders have now. It blocks."""
        libraries = []
        for path in paths:
            library = self._libraries.find(path)
            is_current = library is not None and library.is_current()
            libraries.append(library if library and is_current else self._libraries.keep(path, Library(path)))
        skills = self._skills.find(paths)
        return skills if skills and skills.libraries == libraries else self._skills.keep(paths, Listing(libraries))

    async def _loaded(self, skills: Listing, names: list[str]) -> list[str]:
        """The texts of the skills that were loaded last, in an order that does not change when one is loaded again."""
        texts, room = {}, _MOST_LOADED_CHARS
        for skill in (skills.named[name] for name in names if name in skills.named):
            with suppress(Unusable):  # It has broken since, which the next reading of its folder reports.
                text = self._texts.find(skill) or self._texts.keep(skill, await _on_thread(FolderSkill.text, skill))
                if (room := room - len(text)) < 0:
                    break
                texts[skill.name] = text
        return [texts[name] for name in sorted(texts)]


async def _on_thread(function: Callable[[Any], T], argument: Any) -> T:
    return await to_thread.run_sync(partial(function, argument), abandon_on_cancel=True)


def _folders_loader(given: list[Any]) -> Callable[..., Any]:
    """One loader that gives the absolute paths of all the folders, in order."""
    if not given:
        return lambda: ()
    *earlier, last = given
    fixed = () if is_loader(last) else tuple(_paths(last))
    before, own = IgnoreDepends(_folders_loader(earlier)), hidden(last if is_loader(last) else lambda: fixed)

    def skill_folders(others: Any = before, folder: Any = own) -> tuple[str, ...]:
        return (*others, *(fixed or _paths(folder)))

    return skill_folders


def _paths(given: Any) -> Iterator[str]:
    if isinstance(given, list | tuple):
        for each in given:
            yield from _paths(each)
    elif given is not None:
        path = os.fspath(given) if isinstance(given, os.PathLike) else given
        # An empty path would stand for the current directory.
        if not isinstance(path, str) or not path or "\0" in path:
            what = "an empty or invalid path" if isinstance(path, str) else f"a {type(given).__name__}"
            raise DeclarationError(f"SkillFolders was given {what}. It takes folders, and loaders of them or of None.")
        yield os.path.abspath(os.path.expanduser(path))
