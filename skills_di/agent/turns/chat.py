"""`Chat`: the step of a turn that asks the model, and commits its reply."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import anyio

from skills_di.agent.state import rows
from skills_di.agent.state.transcript import ANSWER_AGAIN
from skills_di.agent.state.window import window, window_start
from skills_di.agent.turns import summaries
from skills_di.agent.turns.asking import ask_model
from skills_di.agent.turns.outputs import Output
from skills_di.agent.turns.recorder import Recorder
from skills_di.agent.turns.replies import read_reply
from skills_di.agent.turns.speaker import Speaker
from skills_di.errors import ModelError, OutputError, SessionConflict, StoreError
from skills_di.events import TextDelta
from skills_di.files import SHOWN_TYPES, File, stored_file
from skills_di.messages import Message, ModelReply, ModelRequest
from skills_di.models.replies import bill_of
from skills_di.records import Row
from skills_di.tools.audit.logs import logger

_NOT_READ: Any = object()


class Chat:
    __slots__ = ("_answer", "_files", "_may_summarize", "_recorder", "output")

    def __init__(self, recorder: Recorder, output: Output | None) -> None:
        self.output = output
        self._recorder = recorder
        self._answer = _NOT_READ
        self._files: dict[str, File] = {}
        self._may_summarize = True

    async def ask(self, speaker: Speaker) -> None:
        recorder, frame, output = self._recorder, speaker.frame, self.output
        offer, effects = await speaker.prepare()
        if recorder.journal.listing != offer.listing:
            if recorder.conversation.id is not None:
                await recorder.first.agent.record_versions(offer)
            await recorder.commit([rows.tools(offer.listing)])
        on_text = None if (feed := recorder.feed) is None else lambda text: feed.add(TextDelta(text))
        try:
            limits = recorder.first.frame.limits
            has_window = limits.history_messages is not None or limits.history_chars is not None
            messages = await self._window() if has_window else recorder.journal.messages
            journal = recorder.journal
            files = await self._files_in(messages) if journal.transcript.files else {}
            parts = (
                *(speaker.prompts or ()),
                offer.instructions_beside(messages),
                output.instructions if output else "",
            )
            config = journal.config
            if speaker is not recorder.first:
                config = {name: value for name, value in config.items() if name != "model"}

            def request() -> ModelRequest:
                return ModelRequest(
                    messages=list(messages),
                    system=frame.secrets.hide("\n\n".join(filter(None, parts))),
                    tools=offer.definitions,
                    config=config,
                    output_schema=output.schema if output else None,
                    files=files,
                    failed_calls=frozenset(journal.transcript.failed),
                )

            try:
                reply = await ask_model(speaker, speaker.agent.model, request, on_text)
            except ModelError as error:
                if not (journal.has_written and (bill := bill_of(error)) and bill.was_silent):
                    raise
                reply = ModelReply()
            # Some models say nothing after a write, and the user would not learn that it was done.
            if journal.has_written and not (reply.calls or reply.truncated or reply.text.strip()):
                reply = await ask_model(speaker, speaker.agent.model, request, on_text)
        except BaseException:
            with suppress(SessionConflict, StoreError), anyio.CancelScope(shield=True):
                spent = recorder.first.meter.take_rows()
                await recorder.commit([*spent, *speaker.meter.take_rows()])
            raise
        if reply.truncated and not reply.calls:
            logger.warning("the token limit cut the model's answer off")
        new, broken = read_reply(reply, journal.transcript.model_ids, offer, frame)
        # A broken call's arguments are not stored, so its result has to be committed together with the reply.
        for model_id, attempt in broken.items():
            new.append(await recorder.settle(model_id, attempt, speaker))
        objection = () if reply.calls or output is None else self._check_output(speaker, output, reply.text)
        await recorder.commit(
            [*new, *speaker.meter.take_rows(), *objection], effects, last=not (reply.calls or objection)
        )

    async def _window(self) -> Sequence[Message]:
        recorder = self._recorder
        writer, journal = recorder.first.agent.summarizer, recorder.journal
        start = window_start(journal, recorder.first.frame.limits, always_steps=writer is not None)
        if start == 0:
            return journal.messages
        if writer is not None and self._may_summarize:
            self._may_summarize = await summaries.summarize(recorder, writer, min(start, journal.turn_start))
        summary = recorder.journal.summary if writer is not None else None
        return [*(summaries.as_messages(summary) if summary else ()), *window(recorder.journal, start)]

    async def _files_in(self, messages: Sequence[Message]) -> dict[str, File]:
        references = (reference for message in messages for reference in message.get("files", ()))
        shown = {reference["id"]: reference for reference in references if reference["media_type"] in SHOWN_TYPES}
        if unread := shown.keys() - self._files.keys():
            found = await self._recorder.conversation.get_files(unread)
            self._files |= {key: stored_file(shown[key], data) for key, data in found.items()}
        self._files = {key: file for key, file in self._files.items() if key in shown}
        return self._files

    def _check_output(self, speaker: Speaker, output: Output, text: str) -> list[Row]:
        """A message that tells the model what was wrong, if something was and it has attempts left."""
        frame = speaker.frame
        try:
            self._answer = frame.new_context().run(output.read, text)
        except OutputError as error:
            attempts = sum(message["role"] == "user" for message in self._recorder.journal.turn_messages)
            if attempts < frame.limits.output_attempts:
                return [rows.question(frame.secrets.hide(f"{ANSWER_AGAIN} {error}"))]
        return []

    def answer(self) -> Any:
        """The last message's text, or the value in it."""
        text = self._recorder.journal.messages[-1].get("content") or ""
        if self.output is None:
            return text
        if self._answer is _NOT_READ:
            return self._recorder.first.frame.new_context().run(self.output.read, text)
        return self._answer
