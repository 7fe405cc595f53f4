"""One prompt template, filled for each customer from a view action, a variable and shared snippets.

The model is scripted to repeat its system prompt, so this runs with no key and no network.
"""

import asyncio

from skills_di import IgnoreDepends, Implicit, SkillsAgent, view_action
from skills_di.prompts import Snippets, Template
from skills_di.testing import ScriptedModel

customer = Implicit[str]("customer", identity=True)
style = Snippets("style", {"tone": "Be warm.", "limits": "Never promise a date."})

TICKETS = {"Ada": ["late parcel", "wrong size"], "Ben": ["refund"]}
PROMPT = """\
You work for {{ shop }}. {{ style("tone") }} {{ style("limits") }}
{% for ticket in open_tickets() %}
- Open ticket: {{ ticket }}
{% endfor %}"""


@view_action
def open_tickets(who: str = IgnoreDepends(customer)) -> list[str]:
    """List the customer's open tickets."""
    return TICKETS[who]


async def main() -> None:
    agent = SkillsAgent(
        model=ScriptedModel(*[lambda request: request.system] * 2),
        prompt=Template(PROMPT, tools=[style, open_tickets]),
        variables={"shop": "Acme"},
    )
    ada = agent.session(scopes=[customer.bind("Ada")])
    ben = agent.session(scopes=[customer.bind("Ben"), style.bind({"tone": "Be brief."})])
    print("Scripted model, to Ada:", await ada.answer("Hello"))
    print("Scripted model, to Ben:", await ben.answer("Hello"))


if __name__ == "__main__":
    asyncio.run(main())
