"""What a model can send as a file: text that it writes, or a file of its session, by name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from skills_di import File, ToolError
from skillsets._openapi.styles import encoded

UPLOAD: dict[str, Any] = {
    "anyOf": [
        {"type": "string", "description": "The file's content, as text."},
        {
            "type": "object",
            "properties": {
                "file": {"type": "string", "description": "The name of a file in this conversation."},
                "text": {"type": "string", "description": "Or the content of a new file."},
                "name": {"type": "string", "description": "The name to send it under."},
            },
            "additionalProperties": False,
        },
    ]
}


class Upload(NamedTuple):
    name: str
    data: bytes
    media_type: str


def upload_of(value: Any, files: Sequence[File]) -> Upload:
    """No name is ever looked up on disk."""
    given = {"text": value} if isinstance(value, str) else value
    fields = {key: item for key, item in given.items() if item is not None} if isinstance(given, dict) else {}
    if ("file" in fields) == ("text" in fields) or not all(isinstance(item, str) for item in fields.values()):
        raise ToolError('A file is {"file": the name of one in this conversation} or {"text": its content}.')
    if "text" in fields:
        return Upload(fields.get("name") or "file.txt", encoded(fields["text"]), "text/plain; charset=utf-8")
    for file in reversed(files):  # Of two with one name, the later is meant.
        if file.name == fields["file"]:
            return Upload(fields.get("name") or fields["file"], file.data, file.media_type)
    names = ", ".join(file.name for file in files[-20:] if file.name) or "none"
    raise ToolError(f"This conversation has no file named {fields['file']!r:.200}. It has: {names}.")
