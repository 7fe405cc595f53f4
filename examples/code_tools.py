"""A tool from source text, run in a sandbox, that totals the current customer's orders.

The model is scripted, so this runs with no key and no network.
"""

import asyncio

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Tool, view_action
from skills_di.messages import ModelRequest
from skills_di.testing import ScriptedModel, call

customer = Implicit[str]("customer", identity=True)
currency = Implicit[str]("currency", default="EUR")

ORDERS = {"Ada": [{"year": 2026, "price": 30}, {"year": 2026, "price": 12}], "Ben": [{"year": 2026, "price": 7}]}
SOURCE = '''
def spent(year: int, unit: str) -> str:
    """Total what the customer spent in a year."""
    total = sum(order["price"] for order in orders() if order["year"] == year)
    return f"{total} {unit}"
'''


@view_action
def orders(who: str = IgnoreDepends(customer)) -> list[dict[str, int]]:
    """List the customer's orders."""
    return ORDERS[who]


def repeat(request: ModelRequest) -> str:
    return str(request.messages[-1]["content"])


async def main() -> None:
    spent = Tool.from_code(SOURCE, inject={"unit": currency}, tools=[orders])
    print("The model may set:", ", ".join(spent.parameters["properties"]))
    ask = call("spent", year=2026)
    agent = SkillsAgent(model=ScriptedModel(ask, repeat, ask, repeat), tools=[spent])
    for name in ORDERS:
        answer = await agent.session(scopes=[customer.bind(name)]).answer("What did I spend in 2026?")
        print(f"Scripted model, to {name}: {answer}")


if __name__ == "__main__":
    asyncio.run(main())
