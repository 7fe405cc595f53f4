"""Reading a response's body without letting the server choose how much memory that takes."""

from collections.abc import AsyncGenerator, AsyncIterable

from skills_di.models.http import policy
from skills_di.models.http.failures import size_error


async def limited(chunks: AsyncIterable[bytes], stream: bool) -> AsyncGenerator[bytes]:
    """With `stream`, the chunks as they come; otherwise all of them as one. Raises `ModelError` past the limit."""
    limit, size, held = policy.STREAM_BYTES if stream else policy.REPLY_BYTES, 0, []
    async for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise size_error(limit)
        if stream:
            yield chunk
        else:
            held.append(chunk)
    if not stream:
        yield b"".join(held)


async def beginning(chunks: AsyncIterable[bytes]) -> bytes:
    """As much of an error's body as is worth reading."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) >= policy.ERROR_BYTES:
            break
    return bytes(body[: policy.ERROR_BYTES])
