"""`TablesEngine`: the limits that an application sets, and its handle on the back end."""

import os
from typing import Self

from skills_di.errors import DeclarationError
from skillsets._plain_arguments import require_values
from skillsets._tables.backend import Backend

_LONGEST_TIMEOUT = 86_400


class TablesEngine:
    """Reads each file once for all sessions, and sets the limits of each call's database. Safe across threads.

    Args:
        timeout: Seconds that one statement may run.
        memory_mb: Memory for one call's database, or for reading one file. Beyond it, DuckDB spills to disk.
        disk_mb: Disk space for one such spill.
        kept_mb: Disk space for the kept results and read uploads of all sessions together.
        threads: Threads for one call's database. The default is the number of processors, up to four.
        folder: Where to make the private working folder. The default is the system's temporary folder.
    """

    def __init__(
        self,
        *,
        timeout: float = 30,
        memory_mb: int = 1024,
        disk_mb: int = 8192,
        kept_mb: int = 8192,
        threads: int | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        sizes = {"memory_mb": memory_mb, "disk_mb": disk_mb, "kept_mb": kept_mb}
        require_values(timeout=timeout, memory_mb=memory_mb, disk_mb=disk_mb, kept_mb=kept_mb)
        require_values(threads=threads, folder=folder)
        threads = min(os.cpu_count() or 1, 4) if threads is None else threads
        if not (isinstance(timeout, int | float) and 0 < timeout <= _LONGEST_TIMEOUT):
            raise DeclarationError(
                f"TablesEngine: timeout must be above zero and at most {_LONGEST_TIMEOUT:,} seconds."
            )
        if not all(type(size) is int and size > 0 for size in (*sizes.values(), threads)):
            raise DeclarationError(
                "TablesEngine: kept_mb, memory_mb, disk_mb and threads must be whole numbers above zero."
            )
        if not (folder is None or (isinstance(folder, str | os.PathLike) and os.path.isdir(folder))):
            raise DeclarationError(f"TablesEngine: there is no folder {folder}. Make it first.")
        self._backend = Backend(timeout=timeout, threads=threads, folder=folder, **sizes)

    def close(self) -> None:
        """Delete the working folder. Close the sessions that use this engine first."""
        self._backend.close()

    def __enter__(self) -> Self:
        """Return the engine. Leaving the block calls `close`."""
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def backend_of(engine: TablesEngine) -> Backend:
    return engine._backend  # noqa: SLF001
