"""Every public name is permanent. After adding one, run: python -m tests.test_public_api

That records additions. It cannot excuse a removal, because each release's own record is read from git.
"""

import importlib
import inspect
from pathlib import Path

import pytest

from tests.released.compatibility import breaks
from tests.released.releases import COMMITS, require

SNAPSHOT = Path(__file__).with_name("public_api.txt")
MODULES = [
    "skills_di",
    "skills_di.authoring",
    "skills_di.errors",
    "skills_di.events",
    "skills_di.messages",
    "skills_di.models",
    "skills_di.stores",
    "skills_di.prompts",
    "skills_di.manifest",
    "skills_di.testing",
    "skills_di.integrations.mcp",
    "skills_di.integrations.pydantic_ai",
    "skills_di.integrations.openai_agents",
    "skills_di.integrations.langchain",
    "skills_di.integrations.temporal",
    "skills_di.integrations.web",
    "skillsets",
]
NOT_CONSTRUCTED_BY_USERS = {"Call", "DataTables", "Manifest", "Session", "Tool", "TemporalSession"}
SPECIAL = {"__call__", "__enter__", "__aenter__", "__add__", "__getitem__", "_load_implicits"}


def parameters(function):
    """Names, kinds and plain defaults. How annotations and other defaults print depends on the Python version."""

    def plain(p):
        shown = p.default is p.empty or type(p.default) in (type(None), bool, int, float, str, tuple)
        return p.replace(annotation=p.empty, default=p.default if shown else ...)

    # A dataclass of ours may extend another library's, whose fields change with that library's version.
    foreign = [base for base in getattr(function, "__mro__", ()) if not base.__module__.startswith("skills")]
    theirs = {name for base in foreign for name in getattr(base, "__dataclass_fields__", ())}
    signature = inspect.Signature(
        [plain(p) for p in inspect.signature(function).parameters.values() if p.name not in theirs]
    )
    return str(signature).replace("Ellipsis", "...")


def describe(name, value):
    if inspect.isroutine(value):
        yield f"{'async ' if inspect.iscoroutinefunction(value) else ''}{name}{parameters(value)}"
    elif isinstance(value, type):
        yield from describe_class(name, value)
    else:
        yield name


def describe_class(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith(("skills_di", "skillsets"))]
    if not ours:
        yield name
        return
    members = {key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}
    built = {"__init__", "__new__"} & members and not getattr(cls, "_is_protocol", False)
    yield name + (parameters(cls) if built and cls.__name__ not in NOT_CONSTRUCTED_BY_USERS else "")
    if issubclass(cls, BaseException):
        yield f"{name} is a {' and a '.join(base.__name__ for base in cls.__bases__)}"
    for member in sorted(members):
        inherited = any(member in vars(base) for base in ours[1:] if base.__name__ in ("SkillSet", "Tool"))
        if (member in SPECIAL or not member.startswith("_")) and not inherited:
            value = getattr(cls, member, None)
            yield from describe(f"{name}.{member}", value if inspect.isroutine(value) else None)


def surface():
    lines = []
    for path in MODULES:
        module = importlib.import_module(path)
        for name in sorted(module.__all__):
            lines += describe(f"{path}.{name}", getattr(module, name))
    return lines


@pytest.mark.slow
def test_the_public_surface_is_the_recorded_one():
    assert surface() == SNAPSHOT.read_text().splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("version", COMMITS)
def test_every_released_name_and_signature_still_works(version):
    released = (require(version).files / "tests" / SNAPSHOT.name).read_text().splitlines()
    problems = breaks(released, surface())
    assert not problems, "\n".join([f"programs written for release {version} would break:", *problems])


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n")
