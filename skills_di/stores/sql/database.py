"""Running batches on a SQL database: opening it, trying again, and naming it in errors."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from sqlalchemy import URL, exc, make_url

from skills_di.errors import StoreError
from skills_di.stores.backend import now
from skills_di.stores.locks import ProcessLock
from skills_di.stores.sql import migrations, tables
from skills_di.stores.sql.batches import Batch
from skills_di.stores.sql.columns import Records
from skills_di.stores.sql.failures import Dropped, Failure, FormatChanged, Silent, Unreachable, Unwritable
from skills_di.stores.threads import Threads

DEFAULT_TIMEOUT = 10.0
MAX_TIMEOUT = 86_400
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5


def parse(url: str) -> tuple[URL, float]:
    """The URL without its `timeout` option, and that option in seconds. An error never repeats the URL."""
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise StoreError("the store's URL is malformed. Check its port, and percent-encode its password.") from None
    try:
        timeout = float(parsed.normalized_query.get("timeout", [DEFAULT_TIMEOUT])[-1])
    except ValueError:
        timeout = 0
    if not 0 < timeout <= MAX_TIMEOUT:
        raise StoreError(f"`timeout` in the store's URL must be a number of seconds, above 0 and up to {MAX_TIMEOUT}.")
    return parsed.difference_update_query(["timeout"]), timeout


class _Explaining:
    """Turns a `Failure` in the block into a `StoreError`."""

    def __init__(self, opening: str) -> None:
        self._opening = opening

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Failure):
            # The driver's error can quote a row, so it is kept out of tracebacks.
            raise StoreError(f"{self._opening}: {error}") from None


class Database(ABC):
    """A database that is brought to the current format on first use.

    Args:
        name: For messages. It holds no password.
        phrases: How it spells each `{name}` in a statement that is not a table's.
        prefix: What comes before a table's name.
    """

    dialect: ClassVar[str]

    def __init__(self, name: str, phrases: Mapping[str, str], prefix: str = "") -> None:
        self.name = name
        self.reading, self.writing = _Explaining(f"cannot read {name}"), _Explaining(f"cannot write to {name}")
        self._phrases = {**phrases, **{table: f"{prefix}skills_di_{table}" for table in tables.NAMES}}
        self._is_open = False
        self._opening, self._opener = ProcessLock(), Threads(1)
        self._last_failure: tuple[float, Failure] | None = None
        self._upgrade_failed = False

    async def run(self, batch: Batch, blocking: bool) -> list[Records]:
        """What each statement returned, the writes' first. If `blocking`, it never suspends."""
        deadline, pause = None, _FIRST_PAUSE
        while True:
            try:
                return await self._attempt(batch, blocking)
            except Unreachable as failure:
                first = deadline is None
                deadline = deadline or time.monotonic() + batch.patience
                if not batch.repeatable:
                    raise
                batch.repeated = True
                if first and isinstance(failure, Dropped):
                    continue
                if (left := deadline - time.monotonic()) <= 0:
                    raise
            if blocking:
                time.sleep(min(pause, left))
            else:
                await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def close(self, blocking: bool) -> None:
        self._is_open = self._upgrade_failed = False
        await self._disconnect(blocking)

    async def _attempt(self, batch: Batch, blocking: bool) -> list[Records]:
        if not self._is_open and not await self._open(bool(batch.writes), blocking):
            return await self._execute(_with_stand_ins(batch), blocking)
        try:
            return await self._execute(batch, blocking)
        except FormatChanged:
            self._is_open = False
            await self._open(bool(batch.writes), blocking)  # This says what the format is now.
            raise

    async def _open(self, to_write: bool, blocking: bool) -> bool:
        """False if it lacks this release's additions and cannot be given them, and the caller only reads."""
        asked = time.monotonic()

        def in_turn() -> bool:
            with self._opening.current:
                if self._is_open:
                    return True
                # Callers that queued behind a slow failure share it, and do not each wait as long again.
                if self._last_failure and self._last_failure[0] > asked:
                    shared = self._last_failure[1]
                    if not isinstance(shared, Unwritable):
                        raise Silent(str(shared))
                    if to_write:
                        raise Unwritable(str(shared))
                try:
                    self._is_open = self._upgrade(to_write)
                except (Silent, Unwritable) as failure:
                    self._last_failure = time.monotonic(), failure
                    raise
                return self._is_open

        return in_turn() if blocking else await self._opener.run(in_turn)

    def _upgrade(self, to_write: bool) -> bool:
        def run(batch: Batch) -> list[Records]:
            batch.urgent = True
            return now(self._execute(batch, True))

        found = migrations.look(run)
        can_do_without = found.has_tables and not found.is_current and not to_write
        if can_do_without and self._upgrade_failed:
            return False
        try:
            migrations.migrate(run, found, self.dialect)
        except Unwritable:
            if not can_do_without:
                raise
            self._upgrade_failed = True
            return False
        return True

    @abstractmethod
    async def _execute(self, batch: Batch, blocking: bool) -> list[Records]:
        """Run the batch once. Raises only a `Failure`, or a cancellation."""

    @abstractmethod
    async def _disconnect(self, blocking: bool) -> None: ...


def _with_stand_ins(batch: Batch) -> Batch:
    def rewritten(statement: str) -> str:
        for table, stand_in in tables.STAND_INS.items():
            statement = statement.replace(f"{{{table}}}", stand_in)
        return statement

    return Batch(reads=[(rewritten(statement), values) for statement, values in batch.reads], indexed=False)
