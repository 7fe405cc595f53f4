"""Policies, and what they answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from skills_di.errors import DeclarationError, ToolError
from skills_di.injection.callables.signatures import EMPTY, name_of
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.plans.uses import Use
from skills_di.plain_arguments import require_values


@dataclass(frozen=True, slots=True)
class Decision:
    """A policy's or an approver's verdict on one call. Either may also return True to allow, or False to deny."""

    verdict: Literal["allow", "deny", "ask", "review"]
    """What happens to the call. The class methods of the same names explain each value."""
    reason: str = ""
    """The explanation, for the model, the approver or the reviewers."""

    @classmethod
    def allow(cls) -> "Decision":
        """Let the call go on. A tool's own `approval=` still applies."""
        return cls("allow")

    @classmethod
    def deny(cls, reason: str = "") -> "Decision":
        """Refuse the call. The model reads the reason."""
        require_values(reason=reason)
        return cls("deny", reason)

    @classmethod
    def ask(cls, reason: str = "") -> "Decision":
        """Require approval. The approver reads the reason."""
        require_values(reason=reason)
        return cls("ask", reason)

    @classmethod
    def review(cls, reason: str = "") -> "Decision":
        """Send the call to the agent's reviewers, who read the reason. With no reviewers, the call is refused."""
        require_values(reason=reason)
        return cls("review", reason)


def read_decision(answer: object) -> Decision:
    """Anything but a clear verdict is an error, so that a forgotten `return` does not allow a call."""
    if isinstance(answer, bool):
        return Decision.allow() if answer else Decision.deny()
    if isinstance(answer, Decision) and answer.verdict in ("allow", "deny", "ask", "review"):
        return answer
    raise TypeError(f"a policy or approver returns a Decision or a bool, not {type(answer).__name__}")


def denial(reason: str) -> ToolError:
    return ToolError(f"The call was denied, and did not run. {reason}".rstrip())


def read_policy(policy: Callable[..., Any]) -> Use:
    return read_hook(policy, "policy", "a policy is a function whose first parameter takes the ToolCall")


def read_hook(hook: Callable[..., Any], kind: str, rule: str) -> Use:
    """A function that is given one value, and whose other parameters are injected."""
    if callable(hook):
        injector = Injector(hook, subject=f"the {kind} `{name_of(hook)}`", all_hidden=True)
        plain = [p for p in injector.signature.parameters if p.marker is None and p.default is EMPTY]
        if [parameter.position for parameter in plain] == [0]:
            return Use(injector, Purpose.HOOK, 1, ())
    raise DeclarationError(f"{rule}; any others are injected.")
