"""`call`: one tool, with no model."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from skills_di import Decision, ToolCall, ToolError, ToolResult
from skills_di.cli.approval import ask_approval
from skills_di.cli.attachments import Saver
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.targets import Target
from skills_di.cli.terminal import Screen
from skills_di.errors import UnboundError
from skills_di.tools.hosting import read_arguments


def call(target: Target, name: str, arguments: str, *, yes: bool, save_to: Path | None, as_json: bool) -> None:
    terminal = target.terminal
    saver = None if save_to is None else Saver(save_to, terminal)
    refusal = ""

    def approve(pending: ToolCall) -> Decision:
        nonlocal refusal
        decision = Decision.allow() if yes else Decision.deny()
        if not yes and terminal.can_ask:
            try:
                decision = ask_approval(pending, terminal)
            except (EOFError, KeyboardInterrupt):
                decision = Decision.deny()
        if decision.verdict != "allow":
            advice = "" if terminal.can_ask else " There is no terminal to ask on; --yes approves it."
            refusal = f"`{pending.tool}` was not approved, and did not run.{advice}"
        return decision

    with target.running() as runner:
        sent = _checked(target, name, arguments, runner)
        result = runner.run(target.toolbox.call(name, sent, approver=approve))
    if saver is not None:
        for file in result.files:
            saver.save(file)
    if as_json:
        terminal.out.json({"content": result.content, "is_error": result.is_error})
    if refusal:
        raise Failure(Exit.NOT_APPROVED, refusal)
    if isinstance(result.exception, UnboundError):
        raise result.exception
    if result.is_error:
        raise Failure(Exit.CALL, result.content.removeprefix("Error: "))
    if not as_json:
        _show(result, terminal.out)


def _checked(target: Target, name: str, arguments: str, runner: asyncio.Runner) -> dict[str, Any]:
    """The arguments. A mistake in the command is told apart from a failed call, and comes before any question."""
    target.check_required()
    offer = target.view.catalog.declared()
    if (declared := offer.get(name)) is None or declared.conditions:
        offer = target.offer(runner)
    tool = target.tool(name, offer)
    try:
        sent = read_arguments(arguments, target.view.runtime.limits)
    except ToolError as error:
        raise Failure(Exit.USAGE, str(error)) from None
    offer.check_call(tool, target.view.runtime.policy, target.scope())
    return sent


def _show(result: ToolResult, screen: Screen) -> None:
    text = result.content
    if screen.is_terminal and not isinstance(result.value, str | bytes) and len(text) > screen.width:
        with suppress(ValueError):  # It was cut at the limit.
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    screen.write(text if text.endswith("\n") else f"{text}\n")
