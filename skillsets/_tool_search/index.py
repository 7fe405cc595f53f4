"""Ranking one set of tools against a query."""

from collections.abc import Sequence

from skills_di import Tool
from skillsets._keywords import KeywordIndex
from skillsets._tool_search.wording import keywords_of, spaced, text_of


class ToolIndex:
    """It keeps only text, so one index serves every scope whose tools have the same definitions."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.texts = [text_of(tool) for tool in tools]
        self._positions = {_plain(tool.name): position for position, tool in enumerate(tools)}
        self._positions |= {tool.name: position for position, tool in enumerate(tools)}
        # A name says more than any other part, so it counts twice.
        texts = (f"{tool.name} {text}" for tool, text in zip(tools, self.texts, strict=True))
        self._keywords = KeywordIndex(map(keywords_of, texts))

    def best(self, query: str, limit: int, nearness: Sequence[float] = ()) -> list[int]:
        """The positions of the best tools. One whose name is the query comes first, and ties keep their order.

        Args:
            nearness: Of each tool to the query, in meaning. It then counts as much as the keywords do.
        """
        scores = self._keywords.scores(keywords_of(query))
        if nearness:
            top, least = max(scores.values(), default=1), min(nearness)
            spread = max(nearness) - least or 1
            scores = {at: scores.get(at, 0) / top + (near - least) / spread for at, near in enumerate(nearness)}
        if (named := self._positions.get(query.strip(), self._positions.get(_plain(query)))) is not None:
            scores[named] = float("inf")
        return sorted(sorted(scores), key=scores.__getitem__, reverse=True)[:limit]


def _plain(name: str) -> str:
    return spaced(name).lower() or name
