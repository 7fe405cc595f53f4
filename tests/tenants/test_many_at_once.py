"""One agent, concurrent tenants, and a scripted server on loopback that records every request."""

import asyncio
import json
import random
import re

import pytest

from skills_di import IgnoreDepends, Limits, SkillsAgent, SkillSet, lifetime, scope, view_action
from skills_di.errors import UnboundError
from skills_di.models import OpenAIChat, OpenAIResponses
from tests.support.fake_openai import FakeOpenAI, script
from tests.tenants.desk import ANN, is_manager, key, org, person, user

ORGS = [f"org{number}x" for number in range(8)]
OPERATORS_KEY = "key-of-the-operator"


def desk(url, api, chance):
    async def dawdle():
        for _ in range(chance.randrange(4)):
            await asyncio.sleep(0)

    class Own(SkillSet):
        async def setup(self):
            await dawdle()
            self.at = org.get()

        async def teardown(self):
            self.at = "closed"

        def extra_tools(self):
            async def look(who: str = IgnoreDepends(user)):
                await dawdle()
                return f"{self.at} {who}"

            return [view_action(name=f"look_{org.get()}")(look)]

    @lifetime("identity")
    async def own(at: str = IgnoreDepends(org)):
        await dawdle()
        return Own()

    async def address(at: str = IgnoreDepends(org)):
        await dawdle()
        return f"{url}/{at}"

    served = api("m", base_url=address, api_key=key)

    async def model(at: str = IgnoreDepends(org), secret: str = IgnoreDepends(key)):
        await dawdle()
        return served if chance.random() < 0.5 else api("m", base_url=f"{url}/{at}", api_key=secret)

    async def prompt(at: str = IgnoreDepends(org), who: str = IgnoreDepends(user)):
        await dawdle()
        return f"Serve {who} of {at}."

    async def manages(answer: bool = IgnoreDepends(is_manager)):
        await dawdle()
        return answer

    return SkillsAgent(
        model=model,
        prompt=prompt,
        skills=[IgnoreDepends(own)],
        tools=[view_action(name="revenue", when=manages)(lambda: 7)],
        require=[org, user],
        limits=Limits(held_identities=3),
    )


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses])
@pytest.mark.parametrize("seed", range(3))
async def test_no_request_carries_another_tenants_key_prompt_or_tool(seed, api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OPERATORS_KEY)
    chance = random.Random(seed)
    people = {f"user{n}x": (chance.choice(ORGS), chance.choice(["clerk", "manager"])) for n in range(40)}

    async def talk(who):
        at, rank = people[who]
        scopes, question = person(who, at, rank), script([(f"look_{at}", {})], [("revenue", {})])
        from_caller, is_streamed = chance.random() < 0.5, chance.random() < 0.5
        with scope(scopes if from_caller else []):
            session = agent.session(who, scopes=[] if from_caller else scopes)
            for _ in range(2):
                if is_streamed:
                    async with session.stream(question) as events:
                        answer = [event async for event in events][-1].output
                else:
                    answer = await session.answer(question)
                *_, looked, revenue = json.loads(answer)
                assert looked == f"{at} {who}"
                assert revenue == "7" if rank == "manager" else revenue.startswith("Error: There is no tool named")

    with FakeOpenAI() as server:
        async with desk(server.url, api, chance) as agent:
            await asyncio.gather(*map(talk, people))
    assert len(server.requests) == len(people) * 6
    for request in server.requests:
        body, whole = json.dumps(request.body), repr(request)
        (who,) = set(re.findall(r"user\d+x", whole))
        at, rank = people[who]
        assert set(re.findall(r"org\d+x", whole)) == {at}
        assert request.target.startswith(f"/v1/{at}/")
        assert request.headers["authorization"] == f"Bearer key-of-{at}-123"
        assert f"Serve {who} of {at}." in body
        assert "key-of" not in body
        names = [tool.get("function", tool)["name"] for tool in request.body["tools"]]
        assert names == ["revenue"] * (rank == "manager") + [f"look_{at}"]


async def test_the_operators_key_does_not_go_to_a_url_that_a_loader_chose(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OPERATORS_KEY)
    with FakeOpenAI() as server:
        fixed = OpenAIChat("m", base_url=server.url)
        inner = SkillsAgent(model=fixed).as_tool(name="inner")
        agent = SkillsAgent(model=lambda: OpenAIChat("m", base_url=f"{server.url}/tenant"), tools=[inner])
        await agent.answer(script([("inner", {"question": script()})]))
    sent = [("tenant" in request.target, request.headers.get("authorization")) for request in server.requests]
    assert sent == [(True, None), (False, f"Bearer {OPERATORS_KEY}"), (True, None)]


async def test_the_loader_of_a_key_is_checked_unless_the_model_is_swapped():
    with FakeOpenAI() as server:
        agent = SkillsAgent(model=OpenAIChat("m", base_url=server.url, api_key=key))
        session = agent.session()
        with pytest.raises(UnboundError, match="`desk_key`, which is not bound"):
            await session.answer(script())
        assert (session.messages, server.requests) == ([], [])
        with scope({agent.model: lambda: OpenAIChat("other", base_url=server.url)}):
            await session.answer(script())
        await agent.session(scopes=ANN).answer(script())
    assert [request.body["model"] for request in server.requests] == ["other", "m"]
