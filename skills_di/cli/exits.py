"""The exit codes, and which error gives which."""

import enum

from skills_di import errors


class Exit(enum.IntEnum):
    OTHER = 1
    USAGE = 2
    TARGET = 3
    SCOPE = 4
    CALL = 5
    NOT_APPROVED = 6
    MODEL = 7
    STORE = 8
    BREAKING = 9
    MISSING_EXTRA = 10
    NETWORK = 11
    # What a shell reports for SIGINT and SIGPIPE.
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class Failure(errors.SkillsError):
    """Ends the command with this code and message."""

    def __init__(self, code: Exit, message: str) -> None:
        super().__init__(message)
        self.code = code


_CODES: dict[type[BaseException], Exit] = {
    errors.UsageError: Exit.USAGE,
    errors.DeclarationError: Exit.TARGET,
    errors.TemplateError: Exit.TARGET,
    errors.UnboundError: Exit.SCOPE,
    errors.ScopeMismatch: Exit.SCOPE,
    errors.ModelError: Exit.MODEL,
    errors.LimitExceeded: Exit.MODEL,
    errors.StoreError: Exit.STORE,
    errors.SessionConflict: Exit.STORE,
    errors.MissingExtra: Exit.MISSING_EXTRA,
}


def code_of(error: BaseException) -> Exit:
    if isinstance(error, Failure):
        return error.code
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), Exit.OTHER)
