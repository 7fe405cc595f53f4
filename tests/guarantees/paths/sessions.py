"""An agent's sessions, in one process or on Temporal. Each tenant has one conversation."""

import json
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import uuid4

from skills_di import ApprovalRequired, Reviewers, SkillsAgent, SkillsError, scope
from skills_di.events import ToolReturned, TurnEnded
from skills_di.tools.hosting import view_of
from tests.guarantees.paths.client import Client, flagged
from tests.guarantees.probe import OWNER, STRANGER
from tests.guarantees.scripted import Scripted, ScriptedUsher, question
from tests.integrations.clinic import patient


class Sessions(Client):
    def __init__(self, cell):
        super().__init__(cell)
        self.model = Scripted(cell.sent)

    def session(self, owner, tenant):
        """An async context manager that gives the owner's session, as `tenant` would reach it."""
        raise NotImplementedError

    async def new_agent(self, **options):
        tools, rules = await self.cell.declare()
        self.agent = SkillsAgent(**await self.parts(tools), **rules, **options, reviewers=Reviewers(within=[]))
        return await self.cell.keep(self.agent)

    async def parts(self, tools):
        """The model and the tools of the sessions' own agent."""
        return {"model": self.model, **tools}

    async def review(self, approve, reviewer=STRANGER):
        """Decide all that the reviewer may of the owner's calls. Returns how many there were."""
        scopes = [patient.bind(reviewer)]
        own = [item for item in await self.agent.reviews(scopes=scopes) if item.session_id in self.own_ids]
        for item in own:
            self.cell.sent.append(repr(await self.agent.decide(item.id, approve, scopes=scopes)))
        return len(own)

    @property
    def own_ids(self):
        return str(OWNER), f"{self.cell.id}-{OWNER}"

    async def turn(self, session, text=None):
        """The results of a new turn's calls or, with no text, of the paused turn's."""
        return json.loads(await (session.resume() if text is None else session.answer(text)))

    async def call_together(self, *calls, tenant=OWNER):
        """Make the calls in one reply of the model."""
        async with self.session(tenant, tenant) as session:
            return await self.turn(session, question(self.cell.name, *calls))

    async def call(self, arguments, tenant=OWNER):
        try:
            (result,) = await self.call_together(arguments, tenant=tenant)
        except SkillsError as error:
            return self.cell.raised(error)
        return result

    async def schema(self):
        return self.model.schemas[self.cell.kind.name]

    async def pause(self, arguments):
        try:
            results = await self.call_together(arguments)
        except ApprovalRequired as pause:
            self.cell.sent.append(repr(pause.pending))
            (pending,) = pause.pending
            return pending.id
        raise AssertionError(f"the turn did not pause, and gave {results}")

    async def answer(self, paused, approve, tenant=OWNER):
        try:
            await self.decide(paused, approve, tenant)
        except SkillsError as error:
            return self.cell.raised(error)
        return await self.resume(tenant)

    async def decide(self, paused, approve, tenant=OWNER):
        async with self.session(OWNER, tenant) as session:
            await (session.approve(paused) if approve else session.deny(paused))

    async def resume(self, tenant=OWNER):
        try:
            async with self.session(OWNER, tenant) as session:
                (result,) = await self.turn(session)
        except SkillsError as error:
            return self.cell.raised(error)
        return result


class Unstored(Sessions):
    """Sessions with no id. The identity comes from the caller's scope."""

    async def open(self):
        self._agent, self._sessions = await self.new_agent(), {}

    @asynccontextmanager
    async def session(self, owner, tenant):
        with scope([patient.bind(tenant)]):
            if owner not in self._sessions:
                self._sessions[owner] = self._agent.session()
            yield self._sessions[owner]


class Streamed(Sessions):
    """Sessions in the agent's own memory, read through their events."""

    async def open(self):
        self._agent = await self.new_agent()

    @asynccontextmanager
    async def session(self, owner, tenant):
        yield self._agent.session(str(owner), scopes=[patient.bind(tenant)])

    async def turn(self, session, text=None):
        async with session.stream(text) as stream:
            events = [event async for event in stream]
        self.cell.sent.append(repr(events))
        ended = events[-1]
        assert isinstance(ended, TurnEnded)
        if ended.pending:
            raise ApprovalRequired(ended.pending)
        results = json.loads(ended.output)
        returned = [flagged(event.content, event.is_error) for event in events if isinstance(event, ToolReturned)]
        assert all(content in results for content in returned)
        return results


class Stored(Sessions):
    """Sessions in SQLite. Each step has a new agent with new tools, as it would in another process."""

    async def open(self):
        self._store = await self.cell.servers.database()

    @asynccontextmanager
    async def session(self, owner, tenant):
        agent = await self.new_agent(store=self._store)
        yield agent.session(f"{self.cell.id}-{owner}", scopes=[patient.bind(tenant)])


class HandedOff(Streamed):
    """The tool belongs to the agent that the session is handed to, and the rules to the first."""

    async def parts(self, tools):
        specialist = await self.cell.keep(SkillsAgent(model=self.model, name="specialist", **tools))
        return {"model": ScriptedUsher(), "tools": [specialist.as_handoff()]}

    async def turn(self, session, text=None):
        return await Sessions.turn(self, session, text)


class Pausing(Stored):
    """The tool belongs to an agent behind `as_tool(pause=True)`, and the rules to its caller."""

    async def parts(self, tools):
        callee = await self.cell.keep(SkillsAgent(model=self.model, name="callee", **tools))
        return {"model": Scripted(self.cell.sent), "tools": [callee.as_tool(pause=True)]}

    async def turn(self, session, text=None):
        (answer,) = await super().turn(session, text and question("callee", {"question": text}))
        return [answer] if answer.startswith("Error: ") else json.loads(answer)


class Temporal(Sessions):
    async def open(self):
        from skills_di.integrations.temporal import TemporalAgent, create_worker

        cell, queue = self.cell, uuid4().hex
        client = await cell.servers.temporal(cell.request.getfixturevalue("temporal_address"))
        agent = await self.new_agent(store=await cell.servers.database())
        # Some kinds use it without declaring it, and other tests in this process have implicits of that name.
        view_of(agent.toolbox).runtime.declare([patient])
        worker = create_worker(
            client,
            {"agent": agent},
            task_queue=queue,
            graceful_shutdown_timeout=timedelta(0),
            # A step hears of its cancellation in the reply to a heartbeat.
            max_heartbeat_throttle_interval=timedelta(milliseconds=50),
        )
        await cell.keep(worker)
        self._remote = TemporalAgent(client, "agent", task_queue=queue)

    @asynccontextmanager
    async def session(self, owner, tenant):
        yield self._remote.session(f"{self.cell.id}-{owner}", scopes=[patient.bind(tenant)])
