"""Five hosts behind one interface: `await host(tenant, *calls)` makes the calls as one reply, and gives their texts.

Each is the real client or runner. The model is the scripted server on loopback.
"""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass

from skills_di import ApprovalRequired, SkillsAgent
from skills_di.models import OpenAIChat
from tests.integrations.clinic import patient
from tests.integrations.mcp_peers import connected, identify, listening, text_of
from tests.support.fake_openai import script


@dataclass
class Visitor:
    id: int


def openai_client(fake):
    from openai import AsyncOpenAI

    return AsyncOpenAI(base_url=fake.url, api_key="unused")


def pydantic_ai_agent(toolbox, client, pause=False):
    from pydantic_ai import Agent, DeferredToolRequests
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from skills_di.integrations.pydantic_ai import as_toolset

    toolset = as_toolset(toolbox, scopes=lambda ctx: [patient.bind(ctx.deps.id)], pause=pause)
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))
    return Agent(model, toolsets=[toolset], output_type=[str, DeferredToolRequests] if pause else str)


def openai_toolbox_agent(toolbox, client, pause=False):
    from agents import OpenAIResponsesModel

    from skills_di.integrations.openai_agents import ToolboxAgent

    model = OpenAIResponsesModel("any", client)
    return ToolboxAgent(
        "clinic", model=model, toolbox=toolbox, scopes=lambda ctx: [patient.bind(ctx.context.id)], pause=pause
    )


def openai_agent(toolbox, client, pause=False):
    from agents import Agent, OpenAIResponsesModel

    from skills_di.integrations.openai_agents import as_tools

    tools = as_tools(toolbox, scopes=lambda ctx: [patient.bind(ctx.context.id)], pause=pause)
    return Agent("clinic", instructions=toolbox.instructions, tools=tools, model=OpenAIResponsesModel("any", client))


def langchain_agent(toolbox, client, pause=False, middleware=False, **model_options):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    from skills_di.integrations.langchain import as_middleware, as_tools

    options = {"scopes": lambda runtime: [patient.bind(runtime.context.id)], "pause": pause}
    if middleware:
        export = {"middleware": [as_middleware(toolbox, **options)]}
    else:
        export = {"tools": as_tools(toolbox, **options), "system_prompt": toolbox.instructions}
    model = ChatOpenAI(
        model="scripted",
        base_url=str(client.base_url),
        api_key="unused",
        root_async_client=client,
        async_client=client.chat.completions,
        **model_options,
    )
    saver = InMemorySaver() if pause else None
    return create_agent(model, **export, context_schema=Visitor, checkpointer=saver)


@asynccontextmanager
async def pydantic_ai(toolbox, fake):
    async def ask(tenant, *calls):
        return json.loads((await agent.run(script(calls), deps=Visitor(tenant))).output)

    async with openai_client(fake) as client:
        agent = pydantic_ai_agent(toolbox, client)
        yield ask


@asynccontextmanager
async def openai_agents(toolbox, fake):
    from agents import RunConfig, Runner, ToolExecutionConfig

    async def ask(tenant, *calls):
        config = RunConfig(tracing_disabled=True, tool_execution=ToolExecutionConfig(max_function_tool_concurrency=1))
        result = await Runner.run(agent, script(calls), context=Visitor(tenant), run_config=config)
        return json.loads(result.final_output)

    async with openai_client(fake) as client:
        agent = openai_agent(toolbox, client)
        yield ask


@asynccontextmanager
async def langchain(toolbox, fake):
    async def ask(tenant, *calls):
        state = await agent.ainvoke({"messages": [script(calls)]}, {"max_concurrency": 1}, context=Visitor(tenant))
        return json.loads(state["messages"][-1].content)

    async with openai_client(fake) as client:
        agent = langchain_agent(toolbox, client)
        yield ask


@asynccontextmanager
async def mcp(toolbox, fake):
    from skills_di.integrations.mcp import MCPApp

    async def ask(tenant, *calls):
        async with connected(url, tenant, mode="legacy" if tenant % 2 else "auto") as client:
            return [text_of(await client.call_tool(*call)) for call in calls]

    async with listening(MCPApp(toolbox, identify=identify)) as url:
        yield ask


@asynccontextmanager
async def own_agent(skill, fake):
    async def ask(tenant, *calls):
        session = agent.session(scopes=[patient.bind(tenant)])
        try:
            return json.loads(await session.answer(script(calls)))
        except ApprovalRequired as paused:
            for call in paused.pending:
                await session.deny(call.id, "No.")
            return json.loads(await session.resume())

    model = OpenAIChat("scripted", base_url=fake.url)
    async with SkillsAgent(model=model, skills=[skill], scopes=skill.scopes) as agent:
        yield ask
