"""What a user sends: text, or text and files."""

from collections.abc import Sequence
from typing import TypeAlias

from skills_di.agent.state.transcript import ANSWER_AGAIN
from skills_di.errors import LimitExceeded, ToolError, UsageError
from skills_di.files import File, mention, reference_to, too_large
from skills_di.injection.secrets import Secrets
from skills_di.limits import Limits
from skills_di.plain_arguments import require_values
from skills_di.tools.returned_files import without_secrets

Question: TypeAlias = str | File | Sequence[str | File]


def checked_question(given: object, limits: Limits | None) -> Question:
    """Without `limits`, a file may have any size."""
    if isinstance(given, str):
        return given
    parts = tuple(given) if isinstance(given, list | tuple) else (given,)
    for part in parts:
        if not isinstance(part, str | File):
            require_values(text=part)
            raise UsageError(f"a message is text, or a list of text and files, not {type(part).__name__}.")
        if limits is not None and isinstance(part, File) and (problem := too_large(part, limits.file_bytes)):
            raise LimitExceeded(f"{problem}. Nothing was stored. See Limits(file_bytes=).")
    if not parts:
        raise UsageError("a message is text, or a list of text and files, and this list is empty.")
    return parts


def split_question(question: Question, secrets: Secrets) -> tuple[str, list[File]]:
    """Its text, which mentions each file in its place, and those files. Secrets are hidden in both."""
    if isinstance(question, str):
        return _as_stored(question, secrets), []
    lines, files = [], []
    for part in [question] if isinstance(question, File) else question:
        if isinstance(part, File):
            try:
                files.append(without_secrets(part, secrets))
            except ToolError as error:
                raise UsageError(f"{error} Nothing was stored.") from None
        lines.append(part if isinstance(part, str) else mention(reference_to(files[-1])))
    return _as_stored("\n".join(lines), secrets), files


def _as_stored(text: str, secrets: Secrets) -> str:
    """A space keeps a user's text from passing for our own request to answer again, which begins no turn."""
    return secrets.hide(f" {text}" if text.startswith(ANSWER_AGAIN) else text)
