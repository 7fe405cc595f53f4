"""One call's own database."""

import os
import re
import shutil
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import duckdb

from skills_di import DataTables
from skills_di.errors import ToolError
from skillsets._stopping import OnStop
from skillsets._tables.backend import Backend
from skillsets._tables.guard import tables_read
from skillsets._tables.json_rows import load_json_rows
from skillsets._tables.names import cut, folded, identifier, literal
from skillsets._tables.options import OPTIONS_TABLE, ReadOptions, store_options, stored_options
from skillsets._tables.preview import columns_of, preview
from skillsets._tables.snapshots import Snapshot
from skillsets._tables.storage import Holdings, KeptResult
from skillsets._tables.table_file import TableFile, Unreadable
from skillsets._tables.totals import TOTAL_WORD
from skillsets._tables.uploads import Upload

MAX_KEPT = 100

_KEPT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
_TEXT = r"'(?:[^']|'')*+'"
# Text that a query filters out comes first, so that only the rest is captured.
_SOUGHT_TEXT = re.compile(
    rf"(?i)(?:!=|<>|\bnot\s+i?like)\s*{_TEXT}|\bnot\s+in\s*\((?:\s*{_TEXT}\s*,?)++|\"[^\"]*+\"|({_TEXT})"
)
_CONVERTS_PERCENT = re.compile(r"(?i)(replace|trim)\([^']{0,200}'[^']{0,20}%")
_MOST_SOUGHT = 50
_MOST_TRIED_ALONE = 3
_MAX_NOTES = 20
_NO_ROOM = "The result is too large to keep. Select fewer rows or columns."
_HOW_TO_SET = "To set options for this session, pass them to describe_table."
_NAMES_OPTION = re.compile(rf"\b({'|'.join(ReadOptions.model_fields)})=")


class Workspace:
    """A locked-down DuckDB instance that lasts for one call, and holds only the tables that the call names.

    A file or a kept result is a view of a link in the call's folder. A data table is copied in. Use the other
    methods inside `serving`.
    """

    _db: duckdb.DuckDBPyConnection
    _folder: Path

    def __init__(
        self,
        backend: Backend,
        holdings: Holdings,
        files: Mapping[str, TableFile],
        uploads: Mapping[str, Upload],
        data: DataTables,
        on_stop: OnStop,
    ) -> None:
        self._backend, self._holdings, self._storage = backend, holdings, backend.storage
        self._uploads, self._data, self._on_stop = uploads, data, on_stop
        self._given = given = {**files, **{name: upload.table for name, upload in uploads.items()}}
        self._options = stored_options(data, given)
        self._files = given | {name: one.applied_to(given[name]) for name, one in self._options.items()}
        # These three are keyed by folded name.
        self._sources = {folded(name): name for name in (*data, *given) if name != OPTIONS_TABLE}
        self._loaded: dict[str, Snapshot | KeptResult | None] = {}
        self._kept = self._storage.results(holdings)
        for key in self._kept.keys() & self._sources.keys():
            self._storage.remove(holdings, key)
            del self._kept[key]

    @contextmanager
    def serving(self) -> Iterator[Self]:
        """DuckDB's errors become `ToolError`."""
        with self._backend.new_folder() as folder:
            self._folder = Path(folder)
            try:
                with self._backend.connect(self._folder) as self._db, self._on_stop(self._db.interrupt):
                    yield self
            except duckdb.Error as error:
                raise ToolError(self._explain(error)) from error
            finally:
                # An error's traceback may keep this object, which must then keep neither the session nor its files.
                del self._data, self._uploads, self._loaded, self._kept

    def uploaded_as(self, table: str) -> str | None:
        return self._uploads[table].file.name if table in self._uploads else None

    def names(self) -> list[str]:
        return [*self._sources.values(), *(result.name for result in self._kept.values())]

    def open(self, table: str) -> list[str]:
        """Make a table ready for queries, and return the notes on how it was read."""
        key = folded(table)
        if key in self._kept:
            return self._open_kept(key)
        name = self._sources.get(key)
        if name is None:
            known = cut(", ".join(self.names()), 2000) or "none"
            raise ToolError(f"There is no table `{cut(table)}`. The tables are: {known}.")
        try:
            return self._open_file(name) if name in self._files else self._open_data(name)
        except Unreadable as error:
            advice = f" {_HOW_TO_SET}" if _NAMES_OPTION.search(str(error)) else ""
            raise ToolError(f"Table `{name}` cannot be read: {error}.{advice}") from error

    def settle(self, table: str, options: ReadOptions) -> None:
        """Read a file with these options from now on, in place of earlier ones. If that fails, nothing changes."""
        name = self._sources.get(folded(table), table)
        if name not in self._given:
            self.open(table)
            raise ToolError(f"`{name}` is not a file, so it takes no options.")
        self._files[name] = options.applied_to(self._given[name])
        self.open(name)
        self._options[name] = options
        store_options(self._data, name, self._given[name], options)

    def columns(self, table: str) -> list[tuple[str, str]]:
        """The name and type of each column of an open table."""
        return columns_of(self._db, f"FROM {identifier(table)}")

    def count(self, table: str) -> int:
        """The number of rows in an open table."""
        return int(self._db.execute(f"SELECT count(*) FROM {identifier(table)}").fetchall()[0][0])

    def run(self, sql: str, max_rows: int, keep_as: str | None = None) -> dict[str, Any]:
        """Check and run a query, and return its preview."""
        read, defined = tables_read(self._db, sql)
        known = {folded(name) for name in self.names()}
        tables = sorted(read - (defined - known))
        notes = self._open_all(tables)
        if self._restore_totals(tables, sql):
            notes = self._open_all(tables)
        # Such a query may also run on fractions, and would then be out by a factor of 100.
        if _CONVERTS_PERCENT.search(sql) and (result := self._result_on_text(tables, sql, max_rows, keep_as)):
            return result
        try:
            return self._result(sql, max_rows, keep_as, notes)
        except (duckdb.BinderException, duckdb.ConversionException) as error:
            if result := self._result_on_text(tables, sql, max_rows, keep_as):
                return result
            # How a file was read is often why a query does not fit it.
            raise ToolError("\n".join([self._explain(error), *notes])) from error

    def _open_all(self, tables: list[str]) -> list[str]:
        notes = [f"{key}: {note}" for key in tables for note in self.open(key)]
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more notes are not shown."]
        return [*notes, _HOW_TO_SET] if any(map(_NAMES_OPTION.search, notes)) else notes

    def _snapshots(self, tables: list[str]) -> dict[str, Snapshot]:
        loaded = {name: self._loaded.get(folded(name)) for name in self._files if folded(name) in tables}
        return {name: version for name, version in loaded.items() if isinstance(version, Snapshot)}

    def _restore_totals(self, tables: list[str], sql: str) -> bool:
        """For this call, put back the totals of tables in which the query looks one up by its label."""
        texts = (text[1:-1].replace("''", "'").lower() for text in _SOUGHT_TEXT.findall(sql) if text)
        sought = list(dict.fromkeys(texts))[:_MOST_SOUGHT]
        names = [
            name
            for name, snapshot in self._snapshots(tables).items()
            if any(self._asks_for_total(text, name, snapshot) for text in sought)
        ]
        for name in names:
            self._files[name] = replace(self._files[name], totals="keep")
        return bool(names)

    def _asks_for_total(self, text: str, table: str, snapshot: Snapshot) -> bool:
        """Whether text in a query means a total. 'North%' does not if it also matches data."""
        labels = {label.lower() for label in snapshot.total_labels}
        part = text.strip("%^$")
        if not any(map(str.isalpha, part)) or not any(part in label for label in labels):
            return False
        if text in labels or re.search(TOTAL_WORD, part):
            return True
        found = f"SELECT contains(lower(COLUMNS(*)::VARCHAR), ?) FROM {identifier(table)}"
        return not any(self._db.execute(f"SELECT bool_or(COLUMNS(*)) FROM ({found})", [part]).fetchall()[0])

    def _result_on_text(self, tables: list[str], sql: str, max_rows: int, keep_as: str | None) -> dict[str, Any] | None:
        """Try a query on the text of money, percentages and durations, which it may convert itself."""
        converted = [(name, one) for name, snapshot in self._snapshots(tables).items() for one in snapshot.unit_columns]
        named = [(name, one) for name, one in converted if folded(one) in folded(sql)]
        # A column that is text sorts wrongly, so as few as possible are.
        trials = [*((one,) for one in named[:_MOST_TRIED_ALONE]), tuple(named), tuple(converted)]
        files = self._files
        for trial in filter(None, dict.fromkeys(trials)):
            self._files = dict(files)
            for name, column in trial:
                self._files[name] = replace(self._files[name], text_columns=[*self._files[name].text_columns, column])
            columns = cut(str([column for _, column in trial]), 200)
            note = f"The query needs text, so {columns} were left as written, and sort as text."
            with suppress(duckdb.BinderException, duckdb.ConversionException):
                return self._result(sql, max_rows, keep_as, [note, *self._open_all(tables)])
        self._files = files
        self._open_all(tables)
        return None

    def _result(self, sql: str, max_rows: int, keep_as: str | None, notes: list[str]) -> dict[str, Any]:
        if keep_as is not None:
            self._keep(sql, keep_as)
            sql = f"FROM {identifier(keep_as)}"
        result = preview(self._db, sql, max_rows)
        result["notes"] += notes
        return result if keep_as is None else {"kept_as": keep_as, **result}

    def _open_file(self, name: str) -> list[str]:
        file = self._files[name]
        snapshot = self._read_upload(name) if name in self._uploads else self._backend.snapshot(file, self._on_stop)
        if self._loaded.get(folded(name)) is not snapshot:
            self._view(name, f"read_parquet({literal(self._link(snapshot.path))})")
            self._loaded[folded(name)] = snapshot
        # Row numbers that suited a file may cut off data once it has changed.
        if options := str(self._options.get(name, "")):
            return [*snapshot.notes, f"It was read with your options: {cut(options, 300)}."]
        return snapshot.notes

    def _read_upload(self, name: str) -> Snapshot:
        file = self._files[name]
        if (outcome := self._storage.use(self._holdings, file)) is None:
            outcome = self._backend.read_upload(self._uploads[name].file.data, file, self._on_stop)
            self._storage.put(self._holdings, file, outcome)
        if not isinstance(outcome, Snapshot):
            raise Unreadable(outcome)
        return outcome

    def _open_data(self, name: str) -> list[str]:
        if folded(name) not in self._loaded:
            load_json_rows(self._db, name, self._data[name], self._folder / "rows.json")
            self._loaded[folded(name)] = None
        return []

    def _open_kept(self, key: str) -> list[str]:
        if self._loaded.get(key) is not (result := self._kept[key]):
            self._storage.use(self._holdings, key)
            link = self._link(result.path)
            self._db.execute(f"ATTACH {literal(link)} AS {identifier(link.name)} (TYPE duckdb, READ_ONLY)")
            self._view(result.name, f"{identifier(link.name)}.result")
            self._loaded[key] = result
        return []

    def _keep(self, sql: str, name: str) -> None:
        key = folded(name)
        if not _KEPT_NAME.fullmatch(name):
            raise ToolError("keep_as must be a letter followed by at most 62 letters, digits or underscores.")
        if key in self._sources:
            raise ToolError(f"`{name}` is a source table, which cannot be replaced. Choose another name for keep_as.")
        if key not in self._kept and len(self._kept) >= MAX_KEPT:
            raise ToolError(f"{MAX_KEPT} results are kept already. Use the name of one that you no longer need.")
        path, result = self._folder / uuid.uuid4().hex, KeptResult(name, self._backend.new_path())
        self._db.execute(f"ATTACH {literal(path)} AS {identifier(path.name)} (TYPE duckdb)")
        with self._within_the_storage(path):
            self._db.execute(f"CREATE TABLE {identifier(path.name)}.result AS FROM query(?)", [sql])
            self._db.execute(f"CHECKPOINT {identifier(path.name)}; DETACH {identifier(path.name)}")
        path.rename(result.path)
        if not self._storage.put(self._holdings, key, result):
            result.path.unlink()
            raise ToolError(_NO_ROOM)
        self._kept[key] = result
        self._open_kept(key)

    @contextmanager
    def _within_the_storage(self, path: Path) -> Iterator[None]:
        """Stop a result as soon as its file is too large to keep. DuckDB has no limit for that."""
        ended = threading.Event()

        def is_too_large() -> bool:
            return path.exists() and path.stat().st_size > self._storage.capacity

        def watch() -> None:
            while not ended.wait(0.1):
                if is_too_large():
                    self._db.interrupt()

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        except duckdb.Error as error:
            if is_too_large():
                raise ToolError(_NO_ROOM) from error
            raise
        finally:
            ended.set()
            watcher.join()

    def _view(self, name: str, source: str) -> None:
        self._db.execute(f"CREATE OR REPLACE VIEW {identifier(name)} AS FROM {source}")

    def _link(self, path: Path) -> Path:
        """The database can open nothing outside its folder."""
        link = self._folder / uuid.uuid4().hex
        try:
            os.link(path, link)
        except OSError:  # Some file systems have no hard links.
            shutil.copyfile(path, link)
        return link

    def _explain(self, error: duckdb.Error) -> str:
        if isinstance(error, duckdb.InterruptException):
            return "The query ran out of time and was stopped. Filter or aggregate earlier, and check the joins."
        if isinstance(error, duckdb.OutOfMemoryException):
            return "The query ran out of memory. Select fewer rows or columns."
        message = str(error)
        if not isinstance(error, duckdb.ParserException):
            message = message.partition("\n\nLINE ")[0]  # It would quote the statement that wraps the model's.
        return cut(re.sub(re.escape(str(self._folder)) + r"[\w./\\-]*", "[file]", message), 2000)
