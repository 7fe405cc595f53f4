"""`lock` and `diff`: keeping a manifest, and comparing the tools with it."""

import json
from dataclasses import asdict
from pathlib import Path

from rich.table import Column

from skills_di.cli.exits import Exit, Failure
from skills_di.cli.targets import Target
from skills_di.cli.terminal import Screen
from skills_di.errors import DeclarationError
from skills_di.manifest import Change, Manifest

_STYLES = {"unsafe": "bold red", "breaking": "yellow", "compatible": "green"}


def lock(target: Target, path: Path, *, set_up: bool) -> None:
    """A file that is not a manifest is never replaced."""
    old = _read(path, " It was left as it is: move it, or choose another --file.") if path.exists() else None
    current = _current(target, set_up)
    current.write(path)
    _show(old.compare(current) if old else [], target.terminal.out)
    count = len(json.loads(current.to_json())["tools"])
    target.terminal.note(f"Locked {count} tool{'' if count == 1 else 's'} in {path}.")
    for loader in target.view.catalog.loaders:
        target.terminal.note(f"The tools that `{loader.name}` gives depend on the scope, and are not in it.")


def diff(target: Target, path: Path, *, set_up: bool, strict: bool, as_json: bool) -> None:
    if not path.exists():
        raise Failure(Exit.USAGE, f"there is no manifest at {path}. `skills-di lock` writes one.")
    changes = _read(path).compare(_current(target, set_up))
    if as_json:
        target.terminal.out.json([asdict(change) for change in changes])
    elif changes:
        _show(changes, target.terminal.out)
    else:
        target.terminal.note(f"The tools match {path}.")
    if any(strict or change.severity != "compatible" for change in changes):
        raise Failure(Exit.BREAKING, f"the tools no longer match {path}. If that is meant, run `skills-di lock`.")


def _current(target: Target, set_up: bool) -> Manifest:
    with target.listing(set_up=set_up):
        return Manifest.of(target.toolbox)


def _read(path: Path, advice: str = "") -> Manifest:
    try:
        return Manifest.read(path)
    except DeclarationError as error:
        raise Failure(Exit.USAGE, f"{error}{advice}") from None


def _show(changes: list[Change], screen: Screen) -> None:
    columns = [
        Column("change", no_wrap=True),
        Column("tool", style="cyan", overflow="fold"),
        Column("how", overflow="fold"),
    ]
    screen.table(columns, ([(c.severity, _STYLES[c.severity]), c.tool, c.message] for c in changes))
