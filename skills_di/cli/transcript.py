"""Showing a conversation as it happens."""

from skills_di.cli.escaping import literal, shortened
from skills_di.cli.terminal import Screen
from skills_di.events import Event, HandedOff, TextDelta, ToolCalled, ToolReturned

_PREVIEW = 400


class Transcript:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._mid_line = False

    def show(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self.text(event.text)
        elif isinstance(event, ToolCalled):
            self.called(event.tool, literal(event.arguments))
        elif isinstance(event, ToolReturned):
            self.returned(event.tool, event.content, is_error=event.is_error)
        elif isinstance(event, HandedOff):
            self.handed_off(event.agent)

    def question(self, text: str) -> None:
        self.end_line()
        self._screen.say(("> ", "bold"), (text, "bold"), hang=2)

    def text(self, text: str) -> None:
        self._screen.write(text)
        self._mid_line = not text.endswith("\n") if text else self._mid_line

    def called(self, tool: str, arguments: str) -> None:
        self.end_line()
        self._screen.say(("  -> ", "dim"), (tool, "cyan"), (f" {shortened(arguments, _PREVIEW)}", "dim"), hang=5)

    def returned(self, tool: str, content: str, *, is_error: bool) -> None:
        self.end_line()
        preview = shortened(content, _PREVIEW)
        self._screen.say(("  <- ", "dim"), (tool, "cyan"), (f" {preview}", "red" if is_error else "dim"), hang=5)

    def handed_off(self, agent: str) -> None:
        self.remark(f"handed off to {agent}")

    def remark(self, text: str, style: str = "dim") -> None:
        self.end_line()
        self._screen.say(("  -- ", "dim"), (text, style), hang=5)

    def end_line(self) -> None:
        if self._mid_line:
            self.text("\n")
