"""The first half of the door: whether a call may run, and with which arguments."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from contextvars import Context
from functools import partial
from typing import Any, Literal, NamedTuple

from skills_di.errors import ToolError, UsageError
from skills_di.injection.plans.graph import Node
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.running.supervision import supervise
from skills_di.injection.running.threads import Outcome, wait_for
from skills_di.injection.state import current_scope
from skills_di.messages import ToolCall
from skills_di.tools.audit import logs
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.current import running_call
from skills_di.tools.calling.frame import Active, Frame
from skills_di.tools.calling.gates import Gate
from skills_di.tools.calling.policy import Decision, denial, read_decision
from skills_di.tools.conditions import Condition
from skills_di.tools.offer import Offer
from skills_di.tools.results import (
    Effects,
    Paused,
)
from skills_di.tools.schemas.arguments import read_arguments
from skills_di.tools.schemas.freezing import freeze, shown

NOBODY_TO_REVIEW = "This call needs review by someone else, and nobody can review it here. It did not run."


class Attempt(NamedTuple):
    """A call as it arrives at the door: fresh, approved, or with an outcome that was settled elsewhere."""

    id: str
    tool: str
    arguments: Any
    version: str | None = None
    """The tool's version when the call was paused. Unless it is `settled`, it was approved, with frozen arguments."""
    settled: Outcome[Any] | None = None
    """A supplied result, or the `ToolError` of a call that was denied, broken or interrupted. Nothing runs."""
    must_ask: bool = False
    """Pause it even if neither the policy nor the tool asks for that."""
    has_started: bool = False
    """An earlier attempt began to write, and gave no result."""
    is_reviewed: bool = False
    """A reviewer has approved it."""


class Screening:
    """One call at the door, and what has been found out about it so far."""

    blueprint: Blueprint
    context: Context
    active: Active

    def __init__(self, frame: Frame, offer: Offer, attempt: Attempt, gate: Gate) -> None:
        self.frame = frame
        self.offer = offer
        self.attempt = attempt
        self.started = time.perf_counter()
        self.effects = Effects()
        self.values: dict[str, Any] = {}
        """The validated arguments."""
        self.nodes: dict[str, Node] = {}
        """For the log: the loaders of each parameter."""
        self._gate, self._uncommitted = gate, gate.uncommitted

    async def check(self, arguments: Any, approved_version: str | None) -> Paused | None:
        """Raises if the call is refused, and returns None if it may run. No hidden loader of the tool runs here."""
        frame, is_approved = self.frame, approved_version is not None
        self.blueprint = blueprint = await self.offer.find(self.attempt.tool, self._holds)
        if frame.read_only and not blueprint.runs_read_only:
            raise ToolError(f"`{blueprint.name}` may write, and only reading is allowed here.")
        if blueprint.options.hands_off and not self._gate.has_session:  # Before anyone is asked to approve it.
            raise ToolError("Only a model in a session can hand that session to another agent. Nothing was done.")
        if is_approved and approved_version != blueprint.version:
            raise ToolError("The tool has changed since this call was approved, so it did not run.")
        if frame.runtime.stragglers:
            await self._wait_for_unfinished_writes()
        self._sent = read_arguments(arguments, frame.limits)
        effects = (*self._uncommitted, self.effects)
        self.active = Active(
            frame, self.attempt.id, blueprint, is_body=True, effects=effects, caller=running_call(), gate=self._gate
        )
        self.context = frame.new_context(self.active)
        self.values = self._validate(self._sent, frozen=is_approved)
        options = blueprint.options
        if frame.policing or options.approval or options.review or blueprint.injector is None or self.attempt.must_ask:
            return await self._decide(is_approved)
        return None

    def _holds(self, condition: Condition) -> Awaitable[bool]:
        return self.frame.holds(condition, self._uncommitted)

    async def _wait_for_unfinished_writes(self) -> None:
        frame, party = self.frame, self.frame.conversation.party
        if any(outer.runtime is frame.runtime and outer.conversation.party == party for outer in frame.callers):
            return  # The unfinished write may be the very tool that makes this call.
        try:
            async with asyncio.timeout(self.blueprint.options.timeout):
                for ended in frame.runtime.straggling(party, writes_only=True):
                    await wait_for(ended)
        except TimeoutError:
            raise ToolError("An earlier write has not ended yet, so this call did not run.") from None

    def _validate(self, sent: dict[str, Any], *, frozen: bool) -> dict[str, Any]:
        return self.context.run(self.blueprint.parameters.validate, sent, self.frame.limits, frozen=frozen)

    async def _decide(self, is_approved: bool) -> Paused | None:
        blueprint, secrets = self.blueprint, self.frame.secrets
        await self._fill_visible_arguments()
        reasons = await self._consult_policies()
        must_review = not self.attempt.is_reviewed and ("review" in reasons or await self._needs("review"))
        if must_review and not self._gate.has_reviewers:
            raise ToolError(NOBODY_TO_REVIEW)
        if must_review and self.attempt.has_started:  # A review makes a new call, which would write it all again.
            raise ToolError("It now needs review, and a call that has begun cannot be sent to one.")
        must_ask = not is_approved and ("ask" in reasons or self.attempt.must_ask or await self._needs("approval"))
        if not (must_ask or must_review) and blueprint.injector is not None:
            return None
        validate = partial(self._validate, frozen=True)
        frozen, self.values = freeze(blueprint.parameters, self._sent, self.values, validate)
        if secrets.hide_within(frozen) != frozen:
            raise UsageError("an argument holds a secret, which is never stored, so the call cannot wait for approval.")
        # The caller's own approval comes first, so that no reviewer is asked about a call that its owner would refuse.
        for_review = must_review and not must_ask
        reason = secrets.hide(reasons.get("review" if for_review else "ask", ""))
        proposal = self._proposal(reason, needs_result=not (must_ask or must_review))
        return Paused(proposal, frozen, for_review, self.frame.limits.approval_seconds)

    async def _fill_visible_arguments(self) -> None:
        """Run the loaders of the `Depends` that the model left out, so that whoever decides sees every argument."""
        blueprint = self.blueprint
        if blueprint.injector is not None and not blueprint.fillable <= self.values.keys():
            args, kwargs = blueprint.call_form(self.values)
            context = self._hook_context(self.frame)
            plan = blueprint.injector.plan(context[current_scope], Purpose.FILL, len(args), kwargs)
            self.values |= await supervise(plan, context, args, kwargs, timeout=blueprint.options.timeout)
            self.nodes |= plan.nodes

    async def _consult_policies(self) -> dict[str, str]:
        """Raises if one denies the call. Returns each other verdict that was given, with its reason."""
        reasons: dict[str, str] = {}
        for frame in self.frame.policing:
            assert frame.runtime.policy is not None
            try:
                answer = await self._hook(frame, frame.runtime.policy.injector, (self._proposal(),), {})
                decision = read_decision(answer)
            except ToolError as error:
                decision = Decision.deny(str(error))
            except Exception as error:
                logs.report(
                    f"the policy failed on `{self.blueprint.name}`, so the call is denied", error, frame.secrets
                )
                decision = Decision.deny()
            if decision.verdict == "deny":
                raise denial(decision.reason)
            reasons[decision.verdict] = decision.reason
        return reasons

    async def _needs(self, option: Literal["approval", "review"]) -> bool:
        blueprint = self.blueprint
        if (predicate := blueprint.options.predicates.get(option)) is None:
            return bool(getattr(blueprint.options, option))
        answer = await self._hook(self.frame, predicate, (), blueprint.predicate_arguments(predicate, self.values))
        if answer is None:  # A forgotten `return` must not let the call through.
            raise UsageError(f"{predicate.subject} returned None. Return True or False.")
        return bool(answer)

    def _proposal(self, reason: str = "", *, needs_result: bool = False) -> ToolCall:
        blueprint = self.blueprint
        return ToolCall(
            id=self.attempt.id,
            tool=blueprint.name,
            arguments=self.frame.secrets.hide_within(shown(blueprint.parameters, self._sent, self.values)),
            version=blueprint.version,
            writes=blueprint.writes,
            reason=reason,
            needs_result=needs_result,
        )

    async def _hook(self, frame: Frame, hook: Injector, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        context = self._hook_context(frame)
        plan = hook.plan(context[current_scope], Purpose.HOOK, len(args), kwargs)
        try:
            return await supervise(plan, context, args, kwargs)
        finally:
            if frame is not self.frame:  # A caller's policy may quote a secret that it has only just loaded.
                self.frame.secrets.update(frame.secrets)

    def _hook_context(self, frame: Frame) -> Context:
        """What a hook sets or publishes is thrown away. A caller's policy runs under that caller's scope."""
        earlier = self._uncommitted if frame is self.frame else ()
        return frame.new_context(Active(frame, self.attempt.id, self.blueprint, effects=(*earlier, Effects())))
