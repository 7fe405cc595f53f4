"""Parting a SKILL.md into its fields and its body, as people really write it."""

import re
import textwrap

from skillsets._extras import needs_extra

with needs_extra("SkillFolders", "skill-folders"):
    import yaml

_LONGEST = 20_000
"""Of front matter, in characters. Reading YAML is slow."""
_OPENING = re.compile(r"(?:\s|\ufeff|<!--(?:(?!-->).)*+-->)*+-{3,}[^\S\n]*(?:yaml)?\n", re.DOTALL)
_CLOSING = re.compile(r"^(?:-{3,}|\.{3})[^\S\n]*$", re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[^\S\n]*[:\uff1a](.*(?:\n(?![\w-]+[^\S\n]*[:\uff1a]|#).*)*)", re.MULTILINE)
_BLOCK_SIGN = re.compile(r"[|>][+\d-]*(?=\s|$)")
_QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019")


class Unusable(Exception):
    """Says why a skill, or one of its files, cannot be used."""


def split(text: str) -> tuple[dict[str, str], str]:
    """The fields whose values are text, by lower-case name, and the body."""
    if (opening := _OPENING.match(text)) is None:
        return {}, text.strip()
    if (closing := _CLOSING.search(text, opening.end())) is None:
        raise Unusable("its front matter does not end. Put a line of --- after it")
    if closing.start() - opening.end() > _LONGEST:
        raise Unusable(f"its front matter is longer than {_LONGEST:,} characters")
    matter = textwrap.dedent(text[opening.end() : closing.start()])
    by_line = {name.lower(): _without_syntax(name, value.strip()) for name, value in _FIELD.findall(matter)}
    try:
        # Nodes are not values: nothing is built, no alias is expanded, and `no` and `1.10` stay text.
        root = yaml.compose(matter, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        if not by_line.get("description"):
            raise Unusable("its front matter is not YAML, and has no description") from None
        root = None  # Most often for a colon in a value that has no quotes.
    return by_line | _fields_of(root, matter), text[closing.end() :].strip()


def _fields_of(root: yaml.Node | None, matter: str) -> dict[str, str]:
    fields = {}
    for name, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if isinstance(name, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode):
            # To YAML, the end of "Post in #sales" is a comment.
            is_cut = (
                name.value.lower() == "description"
                and value.style is None
                and re.match(r" #\w", matter[value.end_mark.index :])
            )
            if not is_cut:
                fields[name.value.lower()] = value.value
    return fields


def _without_syntax(name: str, value: str) -> str:
    if name.lower() != "description":
        value = re.split(r"\s#", value)[0].rstrip()
    if sign := _BLOCK_SIGN.match(value):
        return value[sign.end() :].strip()
    return value[1:-1] if value[:1] + value[-1:] in _QUOTES else value
