"""A scripted, strict stand-in for model APIs on loopback: Chat Completions, Responses and Messages, streamed or not.

    with FakeOpenAI() as fake:
        model = OpenAIChat("any", base_url=fake.url)
        await agent.answer(script([("visits", {"limit": 2})], "Done."))

The last user message is the script, so the server keeps no state and serves any number of sessions. Each step
is one reply: text, or a list of (tool, arguments) calls, where arguments given as a string go out as they are. When
the steps run out, the reply is the JSON list of this turn's tool results. Any other message gets `You said: ...`.
Every reply reports 10 input tokens and 5 output tokens.

What the hosted API would refuse gets a 400: see `api_rules.py` and `anthropic_rules.py`.

`fake.requests` records what arrived. `fake.inject(Raw(...))` answers the next request with a fault or any other bytes.
For benchmarks, `with in_process() as url:` runs `python -m tests.support.fake_openai`, which prints its URL, records
nothing, and ends when its standard input closes.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import threading
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from tests.support import fake_messages
from tests.support.anthropic_rules import read_messages
from tests.support.api_rules import Refused, read_chat, read_responses

_serial = count(1)


def script(*steps):
    """The user message that makes the server give these replies."""
    return json.dumps({"script": steps})


@dataclass
class Received:
    target: str
    """The path, or the whole URL if the server was used as a proxy."""
    headers: dict
    body: dict | None
    port: int
    """The client's port, which tells connections apart."""
    raw: bytes = b""


@dataclass
class Raw:
    """An HTTP response. A `body` that is not text or bytes goes as JSON; a tuple goes as one chunk an item."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    end: str = "finish"
    """Or "drop", to close the connection before the body is complete, or "hang", to leave it incomplete."""


DROP = Raw(status=0, end="drop")
"""Close the connection with no response."""
HANG = Raw(status=0, end="hang")
"""Never respond."""


def failure(status, message="scripted failure", **headers):
    """An API error, which asks clients to retry at once if they retry at all."""
    return Raw({"error": {"message": message}}, status, {"retry-after-ms": "1", **headers})


def sse(*events, end="finish"):
    """A stream of server-sent events, each text or JSON."""
    lines = (f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)
    return Raw(tuple(lines), headers={"content-type": "text/event-stream"}, end=end)


def named_events(*events):
    """A stream as Anthropic sends it, in which each event's type is also its name."""
    lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(tuple(lines), headers={"content-type": "text/event-stream"})


class FakeOpenAI:
    """The server, on a thread of its own while the `with` block lasts.

    `gather=n` answers nothing until n requests wait together, which proves concurrency with no clock. `reasoning`
    starts each Responses reply with a reasoning item, and each Messages reply with thinking. `tls` is a server's
    `SSLContext`. `rule` takes each Chat body first, and may refuse it as some other vendor would.
    """

    def __init__(self, *, record=True, gather=0, reasoning=False, tls=None, rule=None):
        self._rule = rule
        self.requests = []
        self.connections = set()
        self._record, self._gather, self._reasoning, self._tls = record, gather, reasoning, tls
        self._injected = deque()
        self._waiting = []

    def inject(self, *responses):
        """Answer the next requests with these, one each, whatever they ask."""
        self._injected.extend(responses)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        listen = self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=16384, ssl=self._tls)
        self._server = asyncio.run_coroutine_threadsafe(listen, self._loop).result()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _stop(self):
        self._server.close()
        await asyncio.gather(*(asyncio.all_tasks() - {asyncio.current_task()}), return_exceptions=True)
        for connection in list(self.connections):
            connection.transport.abort()
        await asyncio.sleep(0)

    def _serve(self, connection, request):
        if self._record:
            self.requests.append(request)
        self._waiting.append((connection, self._injected.popleft() if self._injected else self._answer(request)))
        if len(self._waiting) >= self._gather:
            self._gather = 0
            for waiter, response in self._waiting:
                waiter.send(response)
            self._waiting.clear()

    def _answer(self, request):
        path, body = urlsplit(request.target).path, request.body
        try:
            if path.endswith("/chat/completions"):
                if self._rule:
                    self._rule(body)
                return _chat(body, _next_step(read_chat(body)))
            if path.endswith("/responses"):
                return _responses(body, _next_step(read_responses(body)), self._reasoning)
            if path.endswith("/v1/messages"):
                return _messages(body, _next_step(read_messages(body, request.headers)), self._reasoning)
        except Refused as refusal:
            return failure(400, str(refusal))
        except (KeyError, TypeError, AttributeError) as error:
            return failure(400, f"malformed request: {error!r}")
        return failure(404, f"no such path: {path}")


@contextmanager
def in_process(gather=0):
    """Serve from another process, so that its CPU and memory are not the caller's, and yield the base URL."""
    command = [sys.executable, "-m", "tests.support.fake_openai", f"--gather={gather}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe, text=True) as server:
        yield server.stdout.readline().strip()


def _next_step(turn):
    """Text, or a list of (call id, tool, arguments as text)."""
    try:
        steps = json.loads(turn.question)["script"]
    except (ValueError, KeyError, TypeError):
        return f"You said: {turn.question}"
    if turn.replies >= len(steps):
        return json.dumps(turn.results)
    if isinstance(step := steps[turn.replies], str):
        return step
    return [(f"call_{next(_serial)}", name, args if isinstance(args, str) else json.dumps(args)) for name, args in step]


def _pieces(text):
    size = max(8, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat(body, step):
    head = {"id": f"chatcmpl-{next(_serial)}", "created": 0, "model": body["model"]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    text, calls, finish = (step, [], "stop") if isinstance(step, str) else (None, step, "tool_calls")

    def call(id, name, arguments):
        return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}

    if not body.get("stream"):
        message = {"role": "assistant", "content": text} | ({"tool_calls": [call(*c) for c in calls]} if calls else {})
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return Raw(head | {"object": "chat.completion", "choices": [choice], "usage": usage})

    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(text or ""))]
    for index, (id, name, arguments) in enumerate(calls):
        parts = [call(id, name, ""), *({"function": {"arguments": piece}} for piece in _pieces(arguments))]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    return sse(*(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks), "[DONE]")


def _responses(body, step, reasoning):
    number = next(_serial)
    output = []
    if reasoning:
        output.append(
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"opaque{number}"}
        )
    if isinstance(step, str):
        part = {"type": "output_text", "text": step, "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [part]}
        output.append(item)
    else:
        for id, name, arguments in step:
            item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
            output.append(item | {"status": "completed"})
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    response = {"id": f"resp_{number}", "object": "response", "created_at": 0, "model": body["model"]}
    response |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    done = response | {"status": "completed", "output": output, "usage": usage}
    if not body.get("stream"):
        return Raw(done)

    events = [("created", {"response": response | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(output):
        events += _item_events(index, item)
    events.append(("completed", {"response": done}))
    return sse(*({"type": f"response.{kind}", "sequence_number": n} | rest for n, (kind, rest) in enumerate(events)))


def _messages(body, step, reasoning):
    message = fake_messages.reply(body, step, reasoning, next(_serial))
    return named_events(*fake_messages.events(message, _pieces)) if body.get("stream") else Raw(message)


def _item_events(index, item):
    where = {"output_index": index, "item_id": item["id"]}
    blank, inner = {}, []
    if item["type"] == "function_call":
        blank = {"arguments": ""}
        inner = [("function_call_arguments.delta", where | {"delta": piece}) for piece in _pieces(item["arguments"])]
        inner.append(("function_call_arguments.done", where | {"name": item["name"], "arguments": item["arguments"]}))
    elif item["type"] == "message":
        blank, (part,), where = {"content": []}, item["content"], where | {"content_index": 0}
        inner = [
            ("content_part.added", where | {"part": part | {"text": ""}}),
            *(("output_text.delta", where | {"delta": piece, "logprobs": []}) for piece in _pieces(part["text"])),
            ("output_text.done", where | {"text": part["text"], "logprobs": []}),
            ("content_part.done", where | {"part": part}),
        ]
    added = ("output_item.added", {"output_index": index, "item": item | blank})
    return [added, *inner, ("output_item.done", {"output_index": index, "item": item})]


class _Connection(asyncio.Protocol):
    """HTTP/1.1 with keep-alive, for requests that state their length."""

    def __init__(self, server):
        self.server = server
        self.buffer = bytearray()

    def connection_made(self, transport):
        self.transport = transport
        self.server.connections.add(self)

    def connection_lost(self, error):
        self.server.connections.discard(self)

    def data_received(self, data):
        self.buffer += data
        while (split := self.buffer.find(b"\r\n\r\n")) >= 0:
            first, *lines = self.buffer[:split].decode("latin-1").split("\r\n")
            headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
            end = split + 4 + int(headers.get("content-length", 0))
            if len(self.buffer) < end:
                return
            body, raw = None, bytes(self.buffer[split + 4 : end])
            with suppress(ValueError):
                body = json.loads(raw.decode())
            del self.buffer[:end]
            port = self.transport.get_extra_info("peername")[1]
            self.server._serve(self, Received(first.split()[1], headers, body, port, raw))

    def send(self, response):
        if response.status:
            self.transport.write(_encode(response))
        if response.end == "drop":
            self.transport.close()


def _encode(response):
    def as_bytes(part):
        return part if isinstance(part, bytes) else (part if isinstance(part, str) else json.dumps(part)).encode()

    headers = {"content-type": "application/json"} | response.headers
    if isinstance(response.body, tuple):
        headers["transfer-encoding"] = "chunked"
        chunks = [*map(as_bytes, response.body), *([b""] if response.end == "finish" else [])]
        body = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
    else:
        body = as_bytes(response.body)
        headers["content-length"] = len(body) + (response.end != "finish")
    lines = [f"HTTP/1.1 {response.status} Scripted", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def allow_many_sockets():
    """Raise this process's limit on open files as far as it may go, and return it."""
    import resource

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve the scripted API until standard input closes.")
    parser.add_argument("--gather", type=int, default=0, help="answer nothing until this many requests wait")
    allow_many_sockets()
    with FakeOpenAI(record=False, gather=parser.parse_args().gather) as fake:
        print(fake.url, flush=True)
        sys.stdin.read()
