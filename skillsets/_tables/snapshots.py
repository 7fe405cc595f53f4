"""Turn a file into a typed Parquet copy, which sessions share."""

import shutil
import tempfile
import uuid
import weakref
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import duckdb

from skillsets._stopping import OnStop
from skillsets._tables.column_types import typed_select
from skillsets._tables.delimited import read_delimited
from skillsets._tables.distant_totals import note_distant_totals
from skillsets._tables.grid import drop_footer
from skillsets._tables.names import literal
from skillsets._tables.table_file import TableFile, Unreadable
from skillsets._tables.workbook import read_workbook

_GROUP_CELLS = 2_000_000


@dataclass(eq=False)
class Snapshot:
    """A file as it was when it was read. The copy is deleted when nothing refers to this object."""

    path: Path
    notes: list[str]
    total_labels: set[str] = field(default_factory=set)
    unit_columns: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        weakref.finalize(self, self.path.unlink, missing_ok=True)


def take_snapshot(
    file: TableFile, folder: Path, settings: dict[str, str], on_stop: OnStop, most_cells: int | None
) -> Snapshot:
    """Read a file into `folder`, on a connection of its own that never runs a model's SQL."""
    snapshot = Snapshot(folder / f"{uuid.uuid4().hex}.parquet", [])
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        duckdb.connect(config={**settings, "temp_directory": scratch}) as db,
        on_stop(db.interrupt),
    ):
        db.execute("SET enable_progress_bar = false")
        if file.format == "parquet":
            shutil.copyfile(file.path, snapshot.path)
            try:
                db.execute(f"DESCRIBE FROM read_parquet({literal(snapshot.path)})")
            except duckdb.Error as error:
                raise Unreadable("it is empty, damaged or not Parquet. Export it again") from error
        else:
            read = read_workbook if file.format == "xlsx" else partial(read_delimited, most_cells=most_cells)
            grid = read(db, file, Path(scratch))
            drop_footer(db, file)
            note_distant_totals(db, grid, file)
            # The writer reserves memory for a whole group of rows in every column, however few rows there are.
            options = f"FORMAT parquet, ROW_GROUP_SIZE {min(122_880, _GROUP_CELLS // len(grid.labels))}"
            db.execute(f"COPY ({typed_select(db, grid, file)}) TO {literal(snapshot.path)} ({options})")
            snapshot.notes = grid.notes
            snapshot.total_labels, snapshot.unit_columns = grid.total_labels, grid.unit_columns
    return snapshot
