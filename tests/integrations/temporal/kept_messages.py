"""Keep what real requests of every kind send: `python -m tests.integrations.temporal.kept_messages`.

It writes a message of each shape, and the histories of two turns that the first release could not have had. A released
file is never made again, so this leaves those that exist. The model is scripted.
"""

import asyncio
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from skills_di import ApprovalRequired, File, Reviewers, SkillsAgent, SkillsError, Tool, tool_method
from skills_di.testing import ScriptedModel, call
from tests.integrations.temporal.fleet import until
from tests.integrations.temporal.histories import as_line
from tests.stores.kept_desk import CLERK, MANAGER, org, pay, refund
from tests.support.telemetry import Telemetry
from tests.support.temporal import running_server

MESSAGES = Path(__file__).with_name("messages_v1.jsonl")
HISTORIES = Path(__file__).with_name("histories_v1_serving.jsonl")


async def _use(remote, agent, model, entered):
    """Returns the ids of the workflows whose last runs are to be kept."""

    async def follow(session):
        with suppress(SkillsError):
            async with session.follow() as events:
                return [event async for event in events]

    chat = remote.session("chat", scopes=CLERK, variables={"tone": "calm"})
    model([call("pay", amount=1), call("pay", amount=2), call("sign")])
    model([call("receipt"), call("transfer_to_till")], '{"value": 1}')
    with suppress(ApprovalRequired):
        await chat.answer(["Pay this.", File(b"a,b", "text/csv", "bill.csv")], output=int)
    await follow(chat)
    first, second, third = await chat.pending()
    await chat.approve(first.id)
    await chat.deny(second.id, "Too much.")
    await chat.supply(third.id, {"by": "Ann"})
    await chat.resume()
    await follow(chat)

    stopped = remote.session("stopped", scopes=CLERK)
    model(call("wait"))
    await stopped.start("Wait.")
    await entered.wait()
    async with stopped.follow() as events:
        await stopped.cancel()
        with suppress(SkillsError):
            [event async for event in events]
    await stopped.cancel()

    reviewed = remote.session("reviewed", scopes=CLERK)
    model(call("receipt"), call("receipt"), call("refund", amount=5))
    with suppress(SkillsError):
        await reviewed.answer("Refund.")
    [waiting] = await agent.reviews(scopes=MANAGER)
    await agent.decide(waiting.id, True, scopes=MANAGER)
    with suppress(SkillsError):  # The approved call runs, although the turn has used up its steps.
        await reviewed.resume()
    return stopped.workflow_id, reviewed.workflow_id


async def _record(address, folder):
    from temporalio.client import Client

    from skills_di.integrations.temporal import TemporalAgent, create_worker

    client, entered, steps = await Client.connect(address, identity="client"), asyncio.Event(), []

    @tool_method
    async def wait() -> None:
        entered.set()
        await asyncio.Event().wait()

    @tool_method
    def receipt() -> File:
        return File(b"paid", "text/plain", "receipt.txt")

    model = ScriptedModel(*[lambda request: steps.pop(0)] * 20)
    till = SkillsAgent(model=model, name="till")
    agent = SkillsAgent(
        model=model,
        tools=[pay, refund, wait, receipt, Tool.from_schema({"name": "sign"}), till.as_handoff()],
        require=[org],
        reviewers=Reviewers(within=[org], when=lambda: True),
        store=f"sqlite:///{folder}/store.db",
        tracing=Telemetry().providers,
        max_steps=3,
    )
    async with till, agent, create_worker(client, {"desk": agent}, identity="worker"):
        ids = await _use(TemporalAgent(client, "desk"), agent, lambda *given: steps.extend(given), entered)

    async def listed():  # The listing lags behind the workflows.
        runs = [run async for run in client.list_workflows()]
        return all(run.close_time for run in runs) and [run.id for run in runs].count(ids[-1]) == 2 and runs

    runs = sorted(await until(listed), key=lambda run: run.start_time)
    everything = [await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history() for run in runs]
    return everything, [await client.get_workflow_handle(id).fetch_history() for id in ids]


def messages_in(history):
    """Each with the name of its class."""
    for event in history.events:
        attributes = getattr(event, event.WhichOneof("attributes"))
        for field in {"input", "result"}.intersection(attributes.DESCRIPTOR.fields_by_name):
            for payload in getattr(attributes, field).payloads:
                message = json.loads(payload.data)
                yield "Report" if field == "result" else "Request" if "method" in message else "Step", message


def _shape(value, place):
    """The places that have a value, and the words there that name a kind."""
    if isinstance(value, dict):
        return {each for key, item in value.items() for each in _shape(item, f"{place}.{key}")}
    if isinstance(value, list):
        return {each for item in value for each in _shape(item, place)}
    return {(place, value if place.endswith((".method", ".kind", ".status", ".has_outcomes")) else value is None)}


def _of_each_shape(histories):
    seen = set()
    for kind, message in (each for history in histories for each in messages_in(history)):
        if not (shape := _shape(message, kind)) <= seen:
            seen |= shape
            yield json.dumps([kind, message], separators=(",", ":")) + "\n"


if __name__ == "__main__":
    with running_server() as (address, _), tempfile.TemporaryDirectory() as folder:
        everything, kept = asyncio.run(_record(address, folder))
    for path, lines in ((MESSAGES, _of_each_shape(everything)), (HISTORIES, map(as_line, kept))):
        if not path.exists():
            path.write_text("".join(lines))
