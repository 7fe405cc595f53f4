"""One bounded request to a search service. Errors name no address and quote no reply, since the model reads them."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from skills_di import lifetime
from skills_di.errors import DeclarationError, ToolError
from skillsets._plain_arguments import require_values
from skillsets._web_search.results import MALFORMED
from skillsets._web_search.waits import seconds_to_wait

_BODY_BYTES = 2 * 1024 * 1024


@lifetime("agent")
async def search_client() -> AsyncIterator[httpx2.AsyncClient]:
    """Load the HTTP client for searches. Override this loader to set a proxy, certificates or authentication."""
    # All tenants share it, so it keeps no cookies.
    async with httpx2.AsyncClient(cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())), timeout=None) as client:
        yield client


class Service:
    """A service's endpoint. `advice` says what some of its statuses mean."""

    def __init__(self, url: str, path: str, timeout: float, advice: Mapping[int, str]) -> None:
        require_values(url=url, timeout=timeout)
        try:
            base = httpx2.URL(url)
        except (httpx2.InvalidURL, TypeError):
            base = httpx2.URL()
        if base.scheme not in ("http", "https") or not base.host or base.query:
            raise DeclarationError("a search service's URL is http:// or https://, a host and perhaps a path.")
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise DeclarationError("a search service's timeout must be more than 0 seconds.")
        self._url = base.copy_with(path=_joined(base.path, path))
        self._timeout = timeout
        self._advice = advice

    async def get(
        self, client: httpx2.AsyncClient, parameters: Mapping[str, str | int | None], headers: Mapping[str, str]
    ) -> dict[str, Any]:
        """The JSON object that it answers with. Parameters that are None are left out."""
        request = client.stream(
            "GET",
            self._url,
            params={name: value for name, value in parameters.items() if value is not None},
            headers={"Accept": "application/json", "Accept-Encoding": "gzip", **headers},
            # Whatever the client's own setting: it would carry a key in a custom header to the new address.
            follow_redirects=False,
        )
        try:
            async with asyncio.timeout(self._timeout), request as response:
                if response.status_code != 200:
                    raise ToolError(self._refusal(response))
                return _parse(await _read(response))
        except (TimeoutError, httpx2.TimeoutException) as error:
            raise ToolError("The search service did not answer in time.") from error
        except httpx2.DecodingError as error:
            raise ToolError(MALFORMED) from error
        except httpx2.HTTPError as error:
            raise ToolError("The search service cannot be reached, or dropped the connection.") from error

    def _refusal(self, response: httpx2.Response) -> str:
        status, seconds = response.status_code, seconds_to_wait(response.headers)
        if status == 429:
            wait = f"in {seconds:,} s" if seconds else "later"
            problem = f"The search service's rate limit is reached. Try again {wait}."
        elif 300 <= status < 400:
            problem = f"The search service answered with a redirect ({status}), which is not followed."
        elif status == 503 and seconds:
            problem = f"The search service answered with status {status}. Try again in {seconds:,} s."
        else:
            problem = f"The search service answered with status {status}."
        return f"{problem} {self._advice.get(status, '')}".rstrip()


def _joined(base: str, path: str) -> str:
    """The base may already end with the start of the path, as Brave's `/res/v1` does, or with all of it."""
    base, start = base.rstrip("/"), path
    while not base.endswith(start):
        start = start.rpartition("/")[0]
    return base.removesuffix(start) + path


async def _read(response: httpx2.Response) -> bytearray:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > _BODY_BYTES:
            raise ToolError("The search service sent a reply that is too large.")
    return body


def _parse(body: bytearray) -> dict[str, Any]:
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ToolError(MALFORMED) from error
    if not isinstance(reply, dict):
        raise ToolError(MALFORMED)
    return reply
