"""Finding the store that a path or a URL on the command line names."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

from skills_di.cli.exits import Exit, Failure
from skills_di.stores import Store, open_store


def store_url(place: str) -> str:
    """A bare path is a SQLite file."""
    return place if "://" in place else f"sqlite:///{quote(place)}"


@contextmanager
def existing_store(place: str) -> Iterator[Store]:
    """Opening a store makes its file and tables, which a command that only reads must not do for a mistyped path."""
    url = store_url(place)
    with closing(open_store(url)) as store:
        if url.startswith("sqlite://"):
            _require_tables(Path(unquote(url.removeprefix("sqlite://").removeprefix("/").partition("?")[0])))
        yield store


def _require_tables(path: Path) -> None:
    if not path.is_file():
        raise Failure(Exit.STORE, f"there is no store at {path}.")
    try:
        with closing(sqlite3.connect(path)) as database:
            found = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'skills_di_format'").fetchone()
    except sqlite3.Error as error:
        raise Failure(Exit.STORE, f"cannot read {path}: {error}.") from None
    if not found:
        raise Failure(Exit.STORE, f"{path} is not a skills-di store: it has none of its tables.")
