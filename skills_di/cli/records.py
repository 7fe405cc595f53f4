"""`logs` and `sessions`: listing what a store holds."""

import re
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from rich.table import Column

from skills_di.cli.escaping import literal
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.terminal import Terminal
from skills_di.records import LogEntry, SessionInfo

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def read_time(text: str) -> datetime:
    """An age such as `15m`, or an ISO date or time, in UTC unless it says otherwise."""
    try:
        if age := re.fullmatch(r"(\d+)([smhd])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Failure(Exit.USAGE, "--since takes an age (90s, 15m, 2h, 7d) or an ISO date or time.") from None


def show_logs(entries: list[LogEntry], terminal: Terminal, *, as_json: bool) -> None:
    """`entries` are the newest first, as a store gives them. They are shown with the newest last."""
    screen, entries = terminal.out, entries[::-1]
    if as_json:
        screen.json([asdict(entry) for entry in entries])
    elif not entries:
        terminal.note("No runs match. An agent records them if it has log=True.")
    elif screen.is_terminal:
        columns = [Column("time (UTC)", no_wrap=True, style="dim"), Column("tool", style="cyan", overflow="fold")]
        columns += [Column("ms", justify="right", no_wrap=True), _folded("arguments"), _folded("result")]
        screen.table(columns, map(_log_row, entries))
    else:
        screen.table([], map(_log_line, entries))


def _log_row(entry: LogEntry) -> list[str | tuple[str, str]]:
    result = (entry.output or "", "") if entry.error is None else (entry.error, "red")
    arguments = " ".join(f"{name}={literal(value)}" for name, value in entry.arguments.items())
    return [f"{entry.time:%m-%d %H:%M:%S}", entry.tool, f"{entry.duration * 1000:.0f}", arguments, result]


def _log_line(entry: LogEntry) -> list[str]:
    outcome = ("ok", entry.output or "") if entry.error is None else ("error", entry.error)
    head = [_iso(entry.time), entry.session_id or "-", entry.tool, entry.version, f"{entry.duration * 1000:.0f}"]
    return [*head, literal(entry.arguments), *outcome]


def show_sessions(sessions: list[SessionInfo], terminal: Terminal, *, as_json: bool) -> None:
    screen = terminal.out
    if as_json:
        screen.json([asdict(info) for info in sessions])
    elif not sessions:
        terminal.note("The store has no sessions. Only a session with an id is stored.")
    else:
        time = (lambda moment: f"{moment:%Y-%m-%d %H:%M}") if screen.is_terminal else _iso
        columns = [Column("id", style="cyan", overflow="fold"), _folded("owner"), Column("rows", justify="right")]
        columns += [Column(f"{title} (UTC)", no_wrap=True, style="dim") for title in ("created", "updated")]
        screen.table(
            columns, ([s.id, literal(s.owner), str(s.rows), time(s.created), time(s.updated)] for s in sessions)
        )


def _folded(title: str) -> Column:
    return Column(title, overflow="fold")


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
