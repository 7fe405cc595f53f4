"""The agents that worker processes serve: `python -m tests.integrations.temporal.clinic FOLDER`.

The folder holds the workers' settings, and a file to which each run of a tool adds a line.
"""

import asyncio
import json
import sys
from datetime import date, timedelta
from pathlib import Path

from skills_di import (
    Call,
    Depends,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    SkillSet,
    current_call,
    tool_method,
    view_action,
)
from skills_di.models import OpenAIChat

API_KEY = "sk-model-key-0123456789"
DSN = "postgresql://clinic:hidden-password@records.invalid/clinic"

patient = Implicit[int]("patient", identity=True)
ward = Implicit[str]("ward", default="north")
token = Implicit[str]("token", secret=True)


def token_of(who: int = IgnoreDepends(patient)) -> str:
    return f"bearer-secret-of-{who}"


class Clinic(SkillSet):
    def __init__(self, folder, worker):
        self.folder, self.worker = folder, worker

    def note(self, tool, **facts):
        with open(self.folder / "runs", "a") as runs:
            runs.write(json.dumps({"tool": tool, "worker": self.worker, **facts}) + "\n")

    async def wait_for_gate(self):
        while not (self.folder / "gate").exists():
            await asyncio.sleep(0.05)

    @view_action
    def whoami(self, who: int = IgnoreDepends(patient), where: str = IgnoreDepends(ward)) -> str:
        self.note("whoami", patient=who)
        return f"patient {who} in {where}"

    @tool_method
    def move(self, to: str) -> str:
        ward.set(to)
        return "moved"

    @tool_method(approval=True)
    def book(self, day: date, where: str = Depends(ward), who: int = IgnoreDepends(patient)) -> str:
        self.note("book", patient=who)
        return f"booked {day:%d %B} in {where}"

    @view_action
    def leak(self, fail: bool, key: str = IgnoreDepends(token), dsn: str = IgnoreDepends(lambda: DSN)) -> str:
        if fail:
            raise ConnectionError(f"{dsn} refused {key}")
        return f"sent with {key}"

    @view_action
    def scan(self, fill: str) -> str:
        return fill * 90_000

    @view_action
    async def slow_read(self) -> str:
        self.note("slow_read")
        await self.wait_for_gate()
        return "read"

    @tool_method
    async def charge(self) -> str:
        self.note("charge")
        await self.wait_for_gate()
        return "charged"

    @tool_method(idempotent=True)
    async def upsert(self, call: Call = IgnoreDepends(current_call)) -> str:
        self.note("upsert", key=call.idempotency_key)
        await self.wait_for_gate()
        return "upserted"


def clinic_agent(folder, worker, *, model_url, store, lease_seconds=30):
    return SkillsAgent(
        model=OpenAIChat("scripted", base_url=model_url, api_key=API_KEY),
        skills=[Clinic(folder, worker)],
        scopes={token: token_of},
        store=store,
        limits=Limits(lease_seconds=lease_seconds),
    )


async def serve(folder, worker):
    from skills_di.integrations.temporal import run_worker

    settings = json.loads((folder / "settings").read_text())
    agent = clinic_agent(folder, worker, **settings["agent"])
    # Without this, a workflow waits ten seconds for the dead worker that had it cached.
    sticky = timedelta(seconds=1)
    await run_worker(
        {"clinic": agent}, identity=worker, sticky_queue_schedule_to_start_timeout=sticky, **settings["worker"]
    )


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), sys.argv[2]))
