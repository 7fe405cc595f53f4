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
        entries = docstring_parser.parse("\n" + text).params
    except docstring_parser.ParseError:
        entries = []
    parameters = {
        name.strip(): " ".join(entry.description.split())
        for entry in entries
        for name in entry.arg_name.split(",")
        if entry.description
    }
    # Not the parser's description, which drops whatever follows the parameters, such as a warning.
    return Documentation(re.sub(r"\n{3,}", "\n\n", _FOR_PROGRAMMERS.sub("", text + "\n")).strip(), parameters)


_TITLE = "(?:(?:Keyword |Other )?(?:Args|Arguments|Parameters|Params)|Attributes|Returns|Yields|Raises|Examples?)"
_INDENTED = r"(?:[ \t].*\n|\n)*"
_FOR_PROGRAMMERS = re.compile(
    rf"^{_TITLE}:\n{_INDENTED}"  # Google
    rf"|^{_TITLE}\n-+\n(?:(?!.+\n-+\n).*\n)*"  # NumPy
    rf"|^[:@](?:param|arg|keyword|type|returns?|rtype|raises?)\b.*\n{_INDENTED}",  # reST
    re.MULTILINE,
)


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
