"""The `ToolSearch` skill."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any

from anyio import to_thread
from pydantic import Field

from skills_di import IgnoreDepends, SkillSet, Tool, view_action
from skills_di.authoring import Shelf
from skills_di.errors import DeclarationError, MissingExtra, UsageError
from skillsets._knowledge import Embedder
from skillsets._latest import Latest
from skillsets._markers import hidden, is_loader
from skillsets._tool_search.index import ToolIndex
from skillsets._tool_search.meaning import Vectors

logger = logging.getLogger("skills_di")

_MOST_INDEXES = 64
_MOST_KEYS = 16
_FEW_TOOLS = 100
_LONGEST_QUERY = 2000
_QUICK_QUERY = 200
"""Up to this length, ranking by keywords takes less time than going to a thread and back."""
_LONGEST_DESCRIPTION = 500


class ToolSearch(SkillSet):
    # No docstring here: a skill's would join the system prompt.

    def __init__(
        self,
        *,
        skills: Iterable[Any] = (),
        tools: Iterable[Any] = (),
        embedder: Embedder | Callable[..., Any] | None = None,
    ) -> None:
        """Offer the model only the tool `find_tools` at first, and then also the tools that its searches find.

        Args:
            skills: The skills whose tools are searched, as for an agent, including loaders.
            tools: More tools to search, as for an agent.
            embedder: An `Embedder`, or a loader of one such as `skillsets.embedder`, to search by meaning as well as by
                keywords.
        """
        for name, items in (("skills", skills), ("tools", tools)):
            if not isinstance(items, Iterable) or isinstance(items, str) or hasattr(items, "prefixed"):
                raise DeclarationError(f"{name}= takes a list, as in ToolSearch({name}=[...]).")
        self._shelf = Shelf("tools", [*skills, *tools])
        self._keys: deque[tuple[Sequence[Tool], str]] = deque(maxlen=_MOST_KEYS)
        self._indexes: Latest[str, ToolIndex] = Latest(_MOST_INDEXES)
        self._matrices: Latest[tuple[str, str], Any] = Latest(_MOST_INDEXES)
        self._vectors = None if embedder is None else Vectors()
        self._find_tools = self._tool(_marker_for(embedder))

    def extra_tools(self) -> list[Any]:
        return [self._find_tools, self._shelf]

    def _tool(self, embedder_marker: Any) -> Tool:
        # Not parallel, so that of two searches in one reply the second adds to what the first found.
        @view_action(parallel=False)
        async def find_tools(
            query: str,
            limit: Annotated[int, Field(ge=1, le=50)] = 5,
            embedder: Any = embedder_marker,
        ) -> list[dict[str, str]]:
            """Search for more tools, which you can then call. Search before you say that something cannot be done.

            Args:
                query: A few words for what the tool should do, or its name. Search once for each kind of task.
            """
            found = await self._search(await self._shelf.tools(), query[:_LONGEST_QUERY], limit, embedder)
            self._shelf.reveal([tool.name for tool in found])
            return [{"name": tool.name, "description": _shortened(tool.description)} for tool in found]

        return Tool.from_function(find_tools)

    async def _search(self, tools: Sequence[Tool], query: str, limit: int, embedder: Any) -> list[Tool]:
        if not isinstance(embedder, Embedder | None):
            raise UsageError(f"the loader of embedder= gave a {type(embedder).__name__}, not an Embedder or None.")
        if not (tools and query.strip()):
            return []
        # A tool that this scope may not call is not in the index, so it cannot even change the order of the others.
        key = self._key_of(tools)
        if embedder is None and len(query) <= _QUICK_QUERY and (index := self._indexes.find(key)):
            best = index.best(query, limit)
        else:
            best = await to_thread.run_sync(self._rank, key, tools, query, limit, embedder, abandon_on_cancel=True)
        return [tools[position] for position in best]

    def _key_of(self, tools: Sequence[Tool]) -> str:
        """The same for the same definitions. Telling that they are the very tools of an earlier search is quicker."""
        for earlier, key in tuple(self._keys):
            if earlier is tools or earlier == tools:
                return key
        key = hashlib.sha256("".join([tool.version for tool in tools]).encode()).hexdigest()
        if len(tools) > _FEW_TOOLS:
            self._keys.appendleft((tools, key))
        return key

    def _rank(self, key: str, tools: Sequence[Tool], query: str, limit: int, embedder: Embedder | None) -> list[int]:
        index = self._indexes.find_or_make(key, partial(ToolIndex, tools))
        if embedder is None or self._vectors is None:
            return index.best(query, limit)
        try:
            embed_all = partial(self._vectors.matrix, index.texts, embedder)
            nearness = self._vectors.nearness(
                self._matrices.find_or_make((embedder.name, key), embed_all), query, embedder
            )
        except (MissingExtra, UsageError):
            raise
        except Exception as error:
            # Only its type: the text may quote a tenant's key, and secrets are not hidden from this logger.
            logger.warning(
                "the embedder %r raised %s, so tools are found by keywords alone.", embedder.name, type(error).__name__
            )
            nearness = []
        return index.best(query, limit, nearness)


def _marker_for(embedder: Any) -> Any:
    if isinstance(embedder, Embedder | None):

        def fixed_embedder() -> Any:
            return embedder

        return IgnoreDepends(fixed_embedder)
    if not is_loader(embedder):
        raise DeclarationError("embedder= takes an Embedder or a loader of one, such as skillsets.embedder.")
    return hidden(embedder)


def _shortened(description: str) -> str:
    """The model gets all of it with the tool's definition."""
    return description if len(description) <= _LONGEST_DESCRIPTION else f"{description[:_LONGEST_DESCRIPTION]}..."
