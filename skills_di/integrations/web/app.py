"""`ChatApp`: its routes, and what each request does to a session."""

import hashlib
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send

from skills_di.agent.hosting import Dialogue, OutOfStep, Session, SkillsAgent, Telling, runtime_of
from skills_di.errors import DeclarationError, UsageError
from skills_di.files import File
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.integrations.admission import Admission, Caller
from skills_di.integrations.web.ag_ui import AG_UI
from skills_di.integrations.web.downloads import download
from skills_di.integrations.web.failures import failure_of
from skills_di.integrations.web.streams import EventStream, encode
from skills_di.integrations.web.submissions import (
    Given,
    KeptFile,
    Submission,
    check_message,
    file_of,
    read_chat_id,
    read_object,
)
from skills_di.integrations.web.vercel import VERCEL
from skills_di.integrations.web.writers import Address, Writer
from skills_di.limits import require_positive
from skills_di.plain_arguments import require_values
from skills_di.tools.hosting import ScopesHook, logger, random_call_id, view_of

_PROTOCOLS = {"vercel": VERCEL, "ag-ui": AG_UI}
_PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_BESIDE_A_FILE = 4 * 1024 * 1024


class ChatApp:
    """An ASGI app that serves an agent to Vercel's `useChat` or to an AG-UI client. The server owns the history.

    Run it with any ASGI server, or mount it in FastAPI or Starlette. Those two do not close the apps inside them, so
    pass on the lifespan: `app = FastAPI(lifespan=chat.lifespan)`, then `app.mount("/chat", chat)`.

    Args:
        identify: A sync or async function that gets every request, verifies the caller's credentials, and returns
            scopes that bind an `Implicit(identity=True)`. If it returns None, the request gets a 401. Without it,
            everyone who can connect shares the same chats.
        protocol: The protocol that the front end speaks.
        allowed_hosts: Host headers to accept besides loopback's, as `example.com`.
        allowed_origins: The sites whose pages may call the app besides loopback's, as `https://example.com`.
        body_bytes: A larger request is refused. So is a message that refers to more bytes than this of the chat's
            earlier files. The default has room for one file of `Limits.file_bytes`.
        message_chars: A message with more text is refused.
        keep_alive_seconds: How often a stream sends a comment, so that a proxy does not close it as idle.
    """

    def __init__(
        self,
        agent: SkillsAgent,
        *,
        identify: ScopesHook[Request] | None = None,
        protocol: Literal["vercel", "ag-ui"] = "vercel",
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
        body_bytes: int | None = None,
        message_chars: int = 1_000_000,
        keep_alive_seconds: float = 10.0,
    ) -> None:
        if not isinstance(agent, SkillsAgent):
            raise DeclarationError(f"ChatApp serves a SkillsAgent, not {type(agent).__name__}.")
        require_values(protocol=protocol)
        if not (isinstance(protocol, str) and protocol in _PROTOCOLS):
            raise DeclarationError(f'protocol= is "vercel" or "ag-ui", not {protocol!r:.50}.')
        self._file_bytes = runtime_of(agent).tool_runtime.limits.file_bytes
        if body_bytes is None:
            body_bytes = self._file_bytes * 4 // 3 + _BESIDE_A_FILE
        require_positive("body_bytes", body_bytes, whole=True)
        require_positive("message_chars", message_chars, whole=True)
        require_positive("keep_alive_seconds", keep_alive_seconds, whole=False)
        self._agent, self._protocol = agent, _PROTOCOLS[protocol]
        self._body_bytes, self._message_chars, self._keep_alive = body_bytes, message_chars, keep_alive_seconds
        self._admission = Admission(
            view_of(agent.toolbox),
            identify=identify,
            allowed_hosts=allowed_hosts,
            allowed_origins=allowed_origins,
            body_bytes=body_bytes,
            exposed=["Content-Disposition", *(name.decode() for name, _ in self._protocol.headers)],
        )

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Open the agent for the length of the block. Closing it gives running turns time to end."""
        async with self._agent:
            yield

    async def session(self, chat_id: str, *, scopes: Scopes | None = None) -> Session:
        """Return the `Session` behind one of the chats of the identity in effect.

        The session's id is a digest of the identity, a colon and `chat_id`.

        Args:
            scopes: What `identify` would return for that user.
        """
        if not (isinstance(chat_id, str) and chat_id):
            raise UsageError("a chat's id is a non-empty string.")
        return await self._session(Caller(read_scopes(scopes)), chat_id)

    async def _session(self, caller: Caller, chat_id: str) -> Session:
        owner = caller.owner or (await view_of(self._agent.toolbox).under(caller.scopes).identity()).as_text()
        digest = hashlib.sha256(owner.encode(errors="surrogatepass")).hexdigest()[:32]
        return self._agent.session(f"{digest}:{chat_id}", scopes=caller.scopes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""
        if scope["type"] != "http":
            return await Router(lifespan=self.lifespan)(scope, receive, send)
        request = Request(scope)
        try:
            self._admission.check(request)
            send = self._admission.sharing(request, send)
            response = self._admission.preflight(request) or await self._route(request, receive)
        except HTTPException as refusal:
            response = PlainTextResponse(
                str(refusal.detail), refusal.status_code, _PRIVATE | dict(refusal.headers or {})
            )
        except Exception as error:
            if (failure := failure_of(error)).status >= 500:
                logger.error("ChatApp could not serve %s %r", request.method, scope["path"], exc_info=error)
            response = PlainTextResponse(failure.text, failure.status, _PRIVATE)
        return await response(scope, receive, send)

    async def _route(self, request: Request, receive: Receive) -> ASGIApp:
        caller = await self._admission.identify(request)
        root, path = request.scope.get("root_path", ""), request.scope["path"]
        if f"{path}/".startswith(f"{root}/"):  # Not every server repeats the root in the path.
            path = path[len(root) :]
        if not (path := path.strip("/")):
            _allow(request, "POST")
            return await self._submit(await self._read(request, receive), caller, root)
        chat_id, *rest = path.split("/")
        dialogue = Dialogue(await self._session(caller, read_chat_id(chat_id, "the chat's id")))
        match rest:
            case []:
                _allow(request, "GET")
                messages = self._protocol.messages(await dialogue.history(), Address(root, chat_id))
                return Response(encode(messages), headers=_PRIVATE, media_type="application/json")
            case ["stream"] if request.method == "DELETE":
                await dialogue.session.cancel()
                return Response(status_code=204)
            case ["stream"]:
                _allow(request, "GET", "DELETE")
                return await self._rejoin(dialogue, Address(root, chat_id, random_call_id()))
            case ["files", file_id]:
                _allow(request, "GET")
                return download(await _kept_file(dialogue, file_id, 404))
        raise HTTPException(404, "There is nothing at this path.")

    async def _read(self, request: Request, receive: Receive) -> Submission:
        # No form can send this type, and a script on another site has to ask first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "The body must be sent as application/json.")
        submission = self._protocol.read(read_object(await self._admission.read_body(request, receive)))
        if submission.message_id is not None:
            check_message(submission.message, self._message_chars, self._file_bytes)
        return submission

    async def _submit(self, submission: Submission, caller: Caller, root: str) -> EventStream:
        dialogue = Dialogue(await self._session(caller, submission.chat_id))
        address = Address(root, submission.chat_id, submission.run or "")
        room: float = self._body_bytes
        if submission.regenerate is not None:
            if await _recall_question(dialogue, submission):
                room = math.inf
        elif submission.verdicts and submission.message_id is not None:
            await _choose_message_or_verdicts(dialogue, submission)
        if submission.message_id is not None:
            question = await _question(dialogue, submission.message, room)
            telling = await dialogue.ask(submission.message_id, question, again=submission.again, run=submission.run)
            writer = self._protocol.writer(telling.exchange, address)
            writer.begin()
        else:
            history = await dialogue.history() if self._protocol.sends_snapshots else None
            telling = await dialogue.go_on(submission.verdicts)
            writer = self._protocol.writer(telling.exchange, address)
            writer.skip()
            writer.begin(history)
        return self._stream(writer, telling)

    async def _rejoin(self, dialogue: Dialogue, address: Address) -> ASGIApp:
        if (telling := await dialogue.rejoin(paused=self._protocol.sends_snapshots)) is None:
            return Response(status_code=204, headers=_PRIVATE)
        history = await dialogue.history() if self._protocol.sends_snapshots else None
        for exchange in history or ():
            exchange.is_running |= exchange.reply_id == telling.exchange.reply_id  # The stream gives all of it.
        writer = self._protocol.writer(telling.exchange, address)
        writer.begin(history)
        writer.recall()
        return self._stream(writer, telling)

    def _stream(self, writer: Writer, telling: Telling) -> EventStream:
        return EventStream(self._protocol, writer, telling.events, self._keep_alive)


def _allow(request: Request, *methods: str) -> None:
    if request.method not in methods:
        raise HTTPException(405, f"This path takes {' or '.join(methods)}.", {"allow": ", ".join(methods)})


async def _recall_question(dialogue: Dialogue, submission: Submission) -> bool:
    """To regenerate, ask what the server has. False if the question never arrived, and the client's is a new one."""
    wanted = submission.regenerate
    for exchange in reversed(await dialogue.history()):
        if not wanted or exchange.id in wanted or exchange.reply_id in wanted:
            submission.message_id, submission.again = exchange.id, True
            submission.message = [
                part if isinstance(part, str) else KeptFile(part["id"], part["media_type"], part["name"])
                for part in exchange.question
            ]
            return True
    if submission.message_id is None:
        raise OutOfStep("The chat has no such reply to make again.")
    return False


async def _choose_message_or_verdicts(dialogue: Dialogue, submission: Submission) -> None:
    """A client has to answer every open question with each request, even with a new message, which denies them all."""
    assert submission.message_id is not None
    if await dialogue.knows(submission.message_id):
        submission.message_id = None
        return
    approved = {verdict.call_id for verdict in submission.verdicts if verdict.approved}
    if any(call.id in approved for call in await dialogue.session.pending()):
        raise OutOfStep("A new message would deny the call that this request approves. Send the approval first.")


async def _question(dialogue: Dialogue, message: Sequence[Given], room: float) -> list[str | File]:
    """`room` bounds the files that it only names, or a few kilobytes could have the server load gigabytes."""
    question: list[str | File] = []
    for part in filter(None, message):
        if isinstance(part, KeptFile):
            part = await _sent_again(dialogue, part)
            if (room := room - part.size) < 0:
                raise HTTPException(413, "The files that this message names are larger than a request may be.")
        question.append(part)
    return question


async def _sent_again(dialogue: Dialogue, wanted: KeptFile) -> File:
    kept = await _kept_file(dialogue, wanted.id, 400)
    return file_of(kept.data, wanted.media_type or kept.media_type, wanted.name or kept.name)


async def _kept_file(dialogue: Dialogue, file_id: str, status: int) -> File:
    try:
        return await dialogue.session.file(file_id)
    except UsageError:
        raise HTTPException(status, "This chat has no such file.") from None
