"""The one agent that serves every organisation."""

import os

from sqlalchemy import func, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from examples.support_desk.books import Order, Spending, get_db
from examples.support_desk.crm import crm
from examples.support_desk.people import is_manager, org, role, token, user
from examples.support_desk.scripted import Scripted
from examples.support_desk.settings import CLAUDE, GPT, PORT, STORE
from skills_di import IgnoreDepends, Reviewers, SkillsAgent, SkillSet, ToolError, tool_method, view_action
from skills_di.models import AnthropicMessages, Fallback
from skillsets import OpenAPI, Tables, ToolSearch

DB, ORG = IgnoreDepends(get_db), IgnoreDepends(org)


class Billing(SkillSet):
    """Amounts are in whole euros."""

    @view_action
    async def orders(self, db: AsyncSession = DB, at: str = ORG) -> list[dict]:
        """List the orders."""
        found = await db.execute(select(Order.id, Order.item, Order.price, Order.refunded).where(Order.org == at))
        return [row._asdict() for row in found]

    @tool_method(review=lambda amount: amount > 500)  # A manager decides, and it runs as the asker.
    async def refund(self, order: int, amount: int, db: AsyncSession = DB, at: str = ORG) -> str:
        """Refund all or part of an order."""
        allowed = (Order.id == order, Order.org == at, Order.price - Order.refunded >= amount)
        change = update(Order).where(*allowed).values(refunded=Order.refunded + amount).returning(Order.item)
        if amount <= 0 or (item := await db.scalar(change)) is None:
            raise ToolError(f"There is no order {order} from which €{amount} can be refunded.")
        return f"Refunded €{amount} for the {item}."

    @view_action(when=is_manager)  # For anyone else it does not exist.
    async def revenue(self, db: AsyncSession = DB, at: str = ORG) -> int:
        """The sum of all orders, less refunds."""
        return await db.scalar(select(func.sum(Order.price - Order.refunded)).where(Order.org == at))


def greeting(at: str = ORG, rank: str = IgnoreDepends(role)) -> str:
    return f"You help a {rank} at the support desk of {at.title()}. Answer briefly, in plain text."


def org_key(at: str = ORG) -> str:
    return os.environ.get(f"ANTHROPIC_API_KEY_{at.upper()}") or os.environ["ANTHROPIC_API_KEY"]


def bearer(key: str = IgnoreDepends(token)) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


async def bill(request: dict, db: AsyncSession = DB, at: str = ORG) -> None:
    db.add(Spending(org=at, tokens=request["input_tokens"] + request["output_tokens"]))


@view_action
def returns_policy(at: str = ORG) -> str:
    """The rules for returning goods."""
    return f"{at.title()} takes goods back within {30 if at == 'north' else 14} days."


configured = [each for each in (CLAUDE and AnthropicMessages(CLAUDE, api_key=org_key), GPT) if each]
model = Fallback(*configured) if configured else Scripted()

specialist = SkillsAgent(name="returns", model=model, tools=[returns_policy])
customers = OpenAPI(crm.openapi(), base_url=f"http://127.0.0.1:{PORT}/crm", headers=bearer, pin={"org_id": org})

agent = SkillsAgent(
    name="desk",
    model=model,
    prompt=greeting,
    skills=[Billing, Tables(), ToolSearch(skills=[customers])],
    tools=[specialist.as_tool(description="Ask the specialist about returning goods.", pause=True)],
    require=[org, user],
    reviewers=Reviewers(within=[org], when=is_manager),
    on_usage=bill,
    store=STORE,
)
