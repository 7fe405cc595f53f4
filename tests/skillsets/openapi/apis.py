"""Small documents, and an API on loopback that records what it is sent."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from jsonschema import Draft202012Validator

from skills_di import Implicit, Toolbox
from skillsets import OpenAPI
from tests.support.api_rules import read_chat

org, token = Implicit[str]("api_org", identity=True), Implicit[str]("api_token", secret=True)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
STRING, INTEGER, BINARY = {"type": "string"}, {"type": "integer"}, {"type": "string", "format": "binary"}
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
UNUSED = "http://127.0.0.1:9"
"""A base URL for tests that send nothing."""


def parameter(name, place="query", schema=STRING, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def record(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def body(schema, media_type=JSON, **more):
    return {"content": {media_type: {"schema": schema, **more}}}


def one(*parameters, path="/x", method="get", request=None, **components):
    """A document whose one operation is `act`."""
    operation = {"operationId": "act", "parameters": list(parameters)} | ({"requestBody": request} if request else {})
    return {"openapi": "3.0.3", "paths": {path: {method: operation}}, "components": components}


def posting(schema, media_type=JSON, **schemas):
    return one(method="post", request=body(schema, media_type), schemas=schemas)


def tools(document, **options):
    return {tool.name: tool for tool in OpenAPI(document, **{"base_url": UNUSED} | options).extra_tools()}


def assert_acceptable(made):
    made = iter(made)
    while batch := list(islice(made, 128)):
        definitions = [{"function": {"name": tool.name, "parameters": tool.parameters}} for tool in batch]
        read_chat({"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": definitions})
        for tool in batch[:20]:
            Draft202012Validator.check_schema(tool.parameters)


def reply(content=b"{}", status=200, media_type=JSON, **headers):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    fields = {"Content-Type": media_type, "Content-Length": len(data)}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    return "\r\n".join([f"HTTP/1.1 {status} X", *(f"{k}: {v}" for k, v in fields.items()), "", ""]).encode() + data


@dataclass
class Sent:
    method: str
    target: str
    headers: dict
    body: bytes


@dataclass
class Api:
    """`answer` is the bytes of a reply, or an async function of a request that gives them. None drops the line."""

    answer: object
    url: str = ""
    requests: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    """The task of each connection, which ends when that closes."""
    hangs_up: bool = False

    async def serve(self, reader, writer):
        self.lines.append(asyncio.current_task())
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value.strip() for name, _, value in (each.partition(":") for each in lines)}
                content = await reader.readexactly(int(headers.get("content-length", 0)))
                self.requests.append(sent := Sent(*first.split()[:2], headers, content))
                answer = await self.answer(sent) if callable(self.answer) else self.answer
                writer.write(answer or b"")
                await writer.drain()
                if answer is None or self.hangs_up:
                    break
        writer.close()


@asynccontextmanager
async def listening(answer=reply()):
    api = Api(answer)
    async with await asyncio.start_server(api.serve, "127.0.0.1", 0) as server:
        api.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield api
        finally:
            for line in api.lines:
                line.cancel()
            await asyncio.gather(*api.lines)


@asynccontextmanager
async def connected(document, answer=reply(), **options):
    """The tenant acme's view of the document's tools, and the API behind them."""
    async with listening(answer) as api, Toolbox(skills=[OpenAPI(document, base_url=api.url, **options)]) as toolbox:
        yield toolbox.scoped([org.bind("acme"), token.bind("token-of-acme")]), api


async def sent_by(document, arguments, **options):
    async with connected(document, **options) as (view, api):
        result = await view.call("act", arguments)
    assert not result.is_error, (result.content, result.exception)
    [sent] = api.requests
    return sent


async def refused(document, arguments, **options):
    """What the model reads from a call that sends nothing."""
    async with connected(document, **options) as (view, api):
        result = await view.call("act", arguments)
    assert (result.is_error, api.requests) == (True, [])
    return result.content
