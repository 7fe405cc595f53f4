"""What can go wrong in a database. Each message gives the cause and what to do, and quotes no password and no row."""

LOCKED = "it is locked by another connection. Try again, or wait longer with ?timeout=SECONDS in the URL."
BUSY = "all its connections stayed busy. Try again, or wait longer with ?timeout=SECONDS in the URL."
FULL = "the database or its disk is full. Free some space; what was committed is safe."
READ_ONLY = "it is read-only. Give this process the right to write to it."


class Failure(Exception):
    """It reaches the user as a `StoreError` that also names the database."""


class Unwritable(Failure):
    """Writing is not possible now, though reading may be."""


class Locked(Unwritable):
    def __init__(self) -> None:
        super().__init__(LOCKED)


class Unreachable(Failure):
    """The server refused a connection."""


class Dropped(Unreachable):
    def __init__(self) -> None:
        super().__init__(
            "the connection was lost. The next call opens a new one; read again to see what was committed."
        )


class Silent(Failure):
    """The server did not answer in time."""


class AlreadyAdded(Failure):
    """An earlier attempt at this very write was committed."""


class FormatChanged(Failure):
    def __init__(self) -> None:
        super().__init__("its format changed while it was open. Open it again.")


class Damaged(Failure):
    """The database holds what no store wrote."""

    def __init__(self, where: str) -> None:
        super().__init__(f"it is corrupt ({where}). Restore it from a backup.")


class Misdelivered(Failure):
    def __init__(self) -> None:
        super().__init__(
            "it answered with rows that were not asked for, and they were discarded. Check that no proxy or other "
            "process shares its connections, and that only a store writes to its tables."
        )
