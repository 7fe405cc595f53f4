"""Whose model it is and where it runs, for traces. Each kind of model registers its own answers."""

from functools import singledispatch


@singledispatch
def vendor_of(model: object) -> str:
    """Whose API the model speaks."""
    return type(model).__name__


@singledispatch
def server_of(model: object) -> tuple[str, int] | None:
    """The host and port that the model's requests go to, if that is known without running a loader."""
    return None
