"""Brave's Web Search API."""

import html
from collections.abc import Callable

import httpx2

from skills_di import IgnoreDepends, Implicit
from skills_di.errors import ToolError
from skillsets._web_search.fetching import Service, search_client
from skillsets._web_search.results import MALFORMED, MOST_RESULTS, Recency, SearchEngine, WebResult, read_results

brave_key = Implicit[str]("brave_key", secret=True)
"""The secret implicit for Brave's subscription token. Bind it if you use Brave."""

_MOST_WORDS = 50
_FRESHNESS = {"day": "pd", "month": "pm", "year": "py", None: None}
_BAD_KEY = "Its key is not valid, or the key's plan does not allow this."
_ADVICE = {401: _BAD_KEY, 402: _BAD_KEY, 403: _BAD_KEY, 422: "It refused either its key or this query."}


def brave(url: str = "https://api.search.brave.com", *, timeout: float = 15) -> Callable[..., SearchEngine]:
    """Return a replacement for `search_engine` that asks Brave, or a gateway to it, with `brave_key`.

    Args:
        timeout: Seconds for each search.
    """
    service = Service(url, "/res/v1/web/search", timeout, _ADVICE)

    def brave_engine(
        key: str = IgnoreDepends(brave_key), client: httpx2.AsyncClient = IgnoreDepends(search_client)
    ) -> SearchEngine:
        # A key that was read from a file often ends in a newline.
        token = key.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ToolError("The search service's key is blank or has characters that no key has.")

        async def search(query: str, page: int, recency: Recency | None) -> list[WebResult]:
            if len(query.split()) > _MOST_WORDS:
                raise ToolError(f"A query can have {_MOST_WORDS} words. Shorten it.")
            parameters: dict[str, str | int | None] = {
                "q": query,
                "count": MOST_RESULTS,
                "offset": page - 1,
                "freshness": _FRESHNESS[recency],
                "result_filter": "web",
                "text_decorations": "false",
            }
            reply = await service.get(client, parameters, {"X-Subscription-Token": token, "Cache-Control": "no-cache"})
            web = reply.get("web") or {}  # Left out when nothing is found.
            if reply.get("type") != "search" or not isinstance(web, dict):
                raise ToolError(MALFORMED)
            return read_results(web.get("results", []), "description", html.unescape)

        return search

    return brave_engine
