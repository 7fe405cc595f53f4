"""Which of a result's files another framework sends to its model, and which it only keeps for the application."""

from base64 import b64encode

from skills_di.files import PDF, SHOWN_TYPES, File
from skills_di.tools.hosting import ToolResult


def shown_files(result: ToolResult) -> list[File]:
    return [file for file in result.files if file.media_type in SHOWN_TYPES]


def other_files(result: ToolResult) -> list[File]:
    """A model's API may refuse the whole request for one of these, so the model gets only the text's mention of it."""
    return [file for file in result.files if file.media_type not in SHOWN_TYPES]


def encoded(file: File) -> str:
    return b64encode(file.data).decode()


def file_name(file: File) -> str:
    """OpenAI's APIs refuse a document that has none."""
    return file.name or ("document.pdf" if file.media_type == PDF else "file")
