"""Taking a session's last turns out of its conversation."""

from skills_di.agent.state import rows
from skills_di.agent.state.transcript import Transcript, is_question, size_of
from skills_di.agent.turns.recorder import Recorder
from skills_di.agent.turns.reviews import OUTCOME_SUBJECTS, outcomes_to_retell, withdraw
from skills_di.errors import UsageError
from skills_di.records import Row


async def rewind_rows(recorder: Recorder, turns: int) -> list[Row]:
    """They close the open calls too."""
    conversation = recorder.conversation
    while len(starts := _turn_starts(recorder.journal.transcript, turns + 1)) <= turns:
        if not recorder.journal.transcript.skipped:
            break
        await conversation.load_earlier()
    if len(starts) < turns:
        raise UsageError(f"this session has {len(starts)} turn(s), so {turns} cannot be rewound. Nothing was changed.")
    journal, keep = recorder.journal, starts[turns - 1]
    transcript = journal.transcript
    chars = transcript.chars - sum(map(size_of, transcript.since(keep)))
    new = await withdraw(recorder, [review.id for review in journal.reviews.values() if review.after > keep])
    new += await recorder.close(journal.open_calls(), "The turn was taken back.")
    turn_start = starts[turns] if len(starts) > turns else 0
    start = transcript.places.get(keep, 0)
    dropped = [row for at, row in await conversation.search(OUTCOME_SUBJECTS, start) if not transcript.is_dropped(at)]
    retold = outcomes_to_retell([*dropped, *new], keep)
    return [*new, rows.rewind(keep, chars, start, turn_start), *retold]


def _turn_starts(transcript: Transcript, most: int) -> list[int]:
    """The indexes of the latest loaded questions, the last first."""
    starts = []
    for offset in reversed(range(len(transcript.messages))):
        if is_question(transcript.messages[offset]):
            starts.append(transcript.skipped + offset)
            if len(starts) == most:
                break
    return starts
