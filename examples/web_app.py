"""A FastAPI app: identity from the request, streamed replies, and an endpoint for approvals.

    uvicorn examples.web_app:app --host 127.0.0.1

It uses the model that OPENAI_API_KEY or OPENAI_BASE_URL configures, and keeps sessions where SESSIONS_URL says.
Its events are in a format of its own. For `useChat` or an AG-UI client, mount `ChatApp` instead.
"""

import json
import os
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from datetime import date
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from skills_di import IgnoreDepends, Implicit, Session, SkillsAgent, SkillsError, SkillSet, tool_method, view_action
from skills_di.errors import ScopeMismatch, SessionConflict, UsageError

patient = Implicit[int]("patient", identity=True)

TOKENS = {"token-of-patient-1": 1, "token-of-patient-2": 2}
"""Stands in for your own authentication."""


class Bookings(SkillSet):
    """Book and list the current patient's visits."""

    def __init__(self) -> None:
        self.days: dict[int, list[date]] = defaultdict(list)

    @view_action
    async def booked(self, who: int = IgnoreDepends(patient)) -> list[date]:
        """List booked visits."""
        return self.days[who]

    @tool_method(approval=True)
    async def book(self, day: date, who: int = IgnoreDepends(patient)) -> str:
        """Book a visit."""
        self.days[who].append(day)
        return f"Booked for {day}."


agent = SkillsAgent(skills=[Bookings], store=os.environ.get("SESSIONS_URL", "sqlite:///sessions.db"))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with agent:
        yield


app = FastAPI(lifespan=lifespan)


# `Depends` in this file is FastAPI's.
async def own_session(id: str, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Session:
    if bearer.credentials not in TOKENS:
        raise HTTPException(401, "unknown token")
    return agent.session(id, scopes=[patient.bind(TOKENS[bearer.credentials])])


OwnSession = Annotated[Session, Depends(own_session)]


# The turn belongs to the agent, so a browser that drops cuts no write in half. Whatever keeps it from starting is
# raised here, in time for a proper status.
@app.post("/sessions/{id}/messages")
async def send(session: OwnSession, text: Annotated[str, Body(embed=True)]) -> StreamingResponse:
    await session.start(text)
    return StreamingResponse(as_sse(session), media_type="text/event-stream")


@app.post("/sessions/{id}/approvals/{call_id}")
async def decide(
    session: OwnSession, call_id: str, approve: Annotated[bool, Body()], reason: Annotated[str, Body()] = ""
) -> StreamingResponse:
    await (session.approve(call_id) if approve else session.deny(call_id, reason))
    await session.start()
    return StreamingResponse(as_sse(session), media_type="text/event-stream")


@app.get("/sessions/{id}/stream")
async def reconnect(session: OwnSession) -> StreamingResponse:
    return StreamingResponse(as_sse(session), media_type="text/event-stream")


@app.delete("/sessions/{id}/stream")
async def stop(session: OwnSession) -> bool:
    return await session.cancel()


@app.get("/sessions/{id}/messages")
async def history(session: OwnSession) -> list[dict[str, object]]:
    return await session.read("messages")


async def as_sse(session: Session) -> AsyncIterator[str]:
    """The latest turn, from its beginning."""
    try:
        async with session.follow() as events:
            async for event in events:
                yield f"event: {type(event).__name__}\ndata: {json.dumps(asdict(event))}\n\n"
    except SkillsError as error:
        yield f"event: Error\ndata: {json.dumps({'error': type(error).__name__})}\n\n"


@app.exception_handler(SkillsError)
async def refuse(request: Request, error: SkillsError) -> JSONResponse:
    status = {ScopeMismatch: 403, SessionConflict: 409, UsageError: 400}.get(type(error), 503)
    return JSONResponse({"error": type(error).__name__}, status)
