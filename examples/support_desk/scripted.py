"""A scripted model, so that the desk runs with no key. It looks for a few words, and understands nothing."""

import asyncio
import json
import re
from collections.abc import Callable

from skills_di.messages import ModelCall, ModelReply, ModelRequest, Usage
from skills_di.testing import call

HELP = (
    "I am a scripted model, so I know only a few phrases. Ask me for the orders, and I list your organisation's. "
    "Ask for a refund, as in 'Refund 900 on order 2': up to 500 euros it is paid at once, and above that it goes to "
    "a manager of your organisation, who finds it in their inbox. Ask for any news to hear what they decided. Ask for "
    "the revenue, which only a manager can see. Ask for the customers, and I find the right operation of an API. "
    "Ask about returns, and I consult a specialist. Or attach a spreadsheet, and I add up its numbers. You can reload "
    "the page while I am speaking, and nothing is lost."
)
WORD_SECONDS = 0.05


class Scripted:
    name = "scripted"

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None] | None = None) -> ModelReply:
        last, tools = request.messages[-1], {tool.name for tool in request.tools}
        if last["role"] == "user":
            step = _after_question(last["content"].lower(), tools)
        else:
            asked = next(each["tool_calls"] for each in reversed(request.messages) if each.get("tool_calls"))
            step = _after_result(asked[-1]["function"]["name"], last["content"])
        usage = Usage(1, len(str(request.messages)) // 4, len(str(step)) // 4)  # A rough count: four letters a token.
        if isinstance(step, ModelCall):
            return ModelReply(calls=[step], usage=usage)
        if on_text is not None:
            for word in re.findall(r"\S+\s*", step):
                on_text(word)
                await asyncio.sleep(WORD_SECONDS)
        return ModelReply(text=step, usage=usage)


def _after_question(text: str, tools: set[str]) -> str | ModelCall:
    if "returns_policy" in tools:
        return call("returns_policy")
    if "[file:" in text:
        return call("list_tables")
    if found := re.search(r"refund €?(\d{1,9}) \w+ order (\d{1,9})", text):
        return call("refund", order=int(found[2]), amount=int(found[1]))
    if "revenue" in text:
        return call("revenue") if "revenue" in tools else "I have no tool for that."
    steps = {
        "order": call("orders"),
        "customer": call("find_tools", query="customers"),
        "return": call("returns", question=text),
        "news": "Nothing new has been decided.",
    }
    return next((step for word, step in steps.items() if word in text), HELP)


def _after_result(tool: str, content: str) -> str | ModelCall:
    if content.startswith("Error: "):
        return content.removeprefix("Error: ")
    if "waits for review" in content:
        return "That needs a manager's approval, so I have sent it to their inbox."
    match tool:
        case "find_tools":
            return call("list_customers")
        case "list_tables" if tables := json.loads(content):
            return call("query", sql=f'SELECT sum(TRY_CAST(COLUMNS(*) AS DOUBLE)) FROM "{tables[-1]["table"]}"')
        case "list_tables":
            return "That is not a spreadsheet."
        case "query":
            result = json.loads(content)
            sums = zip(result["columns"], result["rows"][0], strict=True)
            return " ".join(f"The sum of {name} is {total:g}." for name, total in sums if total) or "It has no numbers."
        case "orders":
            return "\n".join(
                "Order {id}: {item}, €{price}, of which €{refunded} refunded.".format_map(each)
                for each in json.loads(content)
            )
        case "list_customers":
            return "\n".join("{name}, in {city}.".format_map(each) for each in json.loads(content))
        case "revenue":
            return f"The revenue is €{content}."
    return content
