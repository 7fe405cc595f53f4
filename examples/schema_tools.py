"""Tools from JSON definitions: one with a handler, and one whose result the application supplies.

The model is scripted, so this runs with no key and no network.
"""

import asyncio

from skills_di import ApprovalRequired, IgnoreDepends, Implicit, SkillsAgent, Tool
from skills_di.testing import ScriptedModel, call

customer = Implicit[str]("customer", identity=True)

LOCATE = {"name": "locate", "description": "Ask the customer's browser where it is."}
SHIP = {
    "name": "orders.ship",
    "description": "Ship the basket to a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def ship(arguments: dict[str, str], who: str = IgnoreDepends(customer)) -> str:
    return f"Shipping {who}'s basket to {arguments['city']}."


async def main() -> None:
    shipping = Tool.from_schema(SHIP, ship, writes=True)
    model = ScriptedModel(
        call("locate"),
        lambda request: call(shipping.name, city=request.messages[-1]["content"]),
        lambda request: request.messages[-1]["content"],
    )
    agent = SkillsAgent(model=model, tools=[Tool.from_schema(LOCATE), shipping])
    session = agent.session(scopes=[customer.bind("Ada")])
    try:
        await session.answer("Send it to where I am.")
    except ApprovalRequired as pause:
        for pending in pause.pending:
            print(f"The application answers `{pending.tool}`.")
            await session.supply(pending.id, "Oslo")
    print("Scripted model:", await session.resume())


if __name__ == "__main__":
    asyncio.run(main())
