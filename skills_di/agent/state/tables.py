"""`StoredTable`: a data table that stays in the store until it is used."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from skills_di.errors import SessionConflict
from skills_di.records import Cursor
from skills_di.stores.backend import Backend, Placed, now
from skills_di.tools.results import Rows


class StoredTable:
    """Its first `count` rows were committed before `end`. Iterating reads them, and blocks, unless `load` has."""

    def __init__(self, backend: Backend, session_id: str, owner: str, end: Cursor, name: str, count: int) -> None:
        self._backend, self._session_id, self._owner = backend, session_id, owner
        self._end, self._name, self._count = end, name, count
        self._stored: Rows | None = None
        self._later: Rows = []

    def __len__(self) -> int:
        return self._count + len(self._later)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return chain(now(self._read(self._backend.blocking)), self._later)

    def extend(self, batch: Iterable[dict[str, Any]], /) -> None:
        self._later.extend(batch)

    async def load(self) -> None:
        await self._read(self._backend)

    async def _read(self, backend: Backend) -> Rows:
        if self._stored is None:
            found = await backend.search(self._session_id, self._owner, ["table"], end=self._end, table=self._name)
            self._stored = [row for _, batch in still_there(found) for row in batch.data["rows"]]
        return self._stored


def still_there(found: list[Placed] | None) -> list[Placed]:
    if found is None:
        raise SessionConflict("the session was deleted while it was being read.")
    return found
