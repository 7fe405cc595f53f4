"""Saying why a request failed, in the same words on every transport."""

from skills_di.errors import ModelError
from skills_di.models.http.encoding import decode

_ADVICE = {
    401: " (check the API key)",
    404: " (check the model's name, the base URL, and that the server has this API)",
    429: " (a rate or spending limit)",
}


class Rejection(ModelError):
    """An error in the server's own words. It never leaves the model, which may know a way round it."""

    def __init__(self, message: str, status: int | None, document: object = None) -> None:
        super().__init__(message, status)
        self.document = document


def status_error(status: int, body: bytes) -> Rejection:
    try:
        detail = error_text(document := decode(body))
    except ValueError:
        document, detail = None, body.decode(errors="replace")
    return Rejection(f"HTTP {status}{_ADVICE.get(status, '')}: {detail or 'no details'}", status, document)


def size_error(limit: int) -> ModelError:
    return ModelError(f"the response is larger than {limit // 2**20} MiB, the most that is read of one.")


def connection_error(error: BaseException, *, timed_out: bool) -> ModelError:
    what = "the request timed out" if timed_out else "the connection failed"
    return ModelError(f"{what} ({type(error).__name__}: {str(error) or 'no details'})")


def error_text(error: object) -> str:
    """The message of an error object, in any of the shapes that servers use."""
    cause = ""
    while True:
        match error:
            # OpenRouter's own message says only that the vendor behind it failed.
            case {"metadata": {"raw": raw}} if raw and not cause:
                cause = f" ({raw})"
            case dict() if inner := error.get("error") or error.get("message"):
                error = inner
            case [{"error": _} as only]:
                error = only
            case _:
                return f"{error}{cause}"
