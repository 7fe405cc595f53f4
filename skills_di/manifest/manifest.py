"""`Manifest`: reading, writing and comparing one."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from skills_di.data_files import FilePath, read_json
from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables.hints import function_behind
from skills_di.json_values import spelling
from skills_di.manifest.schema_changes import breaks
from skills_di.tools.schemas.canonical import canonical, digest
from skills_di.tools.schemas.typed import describe_problems
from skills_di.tools.tool import Tool, blueprint_of
from skills_di.tools.toolbox import Toolbox, view_of

T = TypeVar("T")
_FORMAT = 1
_Severity = Literal["unsafe", "breaking", "compatible"]
_SEVERITIES = ("unsafe", "breaking", "compatible")
_Frequency = Literal["never", "sometimes", "always"]
_FREQUENCIES = ("never", "sometimes", "always")


@dataclass(frozen=True, slots=True)
class Change:
    """One difference in one tool. `str(change)` is a line for a person, with names as their authors wrote them."""

    tool: str
    """The tool's name. For a difference in the toolbox's own arguments, it is `require=` or `skills=`."""
    severity: _Severity
    """How much the change matters.

    `unsafe` means that a model may do more than before. `breaking` means that an old call may fail or mean something
    else. Any other change is `compatible`.
    """
    message: str
    """What changed."""

    def __str__(self) -> str:
        return f"{self.tool}: {self.message}"


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, kw_only=True)
class _Entry:
    """What a manifest records of one tool."""

    version: str
    description: str
    parameters: dict[str, Any]
    visible: tuple[str, ...]
    """The parameters that the model may set, by their names in the code."""
    hidden: tuple[str, ...]
    writes: bool
    approval: _Frequency
    source: str | None
    """A hash of the code or the snippets, for those kinds of tool."""
    when: str | bool = True
    """The name of its condition, or False for `when=False`. True is not written."""
    review: _Frequency = "never"
    """`never` is not written."""


@dataclass(frozen=True, kw_only=True)
class _Arguments:
    """What a manifest records of the toolbox itself. An empty one is not written."""

    require: tuple[str, ...] = ()
    skill_loaders: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    """A record of a toolbox's tools. Make one with `of` or `read`.

    The same tools give the same bytes, in any order, process or version of Python. A manifest names hidden parameters,
    so do not show one to a model.
    """

    _entries: Mapping[str, _Entry]
    _arguments: _Arguments = _Arguments()

    @classmethod
    def of(cls, toolbox: Toolbox) -> "Manifest":
        """Record the declared tools of a toolbox, such as `agent.toolbox`, whatever their `when`.

        No tool or loader runs. If a skill adds tools in its `setup`, open the toolbox first.
        """
        if not isinstance(toolbox, Toolbox):
            raise UsageError(f"a manifest is of a Toolbox, such as agent.toolbox, not a {type(toolbox).__name__}.")
        catalog = view_of(toolbox).catalog
        arguments = _Arguments(
            require=tuple(sorted({implicit.name for implicit in catalog.runtime.required})),
            skill_loaders=tuple(sorted(loader.name for loader in catalog.loaders)),
        )
        return cls({name: _entry(tool) for name, tool in sorted(toolbox.tools.items())}, arguments)

    @classmethod
    def read(cls, path: FilePath) -> "Manifest":
        """Read a manifest from a file.

        Raises:
            DeclarationError: The file is missing, damaged, or in a later format.
        """
        data = read_json(path)
        if not (isinstance(data, dict) and type(data.get("format")) is int):
            raise DeclarationError(f"{path} is not a manifest: it has no `format` number.")
        if data["format"] != _FORMAT:
            raise DeclarationError(f"{path} is in format {data['format']}, not {_FORMAT}. Upgrade skills-di.")
        entries = _validated(dict[str, _Entry], data.get("tools"), f"{path} is damaged. In `tools`,")
        return cls(entries, _validated(_Arguments, data, f"{path} is damaged. At its top level,"))

    def to_json(self) -> str:
        """Return the JSON text that `write` saves."""
        tools = {name: asdict(entry) for name, entry in self._entries.items()}
        for entry in tools.values():
            if entry["when"] is True:
                del entry["when"]
            if entry["review"] == "never":
                del entry["review"]
        arguments = {key: names for key, names in asdict(self._arguments).items() if names}
        return json.dumps({"format": _FORMAT, "tools": tools, **arguments}, indent=2, sort_keys=True) + "\n"

    def write(self, path: FilePath) -> None:
        """Save the manifest, replacing the file atomically.

        Raises:
            UsageError: The file cannot be written. It is left as it was.
        """
        target = Path(path).resolve()
        draft = target.parent / f".{target.name}.{os.urandom(4).hex()}"
        try:
            try:
                draft.write_bytes(self.to_json().encode())
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(f"{path} cannot be written: {error.strerror}.") from error

    def compare(self, new: "Manifest") -> list[Change]:
        """List the changes from this manifest to a newer one: unsafe first, then breaking, then compatible."""
        before, after = self._entries, new._entries  # noqa: SLF001
        changes = [
            Change(name, severity, message)
            for name in sorted({*before, *after})
            for severity, message in _changes(before.get(name), after.get(name))
        ]
        changes += _argument_changes(self._arguments, new._arguments)  # noqa: SLF001
        return sorted(changes, key=lambda change: _SEVERITIES.index(change.severity))


def _validated(kind: type[T], data: Any, where: str) -> T:
    try:
        return TypeAdapter(kind).validate_json(json.dumps(data), strict=True)
    except ValidationError as error:
        raise DeclarationError(f"{where} {describe_problems(error)[0]}. Restore it or write it anew.") from None


def _entry(tool: Tool) -> _Entry:
    blueprint = blueprint_of(tool)
    visible = {*blueprint.keywords, *blueprint.fillable}
    condition = blueprint.options.condition
    return _Entry(
        version=tool.version,
        description=tool.description,
        parameters=canonical(tool.parameters),
        visible=tuple(sorted(visible)),
        hidden=tuple(sorted(_hidden(tool, visible))),
        writes=tool.writes,
        approval=_frequency(blueprint.options.approval),
        review=_frequency(blueprint.options.review),
        source=digest(blueprint.source) if blueprint.source else None,
        when=True if condition is None else False if blueprint.options.when is False else condition.name,
    )


def _frequency(option: object) -> _Frequency:
    return "sometimes" if callable(option) else "always" if option else "never"


def _hidden(tool: Tool, visible: set[str]) -> set[str]:
    blueprint = blueprint_of(tool)
    if blueprint.injector is None:
        return set()
    parameters = blueprint.injector.signature.parameters
    hidden = {parameter.name for parameter in parameters if not parameter.visible}
    if not blueprint.takes_dict and (function := function_behind(blueprint.injector.function)):
        # What a `partial` has bound is in the function's own parameters, but not in the signature.
        code = function.__code__
        hidden |= set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - visible - {"self", "cls"}
    return hidden


def _changes(old: _Entry | None, new: _Entry | None) -> Iterator[tuple[_Severity, str]]:
    if new is None:
        yield "breaking", "was removed"
    elif old is None:
        yield "compatible", f"was added, and {'may write' if new.writes else 'only reads'}"
    elif spelling(asdict(old)) != spelling(asdict(new)):
        found = [*_exposure(old, new), *_condition(old.when, new.when), *_permissions(old, new), *_definition(old, new)]
        yield from found or [("compatible", "its version or the names in its code changed")]


def _exposure(old: _Entry, new: _Entry) -> Iterator[tuple[_Severity, str]]:
    shown = [name for name in new.visible if name not in old.visible]
    strangers = ", ".join(f"`{name}`" for name in shown if name not in old.hidden)
    for name in old.hidden:
        if name in shown:
            yield "unsafe", f"`{name}` was hidden, and the model can now see and set it"
        elif name not in new.hidden and strangers:
            yield "unsafe", f"hidden `{name}` is gone, and may have become the visible {strangers}"
        elif name not in new.hidden:
            yield "compatible", f"hidden `{name}` was removed"
    yield from (("compatible", f"hidden `{name}` was added") for name in new.hidden if name not in old.hidden)


def _condition(old: str | bool, new: str | bool) -> Iterator[tuple[_Severity, str]]:
    """Names cannot show that one condition is narrower than another, so a different one may let more scopes in."""
    if old != new:
        is_narrower = old is True or new is False
        yield "breaking" if is_narrower else "unsafe", f"it was offered {_to_whom(old)}, and now {_to_whom(new)}"


def _to_whom(when: str | bool) -> str:
    return f"only when `{when}`" if isinstance(when, str) else "to every scope" if when else "to no scope"


def _argument_changes(old: _Arguments, new: _Arguments) -> Iterator[Change]:
    for name in _lacking(old.require, new.require):
        yield Change("require=", "unsafe", f"`{name}` was required, and tools may now run without it")
    for name in _lacking(new.require, old.require):
        yield Change("require=", "breaking", f"`{name}` is now required")
    for name in _lacking(old.skill_loaders, new.skill_loaders):
        yield Change("skills=", "breaking", f"the loader `{name}` was removed, with the tools that it gave")
    for name in _lacking(new.skill_loaders, old.skill_loaders):
        yield Change("skills=", "compatible", f"the loader `{name}` was added, and its tools are not compared")


def _lacking(names: tuple[str, ...], others: tuple[str, ...]) -> Iterator[str]:
    """Those that the others lack. Two loaders may have one name."""
    return (Counter(names) - Counter(others)).elements()


def _permissions(old: _Entry, new: _Entry) -> Iterator[tuple[_Severity, str]]:
    if new.writes and not old.writes:
        yield "unsafe", "it only read, and may now write"
    elif old.writes and not new.writes:
        yield "compatible", "it now only reads, so it is offered in read-only mode"
    for need, before, after in (("approval", old.approval, new.approval), ("review", old.review, new.review)):
        if before != after:
            weaker = _FREQUENCIES.index(after) < _FREQUENCIES.index(before)
            yield "unsafe" if weaker else "breaking", f"it {before} needed {need}, and now {after} does"


def _definition(old: _Entry, new: _Entry) -> Iterator[tuple[_Severity, str]]:
    if reasons := breaks(old.parameters, new.parameters):
        yield from (("breaking", reason) for reason in reasons)
    elif spelling(old.parameters) != spelling(new.parameters):
        added = ", ".join(f"`{name}`" for name in new.visible if name not in old.visible)
        yield "compatible", f"it also takes {added}" if added else "its parameters changed, and old calls still fit"
    if old.description != new.description:
        yield "compatible", "its description changed"
    if old.source != new.source:
        yield "compatible", "its source changed"
