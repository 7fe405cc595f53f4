"""Asking an MCP client's user to approve a call."""

import asyncio
import json
import secrets
from functools import partial

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS, is_version_at_least

from skills_di.integrations.approvals import DECLINED, Questions
from skills_di.integrations.mcp.outputs import as_text, output_schema
from skills_di.messages import ToolCall
from skills_di.tools.hosting import Approver, Attempt, Blueprint, Decision, Paused, TicketGate, ToolResult, View

ANSWER_SECONDS = 600
KEY = "approval"
FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run this call", "default": False}},
    "required": ["approve"],
}
UNANSWERED = "The user could not be asked, or did not answer in time."


class _RequestGate(TicketGate):
    """It notes which tool ran. Looking that up again would run the loaders again, and they might give another."""

    def __init__(self, approver: Approver | None = None, *, gives_ticket: bool = False) -> None:
        super().__init__(approver)
        self._gives_ticket = gives_ticket
        self._ran: Blueprint | None = None

    async def keep(self, paused: Paused) -> bool:
        return self._gives_ticket and await super().keep(paused)

    async def may_run(self, blueprint: Blueprint) -> bool:
        self._ran = blueprint
        return True

    def reply(self, result: ToolResult) -> types.CallToolResult:
        if self._ran is None:
            return as_text(result.content, is_error=result.is_error)
        return output_schema(self._ran).of(result)


class Elicitor:
    """Runs calls, and asks about those that need approval in the way that the request's protocol version has."""

    def __init__(self) -> None:
        self._questions = Questions(ANSWER_SECONDS)

    async def call(
        self, view: View, context: ServerRequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        name, arguments = params.name, params.arguments
        if (ticket := params.request_state) is not None:
            approves, gate = _approves((params.input_responses or {}).get(KEY)), _RequestGate()
            return gate.reply(await self._questions.answer(view, ticket, name, arguments, approves=approves, gate=gate))
        asks_client = view.approver is None and _can_ask(context)
        if not (asks_client and context.protocol_version in MODERN_PROTOCOL_VERSIONS):
            gate = _RequestGate(partial(_ask_now, context) if asks_client else view.approver)
            result = await view.take(Attempt("", name, arguments), gate)
            assert isinstance(result, ToolResult)
            return gate.reply(result)
        # From 2026-07-28 a server sends no requests: it returns the question, and the client repeats the call.
        gate, ticket = _RequestGate(gives_ticket=True), secrets.token_urlsafe()
        outcome = await self._questions.call(view, ticket, name, arguments, gate=gate)
        if isinstance(outcome, ToolResult):
            return gate.reply(outcome)
        form = types.ElicitRequestFormParams(message=_message(outcome), requested_schema=FORM)
        return types.InputRequiredResult(input_requests={KEY: types.ElicitRequest(params=form)}, request_state=ticket)


def _can_ask(context: ServerRequestContext) -> bool:
    capabilities = context.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    if modes is None or not is_version_at_least(context.protocol_version, "2025-06-18"):
        return False
    return modes.form is not None or modes.url is None  # Naming no mode means forms.


async def _ask_now(context: ServerRequestContext, call: ToolCall) -> Decision:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            answer = await context.session.elicit_form(_message(call), FORM, related_request_id=context.request_id)
    except (MCPError, TimeoutError):
        return Decision.deny(UNANSWERED)
    return Decision.allow() if _approves(answer) else Decision.deny(DECLINED)


def _approves(answer: object) -> bool:
    if not isinstance(answer, types.ElicitResult):
        return False
    return answer.action == "accept" and (answer.content or {}).get("approve") is True


def _message(call: ToolCall) -> str:
    # A model wrote the arguments, and a policy's reason may quote them. Neither may redraw or reorder what is shown.
    text = f"Run `{call.tool}` with {json.dumps(call.arguments, ensure_ascii=False)}? {call.reason}".rstrip()
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)
