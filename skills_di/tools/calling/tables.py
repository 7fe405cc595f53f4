"""A session's data tables, as a tool sees them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from skills_di.errors import UsageError
from skills_di.json_values import to_json_value
from skills_di.tools.results import Effects, Rows, Table

SUBJECTS = ("messages", "tool_calls", "tools", "config")


class DataTables(Mapping[str, Rows]):
    """The session's tables by name, each a list of rows. The model sees none of it. Inject it with `data_tables`."""

    def __init__(self, committed: Mapping[str, Table], uncommitted: Sequence[Effects]) -> None:
        self._tables = committed
        self._uncommitted = uncommitted

    @property
    def _published(self) -> list[tuple[str, Rows]]:
        return [batch for effects in self._uncommitted for batch in effects.tables]

    def __getitem__(self, name: str) -> Rows:
        """A copy of the table's rows. In a stored session, the first use of a table reads the store, and blocks."""
        if name not in self:
            raise KeyError(name)
        return list(to_json_value([row for batch in self._batches(name) for row in batch]))

    def __contains__(self, name: object) -> bool:
        return name in self._tables or any(name == published for published, _ in self._published)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._tables, *(name for name, _ in self._published)]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def count(self, name: str) -> int:
        """The number of rows, without copying them. Tables only grow, so the same count means the same rows."""
        return sum(map(len, self._batches(name)))

    def publish(self, name: str, rows: Iterable[Any]) -> None:
        """Append rows (dicts, dataclasses or models) to a table, new or not. They are kept if the call succeeds."""
        self._uncommitted[-1].tables.append((name, table_rows(name, rows)))

    def _batches(self, name: str) -> list[Table]:
        return [self._tables.get(name, []), *(rows for published, rows in self._published if published == name)]


def table_rows(name: str, rows: Iterable[Any]) -> Rows:
    """Rows as JSON values, so that a table reads the same from memory as from any store."""
    if not isinstance(name, str) or not name or name in SUBJECTS:
        raise UsageError(f"{name!r} cannot name a data table: it must be text, and none of {', '.join(SUBJECTS)}.")
    try:
        data: Rows = to_json_value(list(rows))
    except ValueError as error:
        raise UsageError(f"the rows for table `{name}` have no JSON form: {error}") from None
    if not all(isinstance(row, dict) for row in data):
        raise UsageError(f"each row for table `{name}` must be a dict, a dataclass or a model.")
    return data
