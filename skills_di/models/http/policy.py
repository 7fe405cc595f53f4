"""The openai SDK's timeouts, retries and TLS settings, in a form that needs no import of it.

The tests put both transports through the same faults, so a change in the SDK's rules shows there.
"""

import math
import os
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ssl import SSLContext

CONNECT_SECONDS = 5.0
READ_SECONDS = 600.0
KEEP_ALIVE_SECONDS = 5.0
RETRIES = 2
REPLY_BYTES = 16 * 2**20
STREAM_BYTES = 64 * 2**20
"""More than a whole reply, because each token of a stream comes wrapped in a few hundred bytes."""
ERROR_BYTES = 2**18
"""Of an error's body, the rest is not read. All three limits count bytes after decompression."""
KEY_HEADER = "X-Api-Key"
"""HTTP libraries keep only `Authorization` from another server that a redirect leads to."""
_LONGEST_WAIT_SECONDS = 120.0


def backoff(attempt: int) -> float:
    """Seconds to wait after a failed attempt, counted from 0, if the server did not say."""
    return min(0.5 * 2.0**attempt, 8.0) * random.uniform(0.75, 1)


def retry_delay(attempt: int, status: int, headers: Mapping[str, str]) -> float | None:
    """Seconds to wait before trying again after this response, or None to give up."""
    advice, asked = headers.get("x-should-retry"), _asked_delay(headers)
    if attempt >= RETRIES or advice == "false" or asked > _LONGEST_WAIT_SECONDS:
        return None
    if advice == "true" or status in (408, 409, 429) or status >= 500:
        return asked if asked > 0 else backoff(attempt)
    return None


def _asked_delay(headers: Mapping[str, str]) -> float:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0


def tls_context() -> "SSLContext":
    """The SDK's trust: the system's, or `SSL_CERT_FILE` or `SSL_CERT_DIR`."""
    return _load_trust(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=1)
def _load_trust(*_environment: str | None) -> "SSLContext":
    # Loading certificates costs as much as dozens of requests, so all event loops share the result.
    import httpx2

    return httpx2.create_ssl_context()
