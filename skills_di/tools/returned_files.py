"""The files in what a tool returns."""

from typing import Any

from skills_di.errors import ToolError
from skills_di.files import File, mention, reference_to, too_large
from skills_di.injection.secrets import Secrets


def has_files(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return File in map(type, value)
    return isinstance(value, File)


def split_files(value: Any, secrets: Secrets, limit: int) -> tuple[list[Any], tuple[File, ...]]:
    """The items of a value that `has_files`, with a mention in place of each file; and those files."""
    items, files = [], []
    for item in [value] if isinstance(value, File) else value:
        if isinstance(item, File):
            if problem := too_large(item, limit):
                raise ToolError(f"The tool ran, but its result cannot be sent: {problem}.")
            files.append(without_secrets(item, secrets))
            item = mention(reference_to(files[-1]))
        items.append(item)
    return items, tuple(files)


def without_secrets(file: File, secrets: Secrets) -> File:
    """Secrets are hidden in a file's name, and in its data if that is UTF-8. They cannot be seen in a picture."""
    if not secrets:
        return file
    data, name = file.data, file.name and secrets.hide(file.name)
    if any(text.encode(errors="replace") in data for text in secrets.texts()):
        try:
            data = secrets.hide(data.decode()).encode()
        except UnicodeDecodeError:
            raise ToolError(f"{name or 'A file'} holds a secret, so it cannot be sent.") from None
    return file if data is file.data and name == file.name else File(data, file.media_type, name)
