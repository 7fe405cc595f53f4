"""What a search engine is given and gives back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from skills_di.errors import ToolError

MOST_RESULTS = 20
MALFORMED = "The search service sent a reply that cannot be read."
_URL_CHARS = 2000

Recency: TypeAlias = Literal["day", "month", "year"]


@dataclass(frozen=True, slots=True)
class WebResult:
    title: str
    url: str
    snippet: str


SearchEngine: TypeAlias = Callable[[str, int, Recency | None], Awaitable[list[WebResult]]]
"""An async function of the query, the page (from 1) and how recent the results must be."""


def read_results(items: object, snippet: str, decode: Callable[[str], str] = str) -> list[WebResult]:
    """Bounded results from a service's list, where `snippet` names a field. Items with no web address are skipped."""
    if not isinstance(items, list):
        raise ToolError(MALFORMED)

    def text(value: object, limit: int) -> str:
        line = " ".join(decode(value[: 10 * limit]).split()) if isinstance(value, str) else ""
        return line if len(line) <= limit else f"{line[: limit - 1]}…"

    usable = [item for item in items if isinstance(item, dict) and _is_web_address(item.get("url"))][:MOST_RESULTS]
    return [WebResult(text(item.get("title"), 200), item["url"], text(item.get(snippet), 500)) for item in usable]


def _is_web_address(url: object) -> bool:
    return isinstance(url, str) and url.startswith(("http://", "https://")) and len(url) <= _URL_CHARS
