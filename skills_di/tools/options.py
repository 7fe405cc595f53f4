"""How a tool runs, as its author declared it."""

import enum
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import name_of
from skills_di.injection.plans.injector import Injector
from skills_di.limits import require_positive
from skills_di.plain_arguments import require_values
from skills_di.tools.conditions import Condition

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
Approval = bool | Callable[..., Any]
When = bool | Callable[..., Any]


class Access(enum.Enum):
    VIEW = enum.auto()
    WRITE = enum.auto()
    UNDECLARED = enum.auto()
    """Runs alongside other calls, and counts as a write everywhere else."""
    DELEGATE = enum.auto()
    """As UNDECLARED, but it only calls other tools. They obey read-only mode themselves, so it is offered there."""


class OptionKeywords(TypedDict, total=False):
    """The options as keyword arguments."""

    name: str
    description: str
    timeout: float | None
    approval: Approval
    review: Approval
    parallel: bool
    idempotent: bool
    when: When


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    access: Access = Access.UNDECLARED
    name: str | None = None
    description: str | None = None
    timeout: float | None = None
    approval: Approval = False
    parallel: bool | None = None
    idempotent: bool = False
    when: When = True
    review: Approval = False
    resumes: bool = False
    """It calls an agent whose progress is stored, so that running it again goes on from there."""
    hands_off: bool = False

    def __post_init__(self) -> None:
        require_values(name=self.name, description=self.description, parallel=self.parallel, idempotent=self.idempotent)
        if self.timeout is not None:
            require_positive("timeout", self.timeout, whole=False)
        for name, given in (("approval", self.approval), ("review", self.review)):
            if not (isinstance(given, bool) or callable(given)):
                require_values(functions_are_values=True, **{name: given})
                raise DeclarationError(f"`{name}` is True, False or a function of the tool's arguments.")
        _ = self.condition

    @cached_property
    def exclusive(self) -> bool:
        """True if it waits for the calls before it in a reply, and holds those after it."""
        return self.access is Access.WRITE if self.parallel is None else not self.parallel

    @property
    def repeatable(self) -> bool:
        """True if it may run again when the outcome of a run is not known."""
        return self.access is Access.VIEW or self.idempotent or self.resumes or self.hands_off

    @cached_property
    def condition(self) -> Condition | None:
        return None if self.when is True else Condition(self.when)

    @cached_property
    def predicates(self) -> dict[str, Injector]:
        """`approval` and `review`, as far as they are functions."""
        return {
            name: Injector(given, subject=f"the {name} predicate `{name_of(given)}`", all_hidden=True)
            for name, given in (("approval", self.approval), ("review", self.review))
            if not isinstance(given, bool)
        }


def legal_name(name: str) -> str:
    if not (isinstance(name, str) and LEGAL_NAME.fullmatch(name)):
        require_values(name=name)
        raise DeclarationError(
            f"{name!r} cannot be a tool's name, which is 1 to 64 of A-Z, a-z, 0-9, _ and -. Give it another with name=."
        )
    return name


def wire_name(name: str) -> str:
    """A legal name as it is. Any other gets a suffix from its hash, so `a.b` and `a_b` stay apart in any toolbox."""
    if LEGAL_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:57]}_{digest[:6]}"
