"""What a program written for one public surface would find broken in another. A surface is lines of public_api.txt."""

import ast
import builtins
import re
from dataclasses import dataclass, field
from inspect import Parameter

_NAME = re.compile(r"(async )?([\w.]+)(\(.*\))?")
_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_STARS = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
_NOT_RECORDED = "..."


@dataclass
class Entry:
    is_async: bool
    parameters: list[Parameter] | None
    """Each default is source text, so that 1, 1.0 and True differ."""
    bases: list[str] = field(default_factory=list)


def breaks(old_lines, new_lines):
    """One sentence for each removal or incompatible change. Additions that no old program can notice give none."""
    old, new = _read(old_lines), _read(new_lines)
    return [f"{name}: {problem}" for name in old for problem in _name_breaks(name, old, new)]


def _name_breaks(name, old, new):
    if name not in new:
        yield "was removed"
        return
    before, after = old[name], new[name]
    for base in sorted(_ancestors(before.bases, old) - _ancestors(after.bases, new)):
        yield f"is no longer a {base}"
    if before.is_async != after.is_async:
        yield "is now async" if after.is_async else "is no longer async"

    if after.parameters is None:
        if before.parameters is not None:
            yield "no longer has a signature"
    elif before.parameters is not None:
        yield from _signature_breaks(before.parameters, after.parameters)
    elif name.rpartition(".")[0] in old:
        yield "was an attribute, and is now a method"
    else:
        # A class with no constructor of its own took a message if it is an exception, and otherwise nothing.
        inherited = _parameters("(message, /)" if before.bases else "()")
        yield from _signature_breaks(inherited, after.parameters)


def _signature_breaks(old, new):
    successors = {before.name: _successor(before, old, new) for before in old}
    for before in old:
        if (after := successors[before.name]) is None:
            yield f"`{_STARS.get(before.kind, '')}{before.name}` was removed or renamed"
        elif before.kind not in _STARS:
            yield from _passing_breaks(before, after, old, new)
            yield from _default_breaks(before, after)
    for added in new:
        if added in successors.values() or added.kind in _STARS:
            continue
        if added.default is Parameter.empty:
            yield f"`{added.name}` is new and required"
        elif added.kind in _BY_POSITION and (rest := _of_kind(Parameter.VAR_POSITIONAL, old)):
            yield f"`{added.name}` takes an argument that went to `*{rest.name}`"


def _successor(before, old, new):
    """The new parameter that gets the old one's argument. Names count only where a caller can write them."""
    if before.kind in _STARS:
        return _of_kind(before.kind, new)
    named = next((after for after in new if after.name == before.name and after.kind not in _STARS), None)
    if named is None and before.kind is Parameter.POSITIONAL_ONLY:
        positional = [after for after in new if after.kind in _BY_POSITION]
        return dict(enumerate(positional)).get(old.index(before))
    return named


def _passing_breaks(before, after, old, new):
    keywords = _of_kind(Parameter.VAR_KEYWORD, old)
    if after.kind not in (before.kind, Parameter.POSITIONAL_OR_KEYWORD):
        yield f"`{before.name}` is now {after.kind.description}"
    elif before.kind in _BY_POSITION and old.index(before) != new.index(after):
        yield f"`{before.name}` moved from position {old.index(before)} to {new.index(after)}"
    elif before.kind is Parameter.POSITIONAL_ONLY and after.kind is not before.kind and keywords:
        yield f"`{after.name}` takes a keyword that went to `**{keywords.name}`"


def _default_breaks(before, after):
    if before.default is Parameter.empty:
        return
    if after.default is Parameter.empty:
        yield f"`{before.name}` is now required"
    elif before.default not in (_NOT_RECORDED, after.default):
        yield f"the default of `{before.name}` changed from {before.default} to {after.default}"


def _of_kind(kind, parameters):
    return next((parameter for parameter in parameters if parameter.kind is kind), None)


def _ancestors(bases, surface):
    """The bases and all of theirs, so that a class may be put between an exception and its base."""
    found = set(bases)
    for base in bases:
        if builtin := getattr(builtins, base, None):
            found.update(cls.__name__ for cls in builtin.__mro__ if cls not in (BaseException, object))
        for name, entry in surface.items():
            if name.endswith(f".{base}") and base not in entry.bases:
                found |= _ancestors(entry.bases, surface)
    return found


def _read(lines):
    surface = {}
    for line in lines:
        if named := _NAME.fullmatch(line):
            is_async, name, signature = named.groups()
            surface[name] = Entry(bool(is_async), _parameters(signature) if signature else None)
        else:
            name, bases = line.split(" is a ")
            surface[name].bases = bases.split(" and a ")
    return surface


def _parameters(signature):
    [definition] = ast.parse(f"def function{signature}: ...").body
    listed = definition.args
    positional = [(name, Parameter.POSITIONAL_ONLY) for name in listed.posonlyargs]
    positional += [(name, Parameter.POSITIONAL_OR_KEYWORD) for name in listed.args]
    defaults = [None] * (len(positional) - len(listed.defaults)) + listed.defaults
    found = [(name, kind, default) for (name, kind), default in zip(positional, defaults, strict=True)]
    found.append((listed.vararg, Parameter.VAR_POSITIONAL, None))
    for name, default in zip(listed.kwonlyargs, listed.kw_defaults, strict=True):
        found.append((name, Parameter.KEYWORD_ONLY, default))
    found.append((listed.kwarg, Parameter.VAR_KEYWORD, None))
    return [
        Parameter(name.arg, kind, default=ast.unparse(default) if default else Parameter.empty)
        for name, kind, default in found
        if name
    ]
