"""The standard streams: the command's result on one, and everything else on the other."""

import io
import json
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from skills_di.cli import escaping
from skills_di.injection.secrets import Secrets


class Screen(Console):
    """A console that reads no markup, and leaves a pipe's lines unwrapped."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        file = open(descriptor, "w", encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
        super().__init__(file=file, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError

    def write(self, text: str) -> None:
        """Text as it comes, escaped but not wrapped."""
        self.file.write(escaping.prose(text))
        self.file.flush()

    def say(self, *parts: str | tuple[str, str], hang: int = 0) -> None:
        """One line, of text and (text, style) parts. Where a terminal wraps it, the rest is indented by `hang`."""
        pairs = ((part, "") if isinstance(part, str) else part for part in parts)
        text = Text.assemble(*((escaping.line(words), style) for words, style in pairs))
        text.rstrip()
        if self.is_terminal and text.cell_len > self.width > hang + 10:
            first, *rest = text[hang:].wrap(self, self.width - hang, overflow="fold")
            text = Text("\n" + " " * hang).join([text[:hang] + first, *rest])
        self.print(text, soft_wrap=True)

    def json(self, data: Any) -> None:
        self.write(json.dumps(data, indent=2, default=to_jsonable_python) + "\n")

    def table(self, columns: Sequence[Column], rows: Iterable[Sequence[str | tuple[str, str]]]) -> None:
        """A table on a terminal. In a pipe, tab-separated lines with no header."""
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in rows:
            cells = [(cell, "") if isinstance(cell, str) else cell for cell in row]
            if self.is_terminal:
                table.add_row(*(Text(escaping.line(escaping.shortened(text, 200)), style) for text, style in cells))
            else:
                self.write("\t".join(escaping.line(text) for text, _ in cells) + "\n")
        if table.rows:
            self.print(table)


class _Escaped(io.TextIOWrapper):
    """For what the user's code prints and logs, which may repeat a model's text."""

    def write(self, text: str) -> int:
        super().write(escaping.prose(text))
        return len(text)

    def isatty(self) -> bool:
        return False  # So that libraries send no colours, which would be shown as escapes.


class Terminal:
    """Making one reserves standard output for `out`, for the rest of the process.

    Whatever else is written there, by `print`, a C library or a child process, goes to standard error.
    """

    def __init__(self) -> None:
        _open_closed_streams()
        encoding = sys.stderr.encoding if sys.stderr else "utf-8"
        self.out = Screen(os.dup(1), encoding)
        self.err = Screen(2, encoding)
        self.can_ask = os.isatty(0) and os.isatty(2)
        self.secrets = Secrets()
        """Hidden in notes and errors."""
        os.dup2(2, 1)
        sys.stdout, sys.stderr = (
            _Escaped(io.FileIO(descriptor, "w", closefd=False), encoding, "backslashreplace", line_buffering=True)
            for descriptor in (1, 2)
        )

    def note(self, message: str, label: str = "", style: str = "yellow") -> None:
        first, *rest = self.secrets.hide(message).expandtabs(4).split("\n")
        self.err.say((f"{label}: " if label else "", f"bold {style}"), (first, "" if label else "dim"))
        for text in rest:
            self.err.say(text)

    def error(self, message: str) -> None:
        self.note(message, "error", "red")

    def forget_typing(self) -> None:
        """Drop what was typed or pasted ahead, so that it cannot answer a question that nobody has read."""
        if sys.platform != "win32":
            import termios

            termios.tcflush(0, termios.TCIFLUSH)

    def ask(self, prompt: str) -> str:
        """A line from the keyboard. Raises `EOFError` for Ctrl-D and `KeyboardInterrupt` for Ctrl-C."""
        with suppress(ImportError):
            import readline  # noqa: F401  Importing it gives `input` editing and history.
        # A running event loop has its own handler, which would leave this prompt waiting.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return input(escaping.line(prompt))
        except (EOFError, KeyboardInterrupt):
            self.err.line()
            raise
        finally:
            signal.signal(signal.SIGINT, handler)


def _open_closed_streams() -> None:
    """Some supervisors start a process without them, and the next file to be opened would take their numbers."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
