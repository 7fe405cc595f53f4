"""Turning errors and logged exceptions into short messages."""

import logging
import os
import re
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer

from skills_di.cli.exits import Exit, Failure, code_of
from skills_di.cli.terminal import Terminal
from skills_di.errors import SkillsError, TemplateError, UnboundError
from skills_di.injection.implicit import all_implicits

_FRAME = re.compile(r'^  File "(.+)", line (\d+).*\n(?:    .*\n)*', re.MULTILINE)
_MISSING_VARIABLE = re.compile(r"(?P<problem>.*? there is no variable `(?P<name>[^`]+)`.*) Give it in variables=.*")
_LIBRARIES = ("<", str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


@contextmanager
def reported() -> Iterator[Terminal]:
    """The terminal for one command. Whatever the block raises becomes a message and an exit code."""
    terminal = Terminal()
    logging.lastResort = _Notes(terminal)  # Used only if the user's code sets no logging up.
    try:
        yield terminal
    except BrokenPipeError:
        # Python would try again to flush what is left, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), terminal.out.file.fileno())
        raise typer.Exit(Exit.CLOSED_PIPE) from None
    except KeyboardInterrupt:
        raise typer.Exit(Exit.INTERRUPTED) from None
    except Exception as error:
        with suppress(BrokenPipeError):
            terminal.error(explain(error))
        raise typer.Exit(code_of(error)) from None


def explain(error: BaseException) -> str:
    """What to tell the user."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if _wants_tracebacks():
        return "".join(traceback.format_exception(error)).rstrip()
    if isinstance(error, UnboundError) and (name := re.search(r"`([^`]+)`(?:, which)? is not bound", str(error))):
        problem = str(error).rpartition("\n\n")[0] or f"`{name[1]}` is not bound."
        secret = any(implicit.secret for implicit in all_implicits() if implicit.name == name[1])
        return f"{problem}\n\nGive it with {option_for(name[1], secret=secret)}."
    if isinstance(error, TemplateError) and (missing := _MISSING_VARIABLE.fullmatch(str(error))):
        return f"{missing['problem']} Give it with --var {missing['name']}=VALUE."
    return str(error) if isinstance(error, SkillsError) else summary(error)


def option_for(implicit: str, *, secret: bool) -> str:
    return f"--set-env {implicit}=VARIABLE" if secret else f"--set {implicit}=VALUE"


def summary(error: BaseException) -> str:
    """An exception's type and message, and the last line of the user's code that it passed through."""
    return _without_frames("".join(traceback.format_exception(error, chain=False)))


@contextmanager
def failing(code: Exit, what: str) -> Iterator[None]:
    """Blame the block, which runs the user's code, for any error in it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, Failure) or code_of(error) is Exit.MISSING_EXTRA:
            raise
        raise Failure(code, f"{what}: {summary(error)}") from error


def _without_frames(text: str) -> str:
    frames = list(_FRAME.finditer(text))
    if not frames:
        return text.rstrip()
    own = [frame for frame in frames if not frame[1].startswith(_LIBRARIES)]
    where = f"\n  at {own[-1][1].removeprefix(os.getcwd() + os.sep)}:{own[-1][2]}" if own else ""
    return text[frames[-1].end() :].rstrip().removeprefix("skills_di.errors.") + where


def _wants_tracebacks() -> bool:
    return os.environ.get("SKILLS_DI_TRACEBACK", "") not in ("", "0")


class _Notes(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        # From the text, because a record that could show a secret carries no exception.
        text = self.format(record)
        if _FRAME.search(text) and not _wants_tracebacks():
            text = f"{text.splitlines()[0]}: {_without_frames(text)}"
        self._terminal.note(text, "log")
