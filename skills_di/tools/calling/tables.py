"""A session's data tables, as a tool sees them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from skills_di.errors import UsageError
from skills_di.json_values import to_json_value
from skills_di.tools.results import Effects, Rows, Table

SUBJECTS = ("messages", "tool_calls", "tools", "config")


class DataTables(Mapping[str, Rows]):
    """A mapping from name to rows of the session's data tables, which the model never sees.

    A tool gets it from the loader `data_tables`.
    """

    def __init__(self, committed: Mapping[str, Table], uncommitted: Sequence[Effects]) -> None:
        self._tables = committed
        self._uncommitted = uncommitted

    @property
    def _published(self) -> list[tuple[str, Rows]]:
        return [batch for effects in self._uncommitted for batch in effects.tables]

    def __getitem__(self, name: str) -> Rows:
        """Return a copy of a table's rows. In a stored session, the first use of a table blocks to read the store."""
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
        """Return a table's number of rows without reading them. Tables only grow, so equal counts mean equal rows."""
        return sum(map(len, self._batches(name)))

    def publish(self, name: str, rows: Iterable[Any]) -> None:
        """Append rows to a table, and create the table if it is new. The rows are kept only if the call succeeds.

        Args:
            rows: Dicts, dataclasses or pydantic models.

        Raises:
            UsageError: The name is reserved for one of the session's own subjects, or a row is not a JSON object.
        """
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
