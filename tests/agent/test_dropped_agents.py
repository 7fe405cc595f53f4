"""An agent that is made for one tenant, used and dropped leaves nothing behind. Every model is scripted."""

import asyncio
import gc
import weakref

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, view_action
from skills_di.agent.hosting import runtime_of
from skills_di.testing import ScriptedModel, call

tenant = Implicit[int]("tenant", identity=True)


@view_action
def ping() -> str:
    return "pong"


class Desk(SkillsAgent):
    """Its loaders refer back to it."""

    def __init__(self, from_loaders):
        given = {"model": self.choose, "prompt": self.greet, "tools": [IgnoreDepends(self.equip)]}
        plain = {"model": self.choose(), "tools": [ping]}
        super().__init__(**plain | {name: given[name] for name in from_loaders})

    def choose(self):
        return ScriptedModel(*[lambda request: "Done." if request.messages[-1]["role"] == "tool" else call("ping")] * 2)

    def greet(self, who: int = IgnoreDepends(tenant)):
        return f"Serve {who}."

    def equip(self):
        return ping


@pytest.mark.parametrize("from_loaders", [[], ["model"], ["prompt"], ["tools"]], ids=str)
async def test_it_is_freed(from_loaders):
    async with Desk(from_loaders) as agent:
        assert await agent.session(scopes=[tenant.bind(1)]).answer("Hello") == "Done."
    references = [weakref.ref(part) for part in (agent, agent.model, runtime_of(agent))]
    del agent
    for _ in range(200):  # The worker thread that ran the tool may still be letting go of its call.
        gc.collect()
        if not any(reference() for reference in references):
            break
        await asyncio.sleep(0.01)
    assert [reference() for reference in references] == [None, None, None]
