"""Keeping the garbage collector out of the package's import."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """What an import makes stays alive, so searching it for garbage only costs time: about an eighth of ours.

    The collector is left as it was found, and whatever is garbage is still freed by its next full pass.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # These two move every object to the oldest generation without visiting any. They would undo a program's
            # own `freeze`, so they are skipped after one.
            if not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()
