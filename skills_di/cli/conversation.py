"""`chat` and `run`: turns of a session, with the person at the terminal deciding on its calls."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from skills_di import File, Session, SkillsError, ToolCall
from skills_di.agent.hosting import Question, runtime_of
from skills_di.cli.approval import ask_approval, ask_result
from skills_di.cli.attachments import Saver, read_attachments
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.reporting import explain
from skills_di.cli.targets import Target
from skills_di.cli.terminal import Terminal
from skills_di.cli.transcript import Transcript
from skills_di.events import Event, ToolCalled, ToolReturned, TurnEnded

_ATTACH = "/attach "


class ChatOptions(NamedTuple):
    session: str | None
    store: str | None
    model: str | None
    yes: bool
    attachments: Sequence[Path]
    save_to: Path | None


def run(target: Target, question: str, options: ChatOptions, *, verbose: bool, as_json: bool) -> None:
    """Print the answer alone."""
    terminal = target.terminal
    calls: dict[str, dict[str, Any]] = {}
    transcript = Transcript(terminal.err)

    def watch(event: Event) -> None:
        if isinstance(event, ToolCalled | ToolReturned):
            calls.setdefault(event.id, {}).update(asdict(event))
            if verbose:
                transcript.show(event)

    with _opened(target, options, watch) as conversation:
        try:
            ended = conversation.turn(question)
        except EOFError:
            raise Failure(Exit.NOT_APPROVED, "a call was left undecided, and did not run.") from None
    if as_json:
        usage = asdict(ended.usage)
        terminal.out.json(
            {"answer": ended.output, "session": options.session, "calls": [*calls.values()], "usage": usage}
        )
    else:
        terminal.out.write(ended.output.removesuffix("\n") + "\n")


def chat(target: Target, options: ChatOptions) -> None:
    """On a terminal, an error or Ctrl-C ends only the turn. In a pipe, each line is a message and an error ends all."""
    terminal = target.terminal
    transcript = Transcript(terminal.out)

    def watch(event: Event) -> None:
        transcript.show(event)
        if isinstance(event, TurnEnded):
            transcript.end_line()

    with _opened(target, options, watch) as conversation:
        if not terminal.can_ask:
            for text in filter(None, map(str.strip, sys.stdin)):
                transcript.question(text)
                conversation.turn(text)
            return
        target.check_tools(conversation.runner)  # A turn would find the same, but only once a message is typed.
        waiting = conversation.runner.run(conversation.session.pending())
        _greet(target, conversation.session, options)
        while True:
            try:
                if waiting:
                    pending, waiting = waiting, []
                    conversation.turn(None, pending)
                elif (text := _next_message(terminal)).startswith(_ATTACH):
                    path = Path(text.removeprefix(_ATTACH).strip().strip("'\""))
                    conversation.attached += read_attachments([path], target.view.runtime.limits)
                    terminal.note(f"{path.name} goes with your next message.")
                elif text:
                    conversation.turn(text)
            except EOFError:
                return
            except KeyboardInterrupt:
                transcript.end_line()
                terminal.note(" Stopped.")
            except SkillsError as error:
                transcript.end_line()
                terminal.error(explain(error))


def _greet(target: Target, session: Session, options: ChatOptions) -> None:
    model = options.model or runtime_of(target.as_agent()).model.description
    target.terminal.note(f"{target.reference} on {model}. Ctrl-C stops a turn, Ctrl-D ends the chat.")
    if session.id is not None:
        earlier = len(session.messages)
        target.terminal.note(f"Session {session.id}, {f'with {earlier} earlier messages' if earlier else 'new'}.")


def _next_message(terminal: Terminal) -> str:
    terminal.err.line()
    try:
        return terminal.ask("> ").strip()
    except KeyboardInterrupt:
        return ""


@dataclass
class _Conversation:
    """The event loop runs only during a turn, so Ctrl-C cancels the turn and prompts are plain blocking reads."""

    session: Session
    runner: asyncio.Runner
    terminal: Terminal
    watch: Callable[[Event], None]
    yes: bool
    attached: list[File]
    """For the next message."""
    saver: Saver | None

    def turn(self, text: str | None, pending: Sequence[ToolCall] = ()) -> TurnEnded:
        """Go on until the model has answered."""
        question: Question | None = [text, *self.attached] if text is not None and self.attached else text
        while True:
            for call in pending:
                self._decide(call)
            ended = self.runner.run(self._stream(question))
            if not ended.pending:
                return ended
            question, pending = None, ended.pending

    async def _stream(self, question: Question | None) -> TurnEnded:
        async with self.session.stream(question) as events:
            if question is not None:  # Only now is it stored.
                self.attached = []
            async for event in events:
                self.watch(event)
                if self.saver is not None and isinstance(event, ToolReturned):
                    for reference in event.files:
                        self.saver.save(await self.session.file(reference["id"]))
        assert isinstance(event, TurnEnded)
        return event

    def _decide(self, call: ToolCall) -> None:
        session, run = self.session, self.runner.run
        if self.yes and not call.needs_result:
            run(session.approve(call.id))
        elif not self.terminal.can_ask:
            raise Failure(Exit.NOT_APPROVED, self._nobody_to_ask(call))
        elif call.needs_result:
            result = ask_result(call, self.terminal)
            run(session.supply(call.id, result) if result else session.deny(call.id))
        else:
            decision = ask_approval(call, self.terminal)
            run(session.approve(call.id) if decision.verdict == "allow" else session.deny(call.id, decision.reason))

    def _nobody_to_ask(self, call: ToolCall) -> str:
        need, advice = ("its result", "") if call.needs_result else ("approval", " --yes approves every call.")
        if self.session.id is not None:
            advice += f" The call waits in the store: decide it in `chat --session {self.session.id}`."
        return f"`{call.tool}` needs {need}, and there is no terminal to ask on.{advice}"


@contextmanager
def _opened(target: Target, options: ChatOptions, watch: Callable[[Event], None]) -> Iterator[_Conversation]:
    agent = target.as_agent()
    target.use_store(options.store)
    if options.session is not None:
        target.require_store()
    elif options.store is not None:
        raise Failure(Exit.USAGE, "only a session with an id is stored. Add --session ID.")
    attached = read_attachments(options.attachments, target.view.runtime.limits)
    saver = None if options.save_to is None else Saver(options.save_to, target.terminal)
    with target.running() as runner:
        target.check_required()
        runtime = runtime_of(agent)
        runtime.check(runtime.catalog.declared(), target.scope(), runtime.tool_runtime.read_only)
        session = agent.session(options.session, scopes=target.view.overrides)
        if options.model is not None:
            runner.run(session.configure(model=options.model))
        yield _Conversation(session, runner, target.terminal, watch, options.yes, attached, saver)
