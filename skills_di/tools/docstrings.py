"""Reading a tool's description, and its parameters', from a Google, NumPy or reST docstring."""

import inspect
import re
from collections.abc import Collection
from typing import NamedTuple


class Documentation(NamedTuple):
    description: str
    parameters: dict[str, str]


def read_docstring(docstring: str | None, hidden: Collection[str] = ()) -> Documentation:
    text = inspect.cleandoc(docstring or "")
    if hidden:
        text = _without_entries(text, hidden)
    if "\n" not in text:
        return Documentation(text, {})
    import docstring_parser

    # The parser would take a first line of "Args:" for the summary, and lose the indentation under it.
    if re.match(r"(Args|Arguments|Parameters):\n(?! )", text):
        text = text.replace("\n", "\n    ")
    try:
        parsed = docstring_parser.parse("\n" + text)
    except docstring_parser.ParseError:
        return Documentation(text, {})
    gap = "\n\n" if parsed.blank_after_short_description else "\n"
    description = gap.join(filter(None, (parsed.short_description, parsed.long_description)))
    parameters = {
        name.strip(): " ".join(entry.description.split())
        for entry in parsed.params
        for name in entry.arg_name.split(",")
        if entry.description
    }
    return Documentation(_EMPTY_SECTION.sub("", description).strip(), parameters)


_EMPTY_SECTION = re.compile(r"^(Args|Arguments|Parameters):?(\n-+)?\s*\Z", re.MULTILINE)


def _without_entries(text: str, hidden: Collection[str]) -> str:
    """Cut hidden parameters' entries before parsing, so that none survives in a docstring that parses badly."""
    name = f"(?:{'|'.join(map(re.escape, hidden))})"
    entry = re.compile(rf"\s*(?:[:@]\w+ (?:[^:]* )?{name}\s*:|(?:[-*] )?`*{name}`*\s*(?:\(.*\)\s*)?(?::|--? |$))")
    kept: list[str] = []
    cutting_below: int | None = None
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if cutting_below is not None and (indent > cutting_below or not line.strip()):
            kept += [] if line.strip() else [line]
        elif entry.match(line):
            cutting_below = indent
        else:
            cutting_below = None
            kept.append(line)
    return "\n".join(kept).strip()
