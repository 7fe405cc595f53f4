"""What one turn costs on Temporal, beside the same turn in one process: `python -m tests.benchmarks.temporal_cost`.

A turn is two requests to the scripted OpenAI server and one tool call between them. Sessions are in PostgreSQL, and
two worker processes serve them. CPU time is read from /proc, so this needs Linux. The model's own is not counted.
"""

import argparse
import asyncio
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg
from temporalio.client import Client

from tests.integrations.temporal.clinic import clinic_agent, patient
from tests.integrations.temporal.fleet import Fleet
from tests.support.fake_openai import in_process, script
from tests.support.postgres import new_database
from tests.support.temporal import running_server

QUESTION = script([("whoami", {})], "You are on the north ward.")
AT_ONCE = 10


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pid):
    """Of a process and its children, living or not."""
    seconds = sum(map(int, stat(pid)[11:15])) / os.sysconf("SC_CLK_TCK")
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with suppress(FileNotFoundError, ProcessLookupError):
            seconds += cpu_seconds(child)
    return seconds


def postmaster(url):
    with psycopg.connect(url) as connection:
        return int(stat(connection.info.backend_pid)[1])


async def cost(sessions, processes):
    """Milliseconds of CPU a turn, for each group of processes and for this one."""
    slots = asyncio.Semaphore(AT_ONCE)

    async def turn(session):
        async with slots:
            assert await session.answer(QUESTION) == "You are on the north ward."

    def used():
        return {name: sum(map(cpu_seconds, pids)) for name, pids in processes.items()} | {"this": time.process_time()}

    before = used()
    await asyncio.gather(*map(turn, sessions))
    return {name: (seconds - before[name]) * 1000 / len(sessions) for name, seconds in used().items()}


def earlier_turns(count):
    call = {"type": "function", "function": {"name": "whoami", "arguments": "{}"}}
    for number in range(count):
        yield {"role": "user", "content": "q" * 200}
        yield {"role": "assistant", "content": None, "tool_calls": [call | {"id": f"old_{number}"}]}
        yield {"role": "tool", "tool_call_id": f"old_{number}", "content": "r" * 1000}
        yield {"role": "assistant", "content": "a" * 500}


async def compare(fleet, agent, processes, turns, earlier):
    names = {where: [f"{where}-{earlier}-{number}" for number in range(turns)] for where in ("local", "remote")}
    for name in [*names["local"], *names["remote"]] if earlier else ():
        await agent.session(name, scopes=[patient.bind(1)], history=earlier_turns(earlier)).resume()
    local = await cost([agent.session(name, scopes=[patient.bind(1)]) for name in names["local"]], processes)
    remote = await cost(sessions := [fleet.session(name) for name in names["remote"]], processes)
    events = (await fleet.client.get_workflow_handle(sessions[0].workflow_id).fetch_history()).events
    print(f"\nAfter {earlier} earlier turns, the mean of {turns} turns, in ms of CPU")
    print(f"  in one process: {local['this']:.1f}; PostgreSQL {local['database']:.1f}")
    print(f"  workers: {remote['workers']:.1f} ({remote['workers'] / local['this']:.1f} times as much)")
    print(f"  Temporal {remote['server']:.1f}; PostgreSQL {remote['database']:.1f}; client {remote['this']:.1f}")
    print(f"  history: {len(events)} events, {sum(event.ByteSize() for event in events):,} bytes")


async def main(turns):
    with (
        running_server() as (address, server),
        new_database() as store,
        in_process() as model_url,
        tempfile.TemporaryDirectory() as folder,
        Fleet(await Client.connect(address), Path(folder), model_url, store=store) as fleet,
    ):
        await fleet.start("one", "two")
        workers = [process.pid for process in fleet.processes.values()]
        processes = {"workers": workers, "server": [server.pid], "database": [postmaster(store)]}
        async with clinic_agent(Path(folder), "local", model_url=model_url, store=store) as agent:
            await cost([agent.session("warm", scopes=[patient.bind(1)])], processes)
            await cost([fleet.session(f"warm-{number}") for number in range(20)], processes)
            for earlier in (0, 50):
                await compare(fleet, agent, processes, turns, earlier)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100)
    asyncio.run(main(parser.parse_args().turns))
