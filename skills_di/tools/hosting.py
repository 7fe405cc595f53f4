"""How integrations and the command line use tools. They import nothing else of this package."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

from skills_di.errors import DeclarationError, UnboundError
from skills_di.injection.plans.uses import Use
from skills_di.injection.scopes import Scopes
from skills_di.plain_arguments import require_values
from skills_di.tools.audit.logs import logger, report
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.current import progress, random_call_id
from skills_di.tools.calling.frame import Frame, open_frames
from skills_di.tools.calling.gates import Approver, Gate, TicketGate
from skills_di.tools.calling.identity import identities_in_scope, require_identities
from skills_di.tools.calling.policy import Decision, denial
from skills_di.tools.calling.runtime import Runtime
from skills_di.tools.calling.screening import NOBODY_TO_REVIEW, Attempt
from skills_di.tools.kinds.function import declared_options
from skills_di.tools.kinds.schema import Keywords, schema_blueprints
from skills_di.tools.live import LiveSkill
from skills_di.tools.offer import Offer, unknown_tool
from skills_di.tools.options import Approval
from skills_di.tools.results import UNKNOWN, Finished, Paused, ToolResult
from skills_di.tools.schemas.arguments import read_arguments
from skills_di.tools.schemas.given import SchemaCheck
from skills_di.tools.schemas.pins import Pin, Pins
from skills_di.tools.skillset import Prefixed, SkillSet
from skills_di.tools.tool import Tool, blueprint_of
from skills_di.tools.toolbox import Toolbox, view_of, with_view
from skills_di.tools.view import View

__all__ = [
    "NOBODY_TO_REVIEW",
    "UNKNOWN",
    "Approval",
    "Approver",
    "Attempt",
    "Blueprint",
    "Decision",
    "Finished",
    "Frame",
    "Gate",
    "Keywords",
    "LiveSkill",
    "Offer",
    "Paused",
    "Pin",
    "Pins",
    "Prefixed",
    "Runtime",
    "SchemaCheck",
    "ScopesHook",
    "SkillSet",
    "TicketGate",
    "Tool",
    "ToolResult",
    "Toolbox",
    "Use",
    "View",
    "ask_hook",
    "blueprint_of",
    "checked_hook",
    "declared_options",
    "denial",
    "for_request",
    "identities_in_scope",
    "logger",
    "open_frames",
    "progress",
    "random_call_id",
    "read_arguments",
    "report",
    "require_identities",
    "schema_blueprints",
    "unknown_tool",
    "view_of",
    "with_view",
]

Request = TypeVar("Request")
ScopesHook: TypeAlias = Callable[[Request], Scopes | Awaitable[Scopes | None] | None]
"""Turns a host's request or run context into scopes, or into None if it names nobody."""


def checked_hook(hook: ScopesHook[Request] | None, name: str) -> ScopesHook[Request] | None:
    require_values(functions_are_values=True, **{name: hook})
    if hook is not None and not callable(hook):
        raise DeclarationError(f"{name}= takes a function that returns scopes. Give fixed ones to Toolbox(scopes=).")
    return hook


async def ask_hook(hook: ScopesHook[Request], request: Request) -> Scopes | None:
    scopes = hook(request)
    return await scopes if inspect.isawaitable(scopes) else scopes


async def for_request(toolbox: Toolbox, hook: ScopesHook[Request] | None, request: Request) -> Toolbox:
    """The toolbox under the hook's scopes, where each call is a conversation of its own. Never close it."""
    if hook is None:
        return toolbox
    if (scopes := await ask_hook(hook, request)) is None:
        raise UnboundError("the scopes= function returned None, so no tool ran. Return a list, as in [user.bind(42)].")
    return with_view(toolbox, view_of(toolbox).under(scopes))
