"""`LiveSkill`: a skill whose tools come from a server, which may change them or be down."""

from collections.abc import Callable

from skills_di.tools.skillset import SkillSet


class LiveSkill(SkillSet):
    # No docstring here: it would join the system prompt.

    def _watch(self, on_change: Callable[[], None]) -> None:
        """Until its teardown, call this whenever `extra_tools` may have changed. It is asked in the task of `setup`."""
        raise NotImplementedError

    def _for_loaders(self) -> "LiveSkill":
        """What stands in for it when a loader gives it: a form whose failure costs a tenant only its own tools."""
        raise NotImplementedError


def watch(skill: SkillSet, on_change: Callable[[], None]) -> None:
    if isinstance(skill, LiveSkill):
        skill._watch(on_change)  # noqa: SLF001


def for_loaders(item: object) -> object:
    return item._for_loaders() if isinstance(item, LiveSkill) else item  # noqa: SLF001
