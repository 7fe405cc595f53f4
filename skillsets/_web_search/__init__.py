"""Web search through SearXNG or Brave."""

from skillsets._web_search.brave_api import brave, brave_key
from skillsets._web_search.fetching import search_client
from skillsets._web_search.results import SearchEngine, WebResult
from skillsets._web_search.searxng_api import searxng
from skillsets._web_search.skill import WebSearch, search_engine

__all__ = ["SearchEngine", "WebResult", "WebSearch", "brave", "brave_key", "search_client", "search_engine", "searxng"]
