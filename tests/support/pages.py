"""Running the Python blocks of a Markdown page."""

import ast
import inspect
import re
import sys
from types import ModuleType

_BLOCK = re.compile(r"^(?:<!-- needs: (\w+) -->\n+)?```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """(what it needs or None, code) for each block. Blank lines pad the code, so tracebacks give the page's lines."""
    text = page.read_text("utf-8")
    return [(found[1], "\n" * text.count("\n", 0, found.start(2)) + found[2]) for found in _BLOCK.finditer(text)]


async def run_page(page, having=(), **names):
    """Run, in order and in one namespace, the blocks that need nothing or one of `having`. Returns how many ran."""
    module = sys.modules["manual"] = ModuleType("manual")
    vars(module).update(names)
    runnable = [code for needs, code in blocks(page) if needs is None or needs in having]
    try:
        for code in runnable:
            compiled = compile(code, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := eval(compiled, vars(module))):
                await result
    finally:
        del sys.modules["manual"]
    return len(runnable)
