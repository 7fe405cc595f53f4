"""The agents of the fault test, and the ledger in which their tools note what really happened."""

import asyncio
import json
from collections import Counter
from itertools import count

from skills_di import (
    File,
    IgnoreDepends,
    Implicit,
    Limits,
    Reviewers,
    SkillsAgent,
    data_tables,
    lifetime,
    progress,
    session_files,
    tool_method,
    view_action,
)
from skills_di.errors import ModelError
from skills_di.messages import ModelCall, ModelReply, Usage
from tests.serving.office import picture

company = Implicit[int]("company", identity=True)
member = Implicit[str]("member", identity=True)
badge = Implicit[str]("badge", secret=True)


def scopes_of(tenant, name="clerk"):
    return [company.bind(tenant), member.bind(name), badge.bind(f"badge-of-{tenant}-{name}")]


def mark(tenant):
    """Every text and file of a tenant's holds this."""
    return f"<{tenant}>"


class Ledger:
    def __init__(self):
        self.problems = []
        self.totals = Counter()
        self.writes = {}
        """For each tenant, how often the write with each serial number has run."""
        self.allowed = {}
        """For each tenant, the serial numbers that its owner or a manager has approved."""
        self.open_values = 0

    def expect(self, holds, problem):
        # Not an assert: inside a tool or a model, the library would catch that.
        if not holds:
            self.problems.append(problem)

    def only_of(self, tenant, text, where):
        self.expect(text.count("<") == text.count(mark(tenant)), f"cross-over: {where} of {tenant} holds {text}")
        self.expect("badge-of" not in text, f"leak: {where} of {tenant} holds {text}")

    async def write(self, tenant, whose, serial, is_guarded):
        self.expect(tenant == whose, f"cross-over: a write of {whose} ran as {tenant}")
        self.expect(not is_guarded or serial in self.allowed[tenant], f"write {serial} ran with no approval")
        await asyncio.sleep(0)
        self.writes[tenant][serial] += 1
        self.totals["writes"] += 1
        self.expect(self.writes[tenant][serial] == 1, f"double write: {serial} of {tenant}")
        await asyncio.sleep(0)
        return f"wrote {serial} {mark(tenant)}"


class Erratic:
    """A scripted model that chooses at random. It checks each request, and sometimes fails or sends nonsense."""

    name = "scripted"

    def __init__(self, tenant, ledger, chance, serials):
        self.tenant, self.ledger, self.chance, self.serials = tenant, ledger, chance, serials

    async def reply(self, request, on_text=None):
        tenant, ledger, chance = self.tenant, self.ledger, self.chance
        self._check(request)
        await asyncio.sleep(0)
        if (luck := chance.random()) < 0.03:
            raise ModelError("scripted failure", 503)
        if not request.tools or luck < 0.55:
            if on_text is not None:
                on_text("said ")
            return ModelReply(text=f"said {next(self.serials)} {mark(tenant)}", usage=Usage(1, tenant, 1))
        calls = [self._call(chance.choice(request.tools)) for _ in range(chance.choice([1, 1, 2, 3]))]
        ledger.totals["calls"] += len(calls)
        return ModelReply(calls=calls, usage=Usage(1, tenant, 1))

    def _call(self, tool):
        given = {"whose": self.tenant, "serial": next(self.serials), "question": mark(self.tenant)}
        arguments = json.dumps({name: given[name] for name in tool.parameters.get("properties", ())})
        broken = self.chance.random() < 0.04
        return ModelCall("same", tool.name, self.chance.choice(['{"bro', '{"tenant": 0}']) if broken else arguments)

    def _check(self, request):
        tenant, ledger, waiting = self.tenant, self.ledger, []
        ledger.only_of(tenant, request.system + "".join([m["content"] or "" for m in request.messages]), "a request")
        ledger.expect(all(f.data.endswith(mark(tenant).encode()) for f in request.files.values()), "cross-over: a file")
        ledger.expect(tenant % 2 or all(tool.name != "premium" for tool in request.tools), "cross-over: a tool")
        for message in request.messages:
            if message["role"] == "tool":
                is_valid = bool(waiting) and waiting.pop(0) == message["tool_call_id"]
            else:
                is_valid, waiting = not waiting, [call["id"] for call in message.get("tool_calls", ())]
            ledger.expect(is_valid, f"an invalid history for {tenant}")
        ledger.expect(not waiting and request.messages[0]["role"] == "user", f"an invalid history for {tenant}")


def tools_for(ledger):
    def writer(name, **options):
        async def write(whose: int, serial: int, tenant=IgnoreDepends(company), tables=IgnoreDepends(data_tables)):
            ledger.expect(member.get() == "clerk", f"write {serial} ran as its reviewer")
            tables.publish("done", [{"mark": mark(tenant)}])
            return await ledger.write(tenant, whose, serial, is_guarded=bool(options))

        return tool_method(name=name, **options)(write)

    @lifetime("session")
    async def notebook(tenant: int = IgnoreDepends(company)):
        ledger.open_values += 1
        try:
            yield mark(tenant)
        finally:
            ledger.open_values -= 1

    @view_action
    async def look(
        kept=IgnoreDepends(notebook), files=IgnoreDepends(session_files), report=IgnoreDepends(progress)
    ) -> list:
        report(kept)
        return [kept, badge.get(), *(file.name for file in files[-2:]), picture(kept.encode(), kept)]

    @view_action
    def tally(tables=IgnoreDepends(data_tables)) -> list:
        return tables["done"][-2:] if "done" in tables else []

    def premium(tenant: int = IgnoreDepends(company)):
        return view_action(name="premium")(lambda: mark(tenant)) if tenant % 2 else None

    scoped = IgnoreDepends(lifetime("identity")(premium))
    return [writer("note"), writer("pay", approval=True), writer("refund", review=True), look, tally, scoped]


def make_agents(store, ledger, chance, serials=count()):
    """A desk that can ask a specialist, or hand the session to billing, which can hand it back. The desk is first."""

    def model(tenant: int = IgnoreDepends(company)):
        return Erratic(tenant, ledger, chance, serials)

    def prompt(tenant: int = IgnoreDepends(company)) -> str:
        return mark(tenant)

    async def bill(row, tenant: int = IgnoreDepends(company)):
        ledger.expect(row["input_tokens"] in (0, tenant), f"cross-over: a bill of {tenant}")

    def is_manager(name: str = IgnoreDepends(member)) -> bool:
        return name == "manager"

    tools = tools_for(ledger)
    common = {"model": model, "prompt": prompt, "max_steps": 6}
    specialist = SkillsAgent(name="specialist", tools=tools[:2], **common)
    billing = SkillsAgent(name="billing", tools=tools[:4], **common)
    desk = SkillsAgent(
        name="desk",
        tools=[*tools, specialist.as_tool(pause=True), billing.as_handoff()],
        store=store,
        reviewers=Reviewers(within=[company], when=is_manager),
        on_usage=bill,
        summarize=True,
        limits=Limits(history_messages=16, lease_seconds=600),
        **common,
    )
    billing.add(desk.as_handoff())
    return [desk, billing, specialist]


def attachment(tenant) -> File:
    return picture(mark(tenant).encode(), mark(tenant))
