"""Importing a skill's optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from skills_di.errors import MissingExtra


@contextmanager
def needs_extra(feature: str, extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(feature, extra) from error
