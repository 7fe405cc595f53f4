"""The people and the helpers that these tests share."""

import asyncio
import base64

from skills_di import File, IgnoreDepends, Implicit, Reviewers
from skills_di.events import TextDelta
from skills_di.stores import MemoryStore, Store

firm = Implicit[str]("firm", identity=True)
employee = Implicit[str]("employee", identity=True)
grade = Implicit[str]("grade", default="clerk")
pass_code = Implicit[str]("pass_code", secret=True)

PIXEL = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


def picture(mark=b"", name="dot.png"):
    return File(PIXEL + mark, "image/png", name)


def person(name, at="north", rank="clerk"):
    return [firm.bind(at), employee.bind(name), grade.bind(rank), pass_code.bind(f"code-of-{name}-at-{at}")]


ANN, BOB, MAX = person("ann"), person("bob"), person("max", rank="manager")


def manages(rank: str = IgnoreDepends(grade)) -> bool:
    return rank == "manager"


MANAGERS = Reviewers(within=[firm], when=manages)


def echo(request):
    return request.messages[-1]["content"]


def contents(messages):
    return [message["content"] for message in messages]


def results(messages):
    return [message["content"] for message in messages if message["role"] == "tool"]


async def collect(block):
    async with asyncio.timeout(30), block as events:
        return [event async for event in events]


def outline(events):
    """Each event's kind, with its tool if it has one, and the text as one item for each run of pieces."""
    items, in_text = [], False
    for event in events:
        if isinstance(event, TextDelta):
            items.append(items.pop() + event.text if in_text else event.text)
        else:
            items.append(f"{type(event).__name__} {getattr(event, 'tool', '')}".strip())
        in_text = isinstance(event, TextDelta)
    return items


class OwnStore:
    """A user's store: the protocol's methods, and no others."""

    def __init__(self):
        inner = MemoryStore()
        vars(self).update({name: getattr(inner, name) for name in vars(Store) if not name.startswith("_")})
