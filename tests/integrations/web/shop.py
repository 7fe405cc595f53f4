"""The app that the front ends' clients talk to. Its workers share a database, and a folder for what tools do."""

import asyncio
import os
from pathlib import Path

from fastapi import FastAPI

from skills_di import (
    Depends,
    File,
    IgnoreDepends,
    Implicit,
    Limits,
    SkillsAgent,
    progress,
    session_files,
    tool_method,
    view_action,
)
from skills_di.integrations.web import ChatApp
from skills_di.models import OpenAIChat

shopper = Implicit[str]("shopper", identity=True)
currency = Implicit[str]("shop_currency", default="EUR")


def identify(request):
    name = request.headers.get("authorization", "").removeprefix("Bearer ")
    return [shopper.bind(name)] if name else None


def tools_in(folder):
    @view_action
    def look(who: str = IgnoreDepends(shopper)) -> dict:
        return {"basket_of": who}

    @tool_method(approval=True)
    def pay(amount: int, unit: str = Depends(currency), who: str = IgnoreDepends(shopper)) -> str:
        with open(folder / f"paid-{who}", "a") as ledger:
            ledger.write(f"{amount} {unit};")
        return "paid"

    @tool_method
    async def pack(who: str = IgnoreDepends(shopper), report=IgnoreDepends(progress)) -> str:
        report("1 of 2")
        while not (folder / f"gate-{who}").exists():
            await asyncio.sleep(0.02)
        return "packed"

    @view_action
    def receipt(files=IgnoreDepends(session_files)) -> File:
        return File(b"".join(file.data for file in files).upper(), "text/html", "receipt.html")

    @view_action
    def crash() -> None:
        raise ConnectionError("db.internal refused hunter2")

    return [look, pay, pack, receipt, crash]


def make_app():
    model = OpenAIChat("scripted", base_url=os.environ["SHOP_MODEL"])
    agent = SkillsAgent(
        model=model,
        tools=tools_in(Path(os.environ["SHOP_FOLDER"])),
        store=os.environ["SHOP_STORE"],
        limits=Limits(drain_seconds=0.5),
    )
    chats = {protocol: ChatApp(agent, identify=identify, protocol=protocol) for protocol in ("vercel", "ag-ui")}
    app = FastAPI(lifespan=chats["vercel"].lifespan)
    for protocol, chat in chats.items():
        app.mount(f"/{protocol}", chat)
    return app
