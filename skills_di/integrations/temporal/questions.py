"""A user's message on the wire: text as it is, and each file in base64."""

from base64 import b64decode, b64encode
from typing import Any

from skills_di.agent.hosting import Question, checked_question
from skills_di.files import File
from skills_di.integrations.temporal.wire import Request
from skills_di.limits import Limits


def question_fields(given: object) -> dict[str, Any]:
    """Those of its `Request`. Files have a method of their own, which a worker that predates them refuses."""
    question = checked_question(given, None)
    if isinstance(question, str):
        return {"method": "answer", "content": question}
    parts = [question] if isinstance(question, File) else question
    return {
        "method": "answer_with_files",
        "content": [part if isinstance(part, str) else _packed(part) for part in parts],
    }


def question_of(request: Request, limits: Limits) -> Question | None:
    """None for `resume`. Files are checked again, against the worker's limits."""
    if request.method == "resume":
        return None
    if request.method == "answer":
        return checked_question(request.content, limits)
    return checked_question([part if isinstance(part, str) else _unpacked(part) for part in request.content], limits)


def _packed(file: File) -> dict[str, Any]:
    return {"base64": b64encode(file.data).decode(), "media_type": file.media_type, "name": file.name}


def _unpacked(file: dict[str, Any]) -> File:
    return File(b64decode(file["base64"]), file["media_type"], file["name"])
