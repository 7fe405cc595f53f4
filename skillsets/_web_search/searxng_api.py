"""SearXNG's search API."""

from collections.abc import Callable

import httpx2

from skills_di import IgnoreDepends
from skills_di.errors import ToolError
from skillsets._web_search.fetching import Service, search_client
from skillsets._web_search.results import Recency, SearchEngine, WebResult, read_results

_ADVICE = {
    302: "SearXNG does that for a query with a `!!` shortcut, and for an address that its limiter has blocked.",
    403: "Its operator must add `json` to `search.formats` in SearXNG's settings.yml.",
    429: "SearXNG's limiter allows 4 API requests an hour, unless its operator lists this client in `pass_ip`.",
}
# Its limiter refuses a request that does not accept HTML, or has no Accept-Language. `format` chooses the reply's type.
_HEADERS = {"Accept": "application/json, text/html;q=0.9", "Accept-Language": "*"}


def searxng(url: str, *, timeout: float = 15) -> Callable[..., SearchEngine]:
    """Return a replacement for `search_engine` that asks the SearXNG instance at `url`. It needs no key.

    Args:
        timeout: Seconds for each search.
    """
    service = Service(url, "/search", timeout, _ADVICE)

    def searxng_engine(client: httpx2.AsyncClient = IgnoreDepends(search_client)) -> SearchEngine:
        async def search(query: str, page: int, recency: Recency | None) -> list[WebResult]:
            parameters: dict[str, str | int | None] = {
                "q": query,
                "format": "json",
                "pageno": page,
                "time_range": recency,
            }
            reply = await service.get(client, parameters, _HEADERS)
            results = read_results(reply.get("results"), "content")
            # It answers 200 even when the engines behind it have all failed, which must not pass for "nothing exists".
            if not results and reply.get("unresponsive_engines"):
                raise ToolError("Nothing was found, but some search engines did not answer. Try again later.")
            return results

        return search

    return searxng_engine
