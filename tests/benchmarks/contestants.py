"""The same turn in each framework: two model requests, and tool calls that need a value hidden from the model."""

import json
from dataclasses import dataclass
from unittest import mock

from tests.support.fake_openai import script

PATIENT = 42
ON_SDK = "/on-sdk"


@dataclass(frozen=True)
class Work:
    tools: int = 20
    history: int = 0
    calls: int = 1
    sync: bool = False
    stream: bool = False

    @property
    def question(self):
        return script([(f"search_{n}", {"topic": f"t{n}", "limit": 3}) for n in range(self.calls)])

    @property
    def expected(self):
        return [f"{PATIENT}:t{n}:3" for n in range(self.calls)]

    @property
    def past(self):
        return [
            {"role": "assistant" if n % 2 else "user", "content": f"{n} {'text ' * 42}"} for n in range(self.history)
        ]

    def declare(self, make):
        """`make()` gives a sync and an async function; the one that this work wants is named and described."""
        for n in range(self.tools):
            function = make()[0 if self.sync else 1]
            function.__name__, function.__doc__ = f"search_{n}", "Search the current patient's record for a topic."
            yield function


def floor(url, work):
    """The least that any framework on the openai SDK could do: its transport, with no request or response models."""
    from openai import AsyncOpenAI, AsyncStream

    client = AsyncOpenAI(base_url=url, api_key="unused")
    parameters = {
        "type": "object",
        "properties": {"topic": {"type": "string"}, "limit": {"type": "integer", "default": 5}},
        "required": ["topic"],
    }
    tools = [
        {"type": "function", "function": {"name": f.__name__, "description": f.__doc__, "parameters": parameters}}
        for f in work.declare(lambda: (lambda: None,) * 2)
    ]
    past, question = work.past, work.question

    async def request(messages):
        body = {"model": "m", "messages": messages, "tools": tools}
        if not work.stream:
            return json.loads(await client.post("/chat/completions", body=body, cast_to=bytes))["choices"][0]["message"]
        text, calls = "", {}
        options = {"cast_to": object, "stream": True, "stream_cls": AsyncStream[object]}
        async for chunk in await client.post("/chat/completions", body=body | {"stream": True}, **options):
            for delta in (choice["delta"] for choice in chunk["choices"]):
                text += delta.get("content") or ""
                for part in delta.get("tool_calls") or ():
                    if (call := calls.setdefault(part.pop("index"), part)) is not part:
                        call["function"]["arguments"] += part["function"]["arguments"]
        return {"role": "assistant", "content": text, "tool_calls": list(calls.values())}

    async def turn():
        messages = [*past, {"role": "user", "content": question}]
        while (reply := await request(messages)).get("tool_calls"):
            messages.append(reply)
            for call in reply["tool_calls"]:
                result = "{}:{topic}:{limit}".format(PATIENT, **json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return json.loads(reply["content"])

    return turn


def our_tools(work, patient, options=lambda number: {}):
    from skills_di import IgnoreDepends, view_action

    def make():
        def blocks(topic: str, limit: int = 5, who: int = IgnoreDepends(patient)) -> str:
            return f"{who}:{topic}:{limit}"

        async def awaits(topic: str, limit: int = 5, who: int = IgnoreDepends(patient)) -> str:
            return f"{who}:{topic}:{limit}"

        return blocks, awaits

    return [view_action(function, **options(number)) for number, function in enumerate(work.declare(make))]


def skills_di(url, work, api=None):
    """A new session for each turn, owned by an identity: every guarantee is on."""
    from skills_di import Implicit, SkillsAgent
    from skills_di.models import OpenAIChat

    patient = Implicit[int]("patient", identity=True)
    model = (api or OpenAIChat)("m", base_url=url)
    agent, past, question = SkillsAgent(model=model, tools=our_tools(work, patient)), work.past, work.question

    async def turn():
        session = agent.session(scopes=[patient.bind(PATIENT)], history=past)
        if not work.stream:
            return json.loads(await session.answer(question))
        async with session.stream(question) as events:
            return json.loads([event async for event in events][-1].output)

    return turn


def skills_di_on_sdk(url, work):
    """As it runs behind a proxy."""
    return skills_di(url + ON_SDK, work)


async def sdk_for_marked_urls():
    """While this is in effect, a URL that has `ON_SDK` in it gets the SDK's transport."""
    from skills_di.models.http.pool import current_pool

    # On the pool itself, which an earlier benchmark may have made.
    return mock.patch.object(await current_pool(), "_goes_direct", lambda url: ON_SDK not in url)


def pydantic_ai(url, work):
    from pydantic_ai import Agent, RunContext
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def make():
        def blocks(context: RunContext[int], topic: str, limit: int = 5) -> str:
            return f"{context.deps}:{topic}:{limit}"

        async def awaits(context: RunContext[int], topic: str, limit: int = 5) -> str:
            return f"{context.deps}:{topic}:{limit}"

        return blocks, awaits

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="unused"))
    agent, question = Agent(model, deps_type=int, tools=list(work.declare(make))), work.question
    kinds = {"user": (ModelRequest, UserPromptPart), "assistant": (ModelResponse, TextPart)}
    past = [kinds[m["role"]][0]([kinds[m["role"]][1](m["content"])]) for m in work.past]

    async def consume(_, events):
        async for _ in events:
            pass

    async def turn():
        handler = consume if work.stream else None
        return json.loads(
            (await agent.run(question, deps=PATIENT, message_history=past, event_stream_handler=handler)).output
        )

    return turn


def openai_agents(url, work):
    from agents import Agent, OpenAIChatCompletionsModel, RunContextWrapper, Runner, function_tool
    from openai import AsyncOpenAI

    def make():
        def blocks(wrapper: RunContextWrapper[int], topic: str, limit: int = 5) -> str:
            return f"{wrapper.context}:{topic}:{limit}"

        async def awaits(wrapper: RunContextWrapper[int], topic: str, limit: int = 5) -> str:
            return f"{wrapper.context}:{topic}:{limit}"

        return blocks, awaits

    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url, api_key="unused"))
    agent = Agent("peer", model=model, tools=list(map(function_tool, work.declare(make))))
    messages = [*work.past, {"role": "user", "content": work.question}]

    async def turn():
        if not work.stream:
            return json.loads((await Runner.run(agent, messages, context=PATIENT)).final_output)
        run = Runner.run_streamed(agent, messages, context=PATIENT)
        async for _ in run.stream_events():
            pass
        return json.loads(run.final_output)

    return turn


def langchain(url, work):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_openai import ChatOpenAI

    def make():
        def blocks(runtime: ToolRuntime[dict], topic: str, limit: int = 5) -> str:
            return f"{runtime.context['patient']}:{topic}:{limit}"

        async def awaits(runtime: ToolRuntime[dict], topic: str, limit: int = 5) -> str:
            return f"{runtime.context['patient']}:{topic}:{limit}"

        return blocks, awaits

    model = ChatOpenAI(model="m", base_url=url, api_key="unused", use_responses_api=False)
    agent = create_agent(model, list(map(tool, work.declare(make))), context_schema=dict)
    messages, context = [*work.past, {"role": "user", "content": work.question}], {"patient": PATIENT}

    async def turn():
        if not work.stream:
            return json.loads((await agent.ainvoke({"messages": messages}, context=context))["messages"][-1].content)
        chunks = agent.astream({"messages": messages}, context=context, stream_mode="messages")
        return json.loads("".join([chunk.content async for chunk, at in chunks if at["langgraph_node"] == "model"]))

    return turn


PEERS = {"pydantic-ai": pydantic_ai, "openai-agents": openai_agents, "LangChain": langchain}
