"""`KnowledgeBase`: documents, stored as passages with their vectors."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from skills_di import IgnoreDepends, inject
from skills_di.errors import DeclarationError, UsageError
from skillsets._extras import needs_extra
from skillsets._knowledge import embedding
from skillsets._knowledge.embedding import Embedder
from skillsets._knowledge.files import read_file
from skillsets._knowledge.tenants import Tenant, readable_keys, tenant_key
from skillsets._plain_arguments import require_values

_DOCUMENT_CHARS = 5_000_000
_NAME_CHARS = 500
_SURROGATE = re.compile("[\ud800-\udfff]")


class KnowledgeBase:
    """The documents that `Knowledge` searches. Its methods block, and may be called from many threads.

    Close it, or use `with`, unless it is in memory.

    Args:
        location: A folder for embedded Qdrant, or a server's URL. With none, documents are kept in memory.
        collection: The Qdrant collection, which is made when the first document is added.
        api_key: The key for a Qdrant server.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        collection: str = "knowledge",
        api_key: str | None = None,
    ) -> None:
        require_values(location=location, collection=collection, api_key=api_key)
        if not (isinstance(collection, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,255}", collection)):
            raise DeclarationError("KnowledgeBase: a collection's name is 1 to 255 of A-Z, a-z, 0-9, _ and -.")
        with needs_extra("Knowledge", "knowledge"):
            from skillsets._knowledge.collection import Collection  # Qdrant's client takes seconds to import.
        self._collection = Collection(location, collection, api_key)

    @inject
    def add(
        self,
        documents: Mapping[str, str | os.PathLike[str]],
        *,
        tenant: Tenant,
        embedder: Embedder = IgnoreDepends(embedding.embedder),
    ) -> None:
        """Add documents. Each replaces any document that has the same name and tenant.

        If any document is refused, nothing is written.

        Args:
            documents: By name, each document's text, or the `Path` of a PDF, Markdown or text file. The model can cite
                the names.
            tenant: Who may read them, as in `{org: "acme"}`; or None, for everyone.
            embedder: The default is the embedder in the caller's scope. It must be the one that the agent searches
                with.
        """
        require_values(documents=documents, tenant=tenant)
        owner = tenant_key(tenant)
        if not isinstance(documents, Mapping):
            raise UsageError('documents are texts or paths by name, as in add({"faq": Path("faq.pdf")}, tenant=None).')
        pieces = {_checked_name(name): _passages_of(name, source) for name, source in documents.items()}
        vectors = {name: _vectors(embedder, texts) for name, texts in pieces.items()}
        for name, texts in pieces.items():
            self._collection.replace(owner, name, texts, _vector_name(embedder), vectors[name])

    def remove(self, name: str, *, tenant: Tenant) -> bool:
        """Remove the document that was added with this name and tenant. Return False if there is none."""
        require_values(name=name, tenant=tenant)
        return self._collection.remove(tenant_key(tenant), _checked_name(name))

    def close(self) -> None:
        """Close the Qdrant client."""
        self._collection.close()

    def __enter__(self) -> Self:
        """Return the base. Leaving the block calls `close`."""
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def nearest_passages(
    base: KnowledgeBase, query: str, limit: int, identity: Mapping[str, Any], embedder: Embedder
) -> list[dict[str, Any]]:
    """Search the documents that the identity may read."""
    (vector,) = _vectors(embedder, [query])
    collection = base._collection  # noqa: SLF001
    return collection.nearest(readable_keys(identity), _vector_name(embedder), vector, limit)


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= _NAME_CHARS) or _SURROGATE.search(name):
        raise UsageError(f"a document's name is valid text of 1 to {_NAME_CHARS} characters, not {name!r:.80}.")
    return name


def _passages_of(name: str, source: str | os.PathLike[str]) -> list[str]:
    with needs_extra("Knowledge", "knowledge"):
        from skillsets._knowledge.passages import passages
    text = read_file(Path(source), _DOCUMENT_CHARS) if isinstance(source, os.PathLike) else source
    if not isinstance(text, str) or len(text) > _DOCUMENT_CHARS or not text.removeprefix("\ufeff").strip():
        raise UsageError(
            f"document {name!r} must be a Path, or text, not blank, of at most {_DOCUMENT_CHARS:,} characters."
        )
    # Neither a tokenizer nor Qdrant takes a lone surrogate.
    return passages(_SURROGATE.sub("\ufffd", text.removeprefix("\ufeff")))


def _vectors(embedder: Embedder, texts: list[str]) -> list[list[float]]:
    vectors = [list(map(float, vector)) for vector in embedder.embed(texts)]
    if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not vectors[0]:
        raise UsageError(f"the embedder `{embedder.name}` must give one vector for each text, all of one size.")
    return vectors


def _vector_name(embedder: Embedder) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", embedder.name)
