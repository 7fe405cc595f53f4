"""`Manifest`: reading, writing and comparing one."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from skills_di.data_files import FilePath, read_json
from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.callables.hints import function_behind
from skills_di.json_values import spelling
from skills_di.manifest.schema_changes import breaks
from skills_di.tools.schemas.canonical import canonical, digest
from skills_di.tools.schemas.typed import describe_problems
from skills_di.tools.tool import Tool, blueprint_of
from skills_di.tools.toolbox import Toolbox

_FORMAT = 1
_Severity = Literal["unsafe", "breaking", "compatible"]
_SEVERITIES = ("unsafe", "breaking", "compatible")
_APPROVALS = ("never", "sometimes", "always")


@dataclass(frozen=True, slots=True)
class Change:
    """One difference in one tool. `str(change)` is a line for a person; it holds names as their authors wrote them."""

    tool: str
    severity: _Severity
    """`unsafe`: a model may do more than it could. `breaking`: an old call may fail or mean something else."""
    message: str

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
    approval: Literal["never", "sometimes", "always"]
    source: str | None
    """A hash of the code or the snippets, for those kinds of tool."""


@dataclass(frozen=True)
class Manifest:
    """Each tool's entry, by name. The same tools give the same bytes, in any order, process or version of Python."""

    _entries: Mapping[str, _Entry]

    @classmethod
    def of(cls, toolbox: Toolbox) -> "Manifest":
        """The tools that a toolbox, such as `agent.toolbox`, offers now. No tool or loader runs."""
        if not isinstance(toolbox, Toolbox):
            raise UsageError(f"a manifest is of a Toolbox, such as agent.toolbox, not a {type(toolbox).__name__}.")
        return cls({name: _entry(tool) for name, tool in sorted(toolbox.tools.items())})

    @classmethod
    def read(cls, path: FilePath) -> "Manifest":
        """Raises `DeclarationError` if the file is missing, damaged, or in a later format."""
        data = read_json(path)
        if not (isinstance(data, dict) and type(data.get("format")) is int):
            raise DeclarationError(f"{path} is not a manifest: it has no `format` number.")
        if data["format"] != _FORMAT:
            raise DeclarationError(f"{path} is in format {data['format']}, not {_FORMAT}. Upgrade skills-di.")
        try:
            return cls(TypeAdapter(dict[str, _Entry]).validate_json(json.dumps(data.get("tools")), strict=True))
        except ValidationError as error:
            problem = describe_problems(error)[0]
            raise DeclarationError(f"{path} is damaged. In `tools`, {problem}. Restore it or write it anew.") from None

    def to_json(self) -> str:
        """The text of the file."""
        tools = {name: asdict(entry) for name, entry in self._entries.items()}
        return json.dumps({"format": _FORMAT, "tools": tools}, indent=2, sort_keys=True) + "\n"

    def write(self, path: FilePath) -> None:
        """Replace the file whole, or raise `UsageError` and leave it as it was."""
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
        """What changed from this manifest to a newer one: unsafe changes first, then breaking, then compatible."""
        before, after = self._entries, new._entries  # noqa: SLF001
        changes = [
            Change(name, severity, message)
            for name in sorted({*before, *after})
            for severity, message in _changes(before.get(name), after.get(name))
        ]
        return sorted(changes, key=lambda change: _SEVERITIES.index(change.severity))


def _entry(tool: Tool) -> _Entry:
    blueprint = blueprint_of(tool)
    visible = {*blueprint.keywords, *blueprint.fillable}
    approval = blueprint.options.approval
    return _Entry(
        version=tool.version,
        description=tool.description,
        parameters=canonical(tool.parameters),
        visible=tuple(sorted(visible)),
        hidden=tuple(sorted(_hidden(tool, visible))),
        writes=tool.writes,
        approval="sometimes" if callable(approval) else "always" if approval else "never",
        source=digest(blueprint.source) if blueprint.source else None,
    )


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
        found = [*_exposure(old, new), *_permissions(old, new), *_definition(old, new)]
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


def _permissions(old: _Entry, new: _Entry) -> Iterator[tuple[_Severity, str]]:
    if new.writes and not old.writes:
        yield "unsafe", "it only read, and may now write"
    elif old.writes and not new.writes:
        yield "compatible", "it now only reads, so it is offered in read-only mode"
    if old.approval != new.approval:
        weaker = _APPROVALS.index(new.approval) < _APPROVALS.index(old.approval)
        yield "unsafe" if weaker else "breaking", f"it {old.approval} needed approval, and now {new.approval} does"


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
