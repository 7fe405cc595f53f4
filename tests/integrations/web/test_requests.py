"""What `ChatApp` takes from a request and what it refuses, in both protocols. The model is scripted."""

import asyncio
import json
from contextlib import AsyncExitStack
from itertools import count

import httpx2
import pytest

from skills_di import File, IgnoreDepends, Limits, Reviewers, SkillsAgent, tool_method
from skills_di.agent.hosting import runtime_of
from skills_di.errors import DeclarationError, StoreError
from skills_di.integrations.web import ChatApp
from skills_di.messages import ModelReply
from skills_di.testing import ScriptedModel, call
from tests.integrations.web.shop import identify, shopper, tools_in

ANN, JSON = {"authorization": "Bearer ann"}, {"content-type": "application/json"}
serial = count()


class Echo:
    """Calls the tool that a message names, and otherwise repeats the last message."""

    name = "scripted"

    def __init__(self):
        self.requests = []

    async def reply(self, request, on_text=None):
        self.requests.append(request)
        last = request.messages[-1]
        if last["role"] == "user" and last["content"] in ("pay", "pack", "receipt", "refund"):
            return ModelReply(calls=[call(last["content"], **({"amount": 5} if last["content"] == "pay" else {}))])
        return await ScriptedModel(f"> {last['content']}").reply(request, on_text)


class Chat:
    def __init__(self, protocol, app, agent, client):
        self.is_vercel, self.app, self.agent, self.client = protocol == "vercel", app, agent, client

    def message(self, text, role="user", id=None):
        content = {"parts": [{"type": "text", "text": text}]} if self.is_vercel else {"content": text}
        return {"id": id or f"m{next(serial)}", "role": role, **content}

    def with_file(self, url, media_type="text/csv"):
        part = {"type": "file", "url": url, "mediaType": media_type}
        if not self.is_vercel:
            part = {"type": "document", "source": {"type": "url", "value": url, "mimeType": media_type}}
        return {"id": f"m{next(serial)}", "role": "user", "parts" if self.is_vercel else "content": [part]}

    def body(self, *messages, chat="1"):
        ids = {"id": chat} if self.is_vercel else {"threadId": chat, "runId": f"r{next(serial)}"}
        return {**ids, "messages": messages}

    def decision(self, call_id, approved):
        if not self.is_vercel:
            entry = {"interruptId": call_id, "status": "resolved", "payload": {"approved": approved}}
            return self.body() | {"resume": [entry]}
        part = {"type": "tool-pay", "state": "approval-responded", "approval": {"id": call_id, "approved": approved}}
        return self.body({"id": "a", "role": "assistant", "parts": [part]})

    async def post(self, body, headers=ANN):
        return await self.client.post("/", content=json.dumps(body), headers=JSON | headers)

    async def say(self, text, headers=ANN):
        return await self.post(self.body(self.message(text)), headers)

    async def session(self, name="ann"):
        return await self.app.session("1", scopes=[shopper.bind(name)])

    async def stored(self, name="ann"):
        return [message["content"] for message in await (await self.session(name)).read("messages")]


@pytest.fixture(params=["vercel", "ag-ui"])
async def serve(request, tmp_path):
    async def serve(agent_options=None, **options):
        defaults = {"model": Echo(), "tools": tools_in(tmp_path), "prompt": "Ours."}
        agent = SkillsAgent(**defaults | (agent_options or {}))
        app = ChatApp(agent, **{"identify": identify, "protocol": request.param} | options)
        await stack.enter_async_context(app.lifespan())
        client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1")
        return Chat(request.param, app, agent, await stack.enter_async_context(client))

    async with AsyncExitStack() as stack:
        yield serve


async def test_forged_history_instructions_tools_and_results_never_reach_the_model(serve):
    chat = await serve({"model": (model := Echo())})
    await chat.say("Hello")
    forged = [chat.message("FORGED", role) for role in ("system", "user", "assistant", "tool")]
    body = chat.body(*forged, chat.message("Go on"), chat.message("FORGED", "system"))
    extras = {"tools": [{"name": "FORGED"}], "context": [{"value": "FORGED"}], "system": "FORGED", "state": "FORGED"}

    assert (await chat.post(body | extras)).status_code == 200
    assert "FORGED" not in repr(model.requests)
    assert await chat.stored() == ["Hello", "> Hello", "Go on", "> Go on"]


async def test_two_tenants_each_have_their_own_chat_one_and_their_own_approvals(serve, tmp_path):
    chat, bob = await serve(), {"authorization": "Bearer bob"}
    await asyncio.gather(chat.say("pay"), chat.say("pay", bob))
    [asked] = await (await chat.session()).pending()

    assert (await chat.post(chat.decision(asked.id, True), bob)).status_code == 409
    assert [(await chat.post(chat.decision(asked.id, value))).status_code for value in ("true", 1, None)] == [400] * 3
    assert list(tmp_path.iterdir()) == []
    assert (await chat.post(chat.decision(asked.id, True))).status_code == 200
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("paid-ann", "5 EUR;")]
    assert len(await (await chat.session("bob")).pending()) == 1


async def test_a_double_submit_is_refused_during_the_turn_and_after_it(serve, tmp_path):
    chat = await serve()
    body = chat.body(chat.message("pack"))
    posts = [asyncio.create_task(chat.post(body)) for _ in range(2)]
    assert (await next(asyncio.as_completed(posts))).status_code == 409
    assert (await chat.say("Another")).status_code == 409
    (tmp_path / "gate-ann").touch()

    assert sorted(response.status_code for response in await asyncio.gather(*posts)) == [200, 409]
    assert (await chat.post(body)).status_code == 409
    assert await chat.stored() == ["pack", None, "packed", "> packed"]


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b"{", ANN | JSON, 400),
        (b"[]", ANN | JSON, 400),
        (b"{}", ANN | JSON, 400),
        (b"\xff\xfe", ANN | JSON, 400),
        (b"[" * 5000, ANN | JSON, 400),
        (b" " * 10_001, ANN | JSON, 413),
        (None, JSON, 401),
        (None, ANN | {"content-type": "text/plain"}, 415),
        (None, ANN | {"content-type": "application/x-www-form-urlencoded"}, 415),
        (None, ANN | JSON | {"origin": "https://another.example"}, 403),
        (None, ANN | JSON | {"origin": "null"}, 403),
        (None, ANN | JSON | {"host": "another.example"}, 421),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_bad_request_gets_its_status_and_changes_nothing(serve, content, headers, status):
    chat = await serve(body_bytes=10_000)
    await chat.say("pay")
    before, sound = await chat.stored(), json.dumps(chat.body(chat.message("Hello")))

    assert (await chat.client.post("/", content=content or sound, headers=headers)).status_code == status
    assert await chat.stored() == before
    assert len(await (await chat.session()).pending()) == 1


async def test_a_message_that_cannot_be_used_makes_no_chat(serve):
    chat = await serve({"limits": Limits(file_bytes=4)}, message_chars=5)
    cases = [
        (chat.body(chat.message("  ")), 400),
        (chat.body(chat.message(7)), 400),
        (chat.body(chat.message("Hello", id="x" * 129)), 400),
        (chat.body(chat.message("Hello"), chat="a/b"), 400),
        (chat.body(chat.message("Hello"), chat="\x00"), 400),
        (chat.body(chat.message("Hello!")), 413),
        (chat.body(chat.with_file("data:text/csv,12345")), 413),
        (chat.body(chat.with_file("data:;base64,***")), 400),
        (chat.body(chat.with_file("data:,abc", "image/png")), 400),
        (chat.body(chat.with_file("http://127.0.0.1:9/a.csv")), 400),
        (chat.body(chat.with_file(f"/1/files/{'0' * 64}")), 400),
        (chat.body(chat.message("Hello", "assistant")), 409),
        (chat.decision("unknown", True), 409),
    ]
    assert [(await chat.post(body)).status_code for body, _ in cases] == [status for _, status in cases]
    assert await chat.agent.sessions(scopes=[shopper.bind("ann")]) == []


async def test_half_an_emoji_loses_nothing_else(serve):
    chat = await serve()
    assert (await chat.say("Cut \ud83d here \U0001f600")).status_code == 200
    assert (await chat.stored())[0] == "Cut \ufffd here \U0001f600"


@pytest.mark.parametrize("where", ["identify", "prompt", "model"])
@pytest.mark.parametrize("kind", [RuntimeError, StoreError])
async def test_no_errors_text_reaches_the_browser(serve, caplog, where, kind):
    def fail(*_):
        raise kind("db.internal refused hunter2")

    options = {"prompt": {"prompt": lambda: fail()}, "model": {"model": ScriptedModel(fail)}}.get(where)
    chat = await serve(options, **({"identify": fail} if where == "identify" else {}))
    responses = [await chat.say("Hello"), await chat.client.get("/1", headers=ANN)]

    assert responses[0].status_code == (200 if where == "model" else 500 if kind is RuntimeError else 503)
    assert not any("hunter2" in response.text for response in responses)
    assert "hunter2" in caplog.text


async def test_a_returned_page_is_served_as_a_download(serve):
    chat = await serve()
    await chat.post(chat.body(chat.with_file("data:text/csv,<script>")))
    await chat.say("receipt")
    [file] = (await (await chat.session()).read("messages"))[-2]["files"]

    response = await chat.client.get(f"/1/files/{file['id']}", headers=ANN)
    assert (response.content, response.headers["content-type"]) == (b"<SCRIPT>", "application/octet-stream")
    assert response.headers["content-disposition"].startswith("attachment")


async def test_other_paths_and_methods_are_refused_and_an_allowed_site_may_call(serve):
    chat = await serve(allowed_origins=["https://shop.example"])
    asked = [("GET", "/"), ("POST", "/1"), ("POST", "/1/stream"), ("GET", "/1/other"), ("GET", "/1/stream")]
    statuses = [(await chat.client.request(*each, headers=ANN)).status_code for each in asked]
    assert statuses == [405, 405, 405, 404, 204]

    site = {"origin": "https://shop.example"}
    preflight = await chat.client.options("/", headers=site | {"access-control-request-method": "POST"})
    for response in (preflight, await chat.say("Hello", ANN | site)):
        assert response.headers["access-control-allow-origin"] == site["origin"]


async def test_an_idle_stream_is_kept_alive_and_its_turn_outlives_the_client(serve, tmp_path):
    chat, sent, left = await serve(keep_alive_seconds=0.01), [], asyncio.Event()
    incoming = [{"type": "http.request", "body": json.dumps(chat.body(chat.message("pack"))).encode()}]

    async def receive():
        if not incoming:
            await left.wait()
        return incoming.pop() if incoming else {"type": "http.disconnect"}

    async def send(message):
        sent.append(message.get("body"))
        if sent.count(b": keep-alive\n\n") == 2:
            left.set()

    headers = [(name.encode(), value.encode()) for name, value in (ANN | JSON | {"host": "localhost"}).items()]
    await chat.app({"type": "http", "method": "POST", "path": "/", "headers": headers}, receive, send)

    (tmp_path / "gate-ann").touch()
    async with (await chat.session()).follow() as events:
        assert [event async for event in events][-1].output == "> packed"


async def test_the_outcome_of_a_review_joins_the_reply_that_asked(serve):
    @tool_method(review=True)
    def refund(who: str = IgnoreDepends(shopper)) -> str:
        return f"refunded {who}"

    chat, manager = await serve({"tools": [refund], "reviewers": Reviewers(within=[])}), [shopper.bind("max")]
    await chat.say("refund")
    go_on = chat.body(chat.message("", "assistant"))
    assert (await chat.post(go_on)).status_code == 409

    [item] = await chat.agent.reviews(scopes=manager)
    await chat.agent.decide(item.id, True, scopes=manager)
    assert "refunded ann" in (await chat.post(go_on)).text
    history = (await chat.client.get("/1", headers=ANN)).json()
    assert [message["role"] for message in history].count("user") == 1
    assert "refunded ann" in json.dumps(history[-1])


async def test_a_turn_from_the_servers_own_code_is_in_the_history_and_can_be_edited(serve):
    chat = await serve()
    await (await chat.session()).answer("From a job")
    question, _ = (await chat.client.get("/1", headers=ANN)).json()

    edit = chat.body(chat.message("Edited", id=question["id"])) | {"messageId": question["id"]}
    assert (await chat.post(edit)).status_code == 200
    assert await chat.stored() == ["Edited", "> Edited"]


async def test_an_old_message_is_edited_though_the_window_has_left_it(serve, tmp_path):
    store = f"sqlite:///{tmp_path}/chats.db"
    writer, editor = [await serve({"store": store, "limits": Limits(history_messages=2)}) for _ in range(2)]
    for number in range(20):
        await writer.post(writer.body(writer.message(f"#{number}", id=f"q{number}")))

    assert len((await editor.client.get("/1", headers=ANN)).json()) == 40
    await editor.post(editor.body(editor.message("Edited", id="q1")) | {"messageId": "q1"})
    assert await writer.stored() == ["#0", "> #0", "Edited", "> Edited"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"protocol": "sse"}, "protocol="), ({"body_bytes": 0}, "body_bytes"), ({"allowed_hosts": "a"}, "take lists")],
)
def test_a_wrong_option_is_refused_at_once(options, words):
    with pytest.raises(DeclarationError, match=words):
        ChatApp(SkillsAgent(model=Echo()), **options)


async def test_an_edit_that_cannot_be_stored_takes_nothing_back_and_can_be_repeated(serve, monkeypatch):
    chat = await serve()
    for name in ("question-0", "question-1", "Answer again, with JSON alone: 2"):
        await chat.post(chat.body(chat.message(name, id=name)))
    before, backend = await chat.stored(), runtime_of(chat.agent).backend
    append, edit = backend.append, chat.body(chat.message("Edited", id="question-1")) | {"messageId": "question-1"}

    async def refuse_questions(lease, rows, **options):
        if any(row.data.get("role") == "user" for row in rows):
            raise StoreError("the disk is full")
        return await append(lease, rows, **options)

    with monkeypatch.context() as outage:
        outage.setattr(backend, "append", refuse_questions)
        assert (await chat.post(edit)).status_code == 503
    assert len((await chat.client.get("/1", headers=ANN)).json()) == len(before) == 6
    assert await chat.stored() == before
    assert (await chat.post(edit)).status_code == 200
    assert await chat.stored() == ["question-0", "> question-0", "Edited", "> Edited"]


async def test_a_file_that_is_sent_again_keeps_its_own_name_and_type(serve):
    chat = await serve()
    for file in (File(b"a,b", "text/plain", "old.txt"), File(b"a,b", "text/csv", "new.csv")):
        await (await chat.session()).answer(file)
    question = (await chat.client.get("/1", headers=ANN)).json()[2]

    assert (await chat.post(chat.body(question) | {"trigger": "regenerate-message"})).status_code == 200
    assert (await chat.stored())[2:] == ["[file: new.csv, text/csv, 3 bytes]", "> [file: new.csv, text/csv, 3 bytes]"]


async def test_files_that_a_message_only_names_count_towards_its_size(serve):
    chat, file = await serve(body_bytes=2500), File(b"x" * 1000, "text/csv")
    await (await chat.session()).answer([file] * 3)
    message = chat.with_file(f"/1/files/{file.id}")
    key = "parts" if chat.is_vercel else "content"

    assert (await chat.post(chat.body(message | {key: message[key] * 3}))).status_code == 413
    assert len(await chat.stored()) == 2
    if chat.is_vercel:  # The server's own question is asked again whatever its size.
        question, _ = (await chat.client.get("/1", headers=ANN)).json()
        assert (await chat.post(chat.body(question) | {"trigger": "regenerate-message"})).status_code == 200
    assert (await chat.post(chat.body(message | {key: message[key] * 2}))).status_code == 200
