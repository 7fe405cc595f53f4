"""Finding the object that `module:name` or `file.py:name` stands for."""

import difflib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from skills_di.cli.exits import Exit, Failure
from skills_di.cli.reporting import failing


def find(reference: str, fits: Callable[[Any], bool], wanted: str) -> Any:
    """The object, or what it returns if the name ends in `()`. It must pass `fits`, which `wanted` puts in words."""
    place, colon, name = reference.rpartition(":")
    if not colon or name.endswith(".py"):  # The colon of a Windows drive is not ours.
        place, name = reference, ""
    if not place:
        raise Failure(Exit.USAGE, f"`{reference}` names no module or file. Write module:name or file.py:name.")
    found: Any = _import(place)
    choices = [key for key, value in vars(found).items() if not key.startswith("_") and fits(value)]
    if not name:
        example = f"{place}:{choices[-1] if choices else 'NAME'}"
        raise Failure(Exit.USAGE, f"say which object in {place} to use, as in {example}.")
    with failing(Exit.TARGET, f"cannot load {reference}"):
        for part in name.removesuffix("()").split("."):
            if not hasattr(found, part):
                raise Failure(Exit.TARGET, f"{place} has no `{name}`. {nearest(name, choices)}".rstrip())
            found = getattr(found, part)
        found = found() if name.endswith("()") else found
    if not fits(found):
        advice = f" To use what it returns, write '{reference}()'." if callable(found) else ""
        raise Failure(Exit.TARGET, f"{reference} is of type {type(found).__name__}, and not {wanted}.{advice}")
    return found


def nearest(name: str, names: Iterable[str]) -> str:
    closest = difflib.get_close_matches(name, sorted(set(names)), n=5, cutoff=0)
    return f"The nearest names are: {', '.join(closest)}." if closest else ""


def _import(place: str) -> ModuleType:
    _search_first(os.getcwd())
    with failing(Exit.TARGET, f"cannot import {place}"):
        if place.endswith(".py") or "/" in place or os.sep in place:
            return _import_file(place)
        return importlib.import_module(place)


def _import_file(place: str) -> ModuleType:
    """Under the name that its neighbours would import it by, so that they share its implicits."""
    path = Path(place).resolve()
    if not (path.is_file() and path.suffix == ".py"):
        raise Failure(Exit.TARGET, f"there is no Python file {place}.")
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    _search_first(str(root))
    name = ".".join(parts)
    if root != path.parent:
        return importlib.import_module(name)
    while (module := sys.modules.get(name)) is not None:
        if Path(getattr(module, "__file__", None) or "").resolve() == path:
            return module
        name += "_"  # Its name is taken, as that of a file called `types.py` would be.
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_first(folder: str) -> None:
    if folder not in sys.path:
        sys.path.insert(0, folder)
