"""What an agent's sessions share: DuckDB's limits, a working folder, and the files that have been read."""

import os
import tempfile
import threading
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from skillsets._stopping import OnStop, raise_if_stopped
from skillsets._tables.snapshots import Snapshot, take_snapshot
from skillsets._tables.storage import Storage
from skillsets._tables.table_file import TableFile, Unreadable
from skillsets._tables.unpacking import check_workbook

_CACHED_FILES = 256
_MOST_UPLOADED_CELLS = 50_000_000
"""Short rows are filled up, so a small CSV file could otherwise stand for a vast table."""


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    version: tuple[int, ...] = ()
    outcome: Snapshot | str = ""


class Backend:
    """Does the work of a `TablesEngine`, which has checked these arguments."""

    def __init__(
        self,
        *,
        timeout: float,
        memory_mb: int,
        disk_mb: int,
        kept_mb: int,
        threads: int,
        folder: str | os.PathLike[str] | None,
    ) -> None:
        self._timeout = timeout
        self.storage = Storage(kept_mb << 20)
        self._settings = {
            "memory_limit": f"{memory_mb}MiB",
            "max_temp_directory_size": f"{disk_mb}MiB",
            "threads": str(threads),
            "async_threads": "0",  # Each call would start several for each processor.
            "autoinstall_known_extensions": "false",
            "autoload_known_extensions": "false",
            "allow_community_extensions": "false",
            "python_enable_replacements": "false",
        }
        self._folder = tempfile.TemporaryDirectory(prefix="skills-di-tables-", dir=folder, ignore_cleanup_errors=True)
        self._root = Path(self._folder.name).resolve()
        self._entries: OrderedDict[TableFile, _Entry] = OrderedDict()
        self._lock = threading.Lock()

    def close(self) -> None:
        self._entries.clear()
        self._folder.cleanup()

    def snapshot(self, file: TableFile, on_stop: OnStop) -> Snapshot:
        """The file as it is now. It is read again, or refused again, only if it has changed."""
        with self._lock:
            entry = self._entries.setdefault(file, _Entry())
            self._entries.move_to_end(file)
            if len(self._entries) > _CACHED_FILES:
                self._entries.popitem(last=False)
        with entry.lock:
            try:
                if (version := _version(file)) != entry.version:
                    entry.outcome, entry.version = self._read(file, on_stop), version
                    if _version(file) != version:
                        raise Unreadable("it changed while it was being read. Try again")
            except OSError as error:
                raise Unreadable(f"its file cannot be opened or copied ({error.strerror})") from error
            if isinstance(entry.outcome, str):
                raise Unreadable(entry.outcome)
            return entry.outcome

    def read_upload(self, data: bytes, file: TableFile, on_stop: OnStop) -> Snapshot | str:
        """Bytes that anyone may have sent, read with the file's options; or why they cannot be."""
        try:
            if file.format == "xlsx":
                check_workbook(data)
        except Unreadable as error:
            return str(error)
        path = self.new_path()
        try:
            path.write_bytes(data)
            return self._read(replace(file, path=path), on_stop, max(_MOST_UPLOADED_CELLS, len(data)))
        except OSError as error:
            raise Unreadable(f"it cannot be copied ({error.strerror})") from error
        finally:
            path.unlink(missing_ok=True)

    def _read(self, file: TableFile, on_stop: OnStop, most_cells: int | None = None) -> Snapshot | str:
        try:
            return take_snapshot(file, self._root, self._settings, on_stop, most_cells)
        except Unreadable as error:
            return str(error)
        except duckdb.OutOfMemoryException:
            return "it needs more memory than TablesEngine(memory_mb=...) allows"
        except duckdb.Error as error:
            # DuckDB's message holds paths, and the cause may pass, as a full disk does.
            raise Unreadable("DuckDB could not load it. A row may be over 2 MB, or the disk full") from error
        finally:
            raise_if_stopped(on_stop)  # What came of an interrupted reading must not be kept for others.

    def new_path(self) -> Path:
        return self._root / uuid.uuid4().hex

    def new_folder(self) -> "tempfile.TemporaryDirectory[str]":
        """Make a folder for one call."""
        return tempfile.TemporaryDirectory(dir=self._root, ignore_cleanup_errors=True)

    def connect(self, folder: Path) -> duckdb.DuckDBPyConnection:
        """Open an empty database that can reach no file outside `folder`, and whose settings cannot be changed."""
        db = duckdb.connect(config={**self._settings, "temp_directory": str(folder / "spill")})
        db.execute("SET allowed_directories = ?", [[f"{folder}{os.sep}"]])
        db.execute(f"""
            SET max_execution_time = {max(1, round(self._timeout * 1000))};
            SET TimeZone = 'UTC';
            SET enable_progress_bar = false;
            SET enable_external_access = false;
            SET lock_configuration = true;
        """)
        return db


def _version(file: TableFile) -> tuple[int, ...]:
    status = os.stat(file.path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
