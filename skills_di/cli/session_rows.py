"""`sessions --show`: what was said in one session, and what became of its requests."""

from collections.abc import Sequence
from typing import Any

from rich.table import Column

from skills_di.agent.hosting import rows as row_format
from skills_di.cli.escaping import literal
from skills_di.cli.exits import Exit, Failure
from skills_di.cli.importing import nearest
from skills_di.cli.terminal import Screen
from skills_di.cli.transcript import Transcript
from skills_di.json_values import spelling
from skills_di.records import Row
from skills_di.stores import Store


def read_rows(store: Store, session_id: str) -> Sequence[Row]:
    owners = {info.id: info.owner for info in store.sessions()}
    owner = spelling(owners.get(session_id))
    if session_id not in owners or (page := store.read(session_id, owner)) is None:
        raise Failure(Exit.USAGE, f"there is no session `{session_id}`. {nearest(session_id, owners)}".rstrip())
    return page.rows


def show_messages(rows: Sequence[Row], screen: Screen, *, as_json: bool) -> None:
    if as_json:
        screen.json([row.data for row in rows if row.subject == "messages"])
        return
    transcript, tools = Transcript(screen), dict[str, str]()
    for subject, data in rows:
        if subject == "messages":
            _show_message(data, tools, transcript)
        elif subject == row_format.REQUESTS and data["error"]:
            transcript.remark(f"{data['time']}: the request to {data['model']} failed: {data['error']}", "red")
        elif subject == row_format.FAILURE and data["error"]:
            transcript.remark(f"{data['at']}: the turn failed: {_error_of(data)}", "red")
        elif subject == row_format.REWIND:
            transcript.remark(f"rewound, to its first {data['keep']} messages")
        elif subject == row_format.HANDOFF:
            transcript.handed_off(data["agent"])


def _show_message(message: dict[str, Any], tools: dict[str, str], transcript: Transcript) -> None:
    content = message.get("content")
    text = content if isinstance(content, str) else "" if content is None else literal(content)
    if message["role"] == "user":
        transcript.question(text)
    elif message["role"] == "tool":
        transcript.returned(tools.get(message["tool_call_id"], ""), text, is_error="is_error" in message)
    else:
        transcript.text(text)
    for call in message.get("tool_calls") or ():
        tools[call["id"]] = call["function"]["name"]
        transcript.called(tools[call["id"]], call["function"]["arguments"])
    transcript.end_line()


def show_requests(rows: Sequence[Row], screen: Screen, *, as_json: bool) -> None:
    if as_json:
        requests = [data for subject, data in rows if subject == row_format.REQUESTS]
        failures = [data for subject, data in rows if subject == row_format.FAILURE and data["error"]]
        screen.json({"requests": requests, "failures": failures})
        return
    lines: list[list[str | tuple[str, str]]] = []
    for subject, data in rows:
        if subject == row_format.REQUESTS:
            counts = [f"{data['duration'] * 1000:.0f}", str(data["input_tokens"]), str(data["output_tokens"])]
            outcome = (data["error"], "red") if data["error"] else "ok"
            lines.append([data["time"], data["agent"], data["model"], *counts, outcome])
        elif subject == row_format.FAILURE and data["error"]:
            lines.append([data["at"], *["-"] * 5, (f"the turn failed: {_error_of(data)}", "red")])
    columns = [Column(title, overflow="fold") for title in ("time", "agent", "model")]
    columns += [Column(title, justify="right", no_wrap=True) for title in ("ms", "in", "out")]
    screen.table([*columns, Column("result", overflow="fold")], lines)


def _error_of(failure: dict[str, Any]) -> str:
    return f"{failure['error']}: {failure['message']}".removesuffix(": ")
