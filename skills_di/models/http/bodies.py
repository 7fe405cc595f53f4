"""Reading a response's body without letting the server choose how much memory that takes."""

from collections.abc import AsyncGenerator, AsyncIterable

from skills_di.models.http import policy
from skills_di.models.http.failures import size_error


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
