"""A model that replies from a script."""

import asyncio
import inspect
import re
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
from typing import Any, Self, TypeAlias

from pydantic_core import to_json

from skills_di.errors import UsageError
from skills_di.messages import ModelCall, ModelReply, ModelRequest

Scripted: TypeAlias = str | ModelCall | Sequence[ModelCall] | ModelReply | Exception
ScriptStep: TypeAlias = Scripted | Callable[[ModelRequest], Scripted | Awaitable[Scripted]]

_WORDS = re.compile(r"\S+\s*|\s+")


def call(name: str, /, **arguments: Any) -> ModelCall:
    """Make a step in which the model calls the tool `name`. The arguments go as JSON text, as a real model's do."""
    return ModelCall("", name, to_json(arguments).decode())


class ScriptedModel:
    """A model that answers each request with its next step, and keeps the requests in `.requests`.

    A step is the final text, a `call(...)`, a list of calls made in one reply, a `ModelReply`, an exception to raise,
    or a function (sync or async) that takes the `ModelRequest` and returns one of those.

    A request after the last step raises `AssertionError`. So does leaving `with ScriptedModel(...)` with steps unused.
    """

    name = "scripted"
    """The model's name, for traces."""

    def __init__(self, *steps: ScriptStep) -> None:
        self.requests: list[ModelRequest] = []
        self._steps = deque(steps)
        self._length = len(steps)
        self._ids = count(1)

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None] | None = None) -> ModelReply:
        """Play the next step. With `on_text`, its text arrives a word at a time."""
        request = replace(
            request,
            messages=deepcopy(list(request.messages)),
            tools=tuple(request.tools),
            config=deepcopy(dict(request.config)),
        )
        self.requests.append(request)
        if not self._steps:
            raise AssertionError(
                f"the scripted model got request {len(self.requests)}, but its script has {self._length} step(s). "
                f"Add a step that answers: {request.messages[-1:]}"
            )
        step = self._steps.popleft()
        # A real model lets other tasks run while it works, and can be cancelled meanwhile.
        await asyncio.sleep(0)
        outcome = step(request) if callable(step) else step
        reply = self._as_reply(await outcome if inspect.isawaitable(outcome) else outcome)
        if on_text is not None:
            for word in _WORDS.findall(reply.text):
                on_text(word)
                await asyncio.sleep(0)
        return reply

    def assert_done(self) -> None:
        """Raise `AssertionError` unless the agent made exactly one request for each step."""
        if self._steps:
            raise AssertionError(f"the scripted model has {len(self._steps)} unused step(s): {list(self._steps)}")
        if len(self.requests) > self._length:
            raise AssertionError(f"the scripted model got {len(self.requests)} request(s) for {self._length} step(s).")

    def __enter__(self) -> Self:
        """Return the model. Leaving the block without an exception calls `assert_done`."""
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.assert_done()

    def _as_reply(self, outcome: Any) -> ModelReply:
        match outcome:
            case Exception():
                raise outcome
            case ModelReply():
                return outcome
            case str():
                return ModelReply(text=outcome)
            case ModelCall():
                return self._as_reply([outcome])
            case [*calls] if calls and all(isinstance(each, ModelCall) for each in calls):
                return ModelReply(calls=tuple(replace(each, id=each.id or f"call_{next(self._ids)}") for each in calls))
        raise UsageError(
            f"{outcome!r} is not a step of a scripted model. Give text, call(...), a list of calls, a ModelReply, "
            "an exception, or a function of the request that returns one of those."
        )
