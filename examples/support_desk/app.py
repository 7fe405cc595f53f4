"""The web service: a chat, a manager's inbox, a usage total and the page."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.staticfiles import StaticFiles
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from examples.support_desk.agent import agent, model, specialist
from examples.support_desk.books import Spending, engine, get_db, open_books
from examples.support_desk.crm import crm
from examples.support_desk.people import ACCOUNTS, identify, org
from skills_di import scope
from skills_di.errors import UsageError
from skills_di.integrations.web import ChatApp


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    await open_books()
    async with specialist, agent:
        yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


def signed_in(request: Request) -> list:
    if (scopes := identify(request)) is None:
        raise HTTPException(401, "Choose an account.")
    return scopes


Caller = Annotated[list, Depends(signed_in)]  # `Depends` in this file is FastAPI's.


@app.get("/about")
async def about() -> dict:
    return {"model": model.name, "accounts": list(ACCOUNTS)}


@app.get("/inbox")
async def inbox(caller: Caller) -> list:
    return await agent.reviews(scopes=caller)


@app.post("/inbox/{id}")
async def decide(id: str, approve: Annotated[bool, Body()], reason: Annotated[str, Body()], caller: Caller) -> None:
    try:
        await agent.decide(id, approve, reason, scopes=caller)
    except UsageError as error:
        raise HTTPException(409, str(error)) from None


@app.get("/usage")
async def usage(caller: Caller, db: Annotated[AsyncSession, Depends(get_db)]) -> int:
    with scope(caller):
        return await db.scalar(select(func.sum(Spending.tokens)).where(Spending.org == org.get())) or 0


app.mount("/chat", ChatApp(agent, identify=identify))
app.mount("/crm", crm)
app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
