"""Checking that a value never reached the model."""

import json
import re
from collections.abc import Iterator, Mapping

from skills_di.errors import UsageError
from skills_di.messages import ModelRequest
from skills_di.testing.scripted import ScriptedModel

_CALL_ID = re.compile(r"messages\[\d+]\.(tool_call_id|tool_calls\[\d+]\.id)")


def assert_hidden(model: ScriptedModel, *values: object) -> None:
    """Check that no request that `model` got has the text of any of the values, plain or JSON-escaped.

    The search covers the system prompt, messages, tool definitions, config and output schema. It matches parts of words
    and numbers, so test with distinctive values. It leaves out call ids, where digits occur by chance.

    Raises:
        AssertionError: A value reached the model, or the model got no request.
        UsageError: There are no values, or one is empty.
    """
    texts = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
    if not texts or not all(texts):
        raise UsageError("assert_hidden needs at least one value to look for, and none may be empty.")
    if not model.requests:
        raise AssertionError("the model got no request, so nothing was checked. Run the agent first.")
    spellings = {spelling: text for text in texts for spelling in _spellings(text)}
    for number, request in enumerate(model.requests, 1):
        sent = ((place, found) for part, value in _parts(request).items() for place, found in _texts(part, value))
        for place, found in sent:
            if _CALL_ID.fullmatch(place):
                continue
            for spelling, text in spellings.items():
                if (at := found.find(spelling)) >= 0:
                    excerpt = found[max(0, at - 40) : at + len(spelling) + 40]
                    raise AssertionError(f"{text!r} reached the model in request {number}, at {place}: {excerpt!r}")


def _spellings(text: str) -> set[str]:
    """The text as it is, inside JSON, and inside JSON that is itself inside JSON."""
    found = {text}
    for _ in range(2):
        found |= {json.dumps(each, ensure_ascii=escape)[1:-1] for each in found for escape in (True, False)}
    return found


def _parts(request: ModelRequest) -> dict[str, object]:
    return {
        "system": request.system,
        "messages": request.messages,
        "tools": [vars(tool) for tool in request.tools],
        "config": request.config,
        "output_schema": request.output_schema,
    }


def _texts(place: str, value: object) -> Iterator[tuple[str, str]]:
    """Every key and leaf of a JSON value as text, with its path."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield place, str(key)
            yield from _texts(f"{place}.{key}", item)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _texts(f"{place}[{index}]", item)
    elif value is not None:
        yield place, str(value)
