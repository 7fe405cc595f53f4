"""Reading `--set`, `--set-env` and `--set-file`. No message repeats what follows an `=`, which may be a secret."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from skills_di.cli.exits import Exit, Failure
from skills_di.cli.importing import nearest
from skills_di.cli.terminal import Terminal
from skills_di.errors import CastError
from skills_di.injection.implicit import Implicit, all_implicits
from skills_di.injection.state import Override
from skills_di.tools.hosting import Runtime


class Settings(NamedTuple):
    """The `name=...` texts of each option."""

    values: Sequence[str] | None = None
    variables: Sequence[str] | None = None
    files: Sequence[str] | None = None

    def bindings(self, runtime: Runtime, terminal: Terminal) -> tuple[Override, ...]:
        found: dict[str, Override] = {}
        for option, name, text in self._pairs():
            implicit = _implicit(name, runtime)
            if name in found:
                raise Failure(Exit.USAGE, f"`{name}` is set twice.")
            if option == "--set-env":
                text = _from_environment(name, text)
            elif option == "--set-file":
                text = _from_file(name, text)
            elif implicit.secret:
                advice = f"Prefer --set-env {name}=VARIABLE or --set-file {name}=PATH."
                terminal.note(f"`{name}` is a secret, and others can read a command line. {advice}", "warning")
            found[name] = _bind(implicit, text)
        return tuple(found.values())

    def _pairs(self) -> Iterator[tuple[str, str, str]]:
        forms = {"--set": "VALUE", "--set-env": "VARIABLE", "--set-file": "PATH"}
        for (option, form), items in zip(forms.items(), self, strict=True):
            for item in items or ():
                yield option, *split(item, option, form)


def split(item: str, option: str, form: str) -> tuple[str, str]:
    """The name, and what follows the first `=`."""
    name, equals, text = item.partition("=")
    if not (name and equals):
        raise Failure(Exit.USAGE, f"{option} takes NAME={form}.")
    return name, text


def _implicit(name: str, runtime: Runtime) -> Implicit[Any]:
    match runtime.implicits_named(name):
        case [implicit]:
            return implicit
        case []:
            names = (implicit.name for implicit in all_implicits() if not implicit.name.startswith("skills_di."))
            hint = nearest(name, names) or "The target has none."
            raise Failure(Exit.USAGE, f"there is no implicit named `{name}`. {hint}")
    raise Failure(Exit.USAGE, f"several implicits are named `{name}`, and no tool says which it uses. Rename one.")


def _from_environment(name: str, variable: str) -> str:
    if not (text := os.environ.get(variable)):
        raise Failure(
            Exit.USAGE, f"the environment variable given for `{name}` is empty or not set. Write it with no $."
        )
    return text


def _from_file(name: str, path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig").removesuffix("\n")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8")
        raise Failure(Exit.USAGE, f"the file given for `{name}` cannot be read: {reason}.") from None


def _bind(implicit: Implicit[Any], text: str) -> Override:
    """As text if the type accepts that, else as JSON."""
    try:
        return implicit.bind(text)
    except CastError as error:
        problem = error
    with suppress(json.JSONDecodeError, RecursionError):
        try:
            return implicit.bind(json.loads(text))
        except CastError as error:
            problem = error
    raise Failure(Exit.USAGE, str(problem))
