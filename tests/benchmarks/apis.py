"""Client CPU for the same turn on Anthropic's Messages API and on Chat Completions."""

from skills_di.models import AnthropicMessages, OpenAIChat
from tests.benchmarks.contestants import Work, skills_di
from tests.benchmarks.method import Figure, compare
from tests.support.fake_openai import in_process

CASES = {"20 tools": Work(), "200 past messages": Work(history=200), "streaming": Work(stream=True)}


async def measure():
    with in_process() as url:
        for case, work in CASES.items():
            turns = {api: skills_di(url, work, api) for api in (OpenAIChat, AnthropicMessages)}
            costs = await compare(turns, work.expected, rounds=101, seconds=0.04)
            ratio = costs[AnthropicMessages] / costs[OpenAIChat]
            result = f"{costs[AnthropicMessages] * 1e3:.2f} ms, {ratio:.2f}x a Chat turn"
            yield Figure(f"Messages turn, {case}", result, "1.2x", ratio <= 1.2)
