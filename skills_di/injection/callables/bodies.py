"""What a function's code tells that its signature does not."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

_LOOP_LIBRARIES = frozenset({"asyncio", "anyio", "uvloop"})


def reads(function: FunctionType | None, parameter: str) -> bool:
    """False only if it is certain that the function never looks at this parameter of its own."""
    if function is None:
        return True
    code = function.__code__
    if parameter not in code.co_varnames or parameter in code.co_cellvars or {"locals", "vars"} & set(code.co_names):
        return True
    # From Python 3.13, one instruction may name two variables.
    return any(
        parameter in (step.argval if isinstance(step.argval, tuple) else (step.argval,))
        for step in dis.get_instructions(code)
        if "LOAD_FAST" in step.opname
    )


def runs_a_loop(wrapper: Any) -> bool:
    """True for a sync function that always calls `asyncio.run` or its like, and so returns no coroutine.

    One that branches may do so only outside a loop, and hand the coroutine on inside one.
    """
    if not isinstance(wrapper, FunctionType):
        return False
    names = set(wrapper.__code__.co_names)
    runs = "run_until_complete" in names or ("run" in names and not names.isdisjoint(_LOOP_LIBRARIES))
    return runs and not any("_IF_" in step.opname for step in dis.get_instructions(wrapper))


def closed_over(function: Any) -> Iterator[Any]:
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents


def texts_in(function: FunctionType) -> set[str]:
    """The texts that its code spells or closes over. A wrapper's include the keywords that it reads or sets."""
    texts: set[str] = set()
    waiting = [function.__code__, *closed_over(function)]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            texts.add(item)
        elif isinstance(item, CodeType):
            waiting += item.co_consts
        elif isinstance(item, tuple | frozenset):
            waiting += item
    return texts
