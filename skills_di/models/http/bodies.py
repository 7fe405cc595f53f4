"""Passing on a response's body without letting the server choose how much memory that takes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing, suppress

from skills_di.errors import ModelError
from skills_di.models.http import policy
from skills_di.models.http.failures import size_error

Receiver = Callable[[bytes], bool]
"""Takes the next chunk of a response, and returns True once it needs no more."""

_DRAIN_SECONDS = 1.0


async def pump(chunks: AsyncGenerator[bytes], receive: Receiver) -> None:
    async with aclosing(chunks):
        async for chunk in chunks:
            if receive(chunk):
                # Only a response read to its end frees its connection for reuse, but the reply does not depend on it.
                with suppress(TimeoutError, ModelError):
                    async with asyncio.timeout(_DRAIN_SECONDS):
                        async for _ in chunks:
                            pass
                return


async def whole(chunks: AsyncIterable[bytes]) -> bytes:
    """A reply that is not streamed. Raises `ModelError` past the limit."""
    size, held = 0, []
    async for chunk in chunks:
        if (size := size + len(chunk)) > policy.REPLY_BYTES:
            raise size_error(policy.REPLY_BYTES)
        held.append(chunk)
    return b"".join(held)


async def limited(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes]:
    """A stream's chunks as they come. Raises `ModelError` past the limit."""
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > policy.STREAM_BYTES:
            raise size_error(policy.STREAM_BYTES)
        yield chunk


async def beginning(chunks: AsyncIterable[bytes]) -> bytes:
    """As much of an error's body as is worth reading."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) >= policy.ERROR_BYTES:
            break
    return bytes(body[: policy.ERROR_BYTES])
