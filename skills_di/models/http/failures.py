"""Saying why a request failed, in the same words on every transport."""

from skills_di.errors import ModelError
from skills_di.models.http.encoding import decode

_ADVICE = {
    401: " (check the API key)",
    404: " (check the model's name, the base URL, and that the server has this API)",
    429: " (a rate or spending limit)",
}


def status_error(status: int, body: bytes) -> ModelError:
    try:
        detail = error_text(decode(body))
    except ValueError:
        detail = body.decode(errors="replace")
    return ModelError(f"HTTP {status}{_ADVICE.get(status, '')}: {detail or 'no details'}", status)


def connection_error(error: BaseException, *, timed_out: bool) -> ModelError:
    what = "the request timed out" if timed_out else "the connection failed"
    return ModelError(f"{what} ({type(error).__name__}: {str(error) or 'no details'})")


def error_text(error: object) -> str:
    """The message of an error object, in any of the shapes that servers use."""
    while isinstance(error, dict) and (inner := error.get("error") or error.get("message")):
        error = inner
    return str(error)
