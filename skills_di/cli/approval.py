"""Asking the person at the terminal about a call."""

from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from skills_di import Decision, ToolCall
from skills_di.cli.escaping import line, literal
from skills_di.cli.terminal import Terminal


def ask_approval(call: ToolCall, terminal: Terminal) -> Decision:
    """Only `y` or `yes` allows. Any other text but `n` or `no` is the reason that the model reads."""
    _show(call, "needs approval", terminal)
    answer = terminal.ask(f"Run {call.tool}? [y/N, or a reason to refuse] ").strip()
    if answer.lower() in ("y", "yes"):
        return Decision.allow()
    return Decision.deny("" if answer.lower() in ("n", "no") else answer)


def ask_result(call: ToolCall, terminal: Terminal) -> str:
    """The result of a tool that has no handler; empty to refuse the call."""
    _show(call, "needs its result from you", terminal)
    return terminal.ask(f"Result of {call.tool} (nothing refuses it): ").strip()


def _show(call: ToolCall, need: str, terminal: Terminal) -> None:
    """Every argument in full, as JSON inside a frame, so that no value can pass for another or for our own words."""
    screen = terminal.err
    arguments = Table.grid(Column(style="cyan", overflow="fold", max_width=24), Column(overflow="fold"), padding=(0, 2))
    for name, value in call.arguments.items():
        arguments.add_row(Text(name if name.isidentifier() and name.isascii() else literal(name)), Text(literal(value)))
    title = Text.assemble((line(call.tool), "bold"), f" {need}")
    body = arguments if call.arguments else Text("no arguments", "dim")
    panel = Panel(body, title=title, title_align="left", border_style="yellow", expand=False)
    terminal.forget_typing()
    screen.print(panel)
    if call.reason:
        screen.say(("Reason: ", "dim"), literal(call.reason), hang=8)
    if (height := len(screen.render_lines(panel, pad=False))) > screen.height - 3:
        screen.say((f"The call is {height:,} lines long. Scroll up to read all of it.", "bold yellow"))
