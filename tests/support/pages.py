"""Running the Python blocks of a reference page, and comparing what each prints with what the page shows."""

import ast
import inspect
import io
import re
import subprocess
import sys
from contextlib import redirect_stdout
from types import ModuleType
from typing import NamedTuple

_BLOCK = re.compile(
    r"^(?:<!-- needs: (?P<needs>\w+) -->\n+)?```python\n(?P<code>.*?)^```$"
    r'(?:\n+```text title="Output"\n(?P<shown>.*?)^```$)?',
    re.MULTILINE | re.DOTALL,
)

_MAIN = 'if __name__ == "__main__":'


class Block(NamedTuple):
    needs: str | None
    code: str
    """Blank lines pad it, so that tracebacks give the page's lines."""
    shown: str


def blocks(page):
    text = page.read_text("utf-8")
    return [
        Block(found["needs"], "\n" * text.count("\n", 0, found.start("code")) + found["code"], found["shown"] or "")
        for found in _BLOCK.finditer(text)
    ]


def assert_shown(printed, shown, where):
    """The page shows what was printed. `...` stands for any text within a line or, on a line of its own, any lines."""
    pattern = "".join(
        r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.rstrip().split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
    assert re.fullmatch(pattern, lines), f"{where} printed:\n{lines}\nbut the page shows:\n{shown}"


async def run_page(page, having=(), **names):
    """Run, in order and in one namespace, the blocks that need nothing or one of `having`. Returns how many ran."""
    module = sys.modules["manual"] = ModuleType("manual")
    vars(module).update(names)
    runnable = [block for block in blocks(page) if block.needs is None or block.needs in having]
    try:
        for block in runnable:
            printed = _run_program(block.code) if _MAIN in block.code else await _run_in(module, block.code, page)
            line = len(block.code) - len(block.code.lstrip("\n"))
            assert_shown(printed, block.shown, f"the block at {page.name}:{line}")
    finally:
        del sys.modules["manual"]
    return len(runnable)


async def _run_in(module, code, page):
    compiled = compile(code, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    with redirect_stdout(io.StringIO()) as printed:
        if inspect.iscoroutine(result := eval(compiled, vars(module))):
            await result
    return printed.getvalue()


def _run_program(code):
    """A whole program runs as pasted: in a process of its own."""
    return subprocess.check_output([sys.executable, "-c", code], encoding="utf-8")
