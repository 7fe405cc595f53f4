"""What each tenant does, and what must be true afterwards."""

import asyncio
import json
import random
from collections import Counter
from contextlib import AsyncExitStack, suppress

from skills_di import SkillsAgent
from skills_di.agent.hosting import runtime_of
from skills_di.agent.state import rows
from skills_di.agent.state.journal import Journal
from skills_di.errors import (
    ApprovalRequired,
    LimitExceeded,
    ModelError,
    ScopeMismatch,
    SessionConflict,
    StoreError,
    TurnInterrupted,
    UsageError,
)
from skills_di.events import TurnEnded
from tests.faults.company import Ledger, attachment, make_agents, mark, scopes_of
from tests.faults.stores import make_unreliable

TURNS_EACH, AT_ONCE = 25, 40
EXPECTED = (ApprovalRequired, LimitExceeded, ModelError, SessionConflict, StoreError, TurnInterrupted)


class Tenant:
    """One conversation, whose every step goes to either of two workers."""

    def __init__(self, number, workers, ledger, chance):
        self.number, self.workers, self.ledger, self.chance = number, workers, ledger, chance
        self.id = f"chat {number}"
        self.is_paused = False
        """As far as its caller can tell."""
        self.acknowledged = []
        """Texts that the caller was told are stored."""
        ledger.writes[number], ledger.allowed[number] = Counter(), set()

    def session(self):
        return self.chance.choice(self.workers).session(self.id, scopes=scopes_of(self.number))

    async def converse(self):
        for number in range(TURNS_EACH):
            with suppress(*EXPECTED):
                await self.between_turns()
            turn = asyncio.create_task(self.turn(f"asked {number} {mark(self.number)}"))
            if self.chance.random() < 0.2:
                for _ in range(self.chance.randrange(40)):
                    await asyncio.sleep(0)
                for _ in range(self.chance.randint(1, 3)):
                    turn.cancel()
                    await asyncio.sleep(0)
            await asyncio.wait([turn])
            error = None if turn.cancelled() else turn.exception()
            if error is not None and not isinstance(error, EXPECTED):
                raise error
            self.ledger.totals["cancelled" if turn.cancelled() else type(error).__name__ if error else "ended"] += 1
            self.ledger.totals["turns"] += 1
            if turn.cancelled() or isinstance(error, StoreError | SessionConflict):
                await self.until_settled()

    async def until_settled(self):
        """Stop a started turn whose caller has gone, and free leases now rather than at the watcher's next look."""
        for worker in self.workers:
            runtime = runtime_of(worker)
            conversation = runtime._in_use.get((self.id, self.owner))
            if conversation is not None and conversation.latest is not None:
                conversation.latest.cancel()
                await conversation.latest.wait()
            with suppress(StoreError):
                await runtime.leases.repay(self.id)

    @property
    def owner(self):
        return json.dumps({"company": self.number, "member": "clerk"}, separators=(",", ":"))

    async def turn(self, text):
        session, luck = self.session(), self.chance.random()
        message = [text, f"badge-of-{self.number}-clerk", attachment(self.number)] if luck < 0.1 else text
        has_decided = self.chance.random() < (0.7 if self.is_paused else 0.1) and await self.decide(session)
        self.is_paused = True
        if self.acknowledged and self.chance.random() < (0.8 if has_decided else 0.05):
            message = None
        try:
            answer = await self.run(session, message, text)
        except UsageError as error:
            if "no turn to" not in str(error):  # All of it was rewound.
                raise
        else:
            self.acknowledged += [answer] if answer else []
            self.is_paused = answer is None

    async def run(self, session, message, text):
        how, asked = self.chance.choice(["answer", "stream", "start"]), [] if message is None else [text]
        if how == "answer":
            answer = await (session.resume() if message is None else session.answer(message))
            self.acknowledged += asked
            return answer
        if how == "start":
            await session.start(message)
        async with session.stream(message) if how == "stream" else session.follow() as events:
            self.acknowledged += asked
            async for event in events:
                self.ledger.only_of(self.number, repr(event), "an event")
                if isinstance(event, TurnEnded):
                    return event.output
                if self.chance.random() < 0.03:
                    if how == "stream":
                        break
                    await asyncio.create_task(self.cancel_here(session))
        return None

    async def cancel_here(self, session):
        if not session._conversation.latest.has_ended:
            await session.cancel()

    async def decide(self, session):
        """True if anything was waiting."""
        ledger, manager = self.ledger, scopes_of(self.number, "manager")
        worker = self.chance.choice(self.workers)
        waiting = [*await session.pending(), *await worker.reviews(scopes=manager)]
        for item in waiting:
            ledger.expect(item.arguments["whose"] == self.number, f"cross-over: the inbox of {self.number}")
            if approve := self.chance.random() < 0.7:
                ledger.allowed[self.number].add(item.arguments["serial"])
            # A turn whose caller was cancelled may have begun since, and closed the call.
            with suppress(UsageError):
                if hasattr(item, "owner"):
                    await worker.decide(item.id, approve, scopes=manager)
                else:
                    await (session.approve if approve else session.deny)(item.id)
                ledger.totals["reviews" if hasattr(item, "owner") else "approvals"] += 1
        return bool(waiting)

    async def between_turns(self):
        if (luck := self.chance.random()) < 0.04:
            with suppress(UsageError):
                await self.session().rewind(self.chance.randint(1, 2))
                self.ledger.totals["rewinds"] += 1
        elif luck < 0.08 and self.acknowledged:
            with suppress(ScopeMismatch):
                await self.workers[0].session(self.id, scopes=scopes_of(self.number + 1)).read("messages")
                self.ledger.expect(False, f"cross-over: the session of {self.number} was read by another")

    async def audit(self, reader):
        """Compare what was acknowledged, the rows themselves, and what a new process makes of them."""
        ledger, session = self.ledger, reader.session(self.id, scopes=scopes_of(self.number))
        page = await asyncio.to_thread(reader.store.read, self.id, self.owner)
        stored = json.dumps(page.rows)
        ledger.only_of(self.number, stored, "a row")
        for text in self.acknowledged:
            ledger.expect(text in stored, f"lost row: {text}")
        for serial in ledger.writes.pop(self.number):
            ledger.expect(f'"serial": {serial}' in stored, f"lost row: the call of write {serial}")
        rows.replay(page.rows, whole := Journal({}))
        is_same = await session.read("messages") == whole.public_messages() and session.usage == whole.usage
        ledger.expect(is_same, f"lost row: a checkpoint of {self.number} differs from its rows")
        del ledger.allowed[self.number]


async def run(store, turns, seed):
    """The ledger after so many turns. Tenants come in batches, each with new workers."""
    ledger, chance = Ledger(), random.Random(seed)
    asyncio.get_running_loop().set_exception_handler(lambda _, context: ledger.problems.append(str(context)))
    numbers = range(1, turns // TURNS_EACH + 1)
    for start in range(0, len(numbers), AT_ONCE):
        async with AsyncExitStack() as stack:
            teams = [make_agents(store, ledger, chance) for _ in range(2)]
            for agent in (agent for team in teams for agent in reversed(team)):
                await stack.enter_async_context(agent)
            workers = [team[0] for team in teams]
            backends = [make_unreliable(worker, chance, ledger.totals) for worker in workers]
            tenants = [Tenant(number, workers, ledger, chance) for number in numbers[start : start + AT_ONCE]]
            await asyncio.gather(*(tenant.converse() for tenant in tenants))
            for backend in backends:
                backend.rate = 0
        ledger.expect(ledger.open_values == 0, f"{ledger.open_values} session values were left open")
        async with SkillsAgent(model="unused", store=store) as reader:
            for tenant in tenants:
                await tenant.audit(reader)
                # This also shows that closing has freed the lease.
                await reader.session(tenant.id, scopes=scopes_of(tenant.number)).delete()
        if ledger.problems:
            break
    return ledger
