"""`KnowledgeBase`: documents, stored as passages with their vectors."""

import json
import os
import re
import threading
import uuid
from collections.abc import Mapping
from typing import Any, Self

from qdrant_client import models

from skills_di import IgnoreDepends, inject
from skills_di.errors import DeclarationError, StoreError, UsageError
from skillsets._knowledge import embedding
from skillsets._knowledge.collection import Collection
from skillsets._knowledge.embedding import Embedder
from skillsets._knowledge.passages import passages
from skillsets._knowledge.tenants import Tenant, readable_keys, tenant_key

FORMAT = 1
_DOCUMENT_CHARS = 5_000_000
_NAME_CHARS = 500
_POINTS_PER_REQUEST = 256
_SURROGATE = re.compile("[\ud800-\udfff]")


class KnowledgeBase:
    """The documents that `Knowledge` searches. Its methods block, and may be called from many threads.

    Close it, or use `with`, unless it is in memory.

    Args:
        location: A folder for embedded Qdrant, or a server's URL. With none, documents are kept in memory.
        collection: The Qdrant collection, which is made when the first document is added.
        api_key: For a server.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        collection: str = "knowledge",
        api_key: str | None = None,
    ) -> None:
        if not (isinstance(collection, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,255}", collection)):
            raise DeclarationError("KnowledgeBase: a collection's name is 1 to 255 of A-Z, a-z, 0-9, _ and -.")
        self._collection = Collection(location, collection, api_key)
        # Two writers of one document would leave some passages of each.
        self._writing = threading.Lock()

    @inject
    def add(
        self, documents: Mapping[str, str], *, tenant: Tenant, embedder: Embedder = IgnoreDepends(embedding.embedder)
    ) -> None:
        """Add texts by name. Each replaces the tenant's document of that name. Nothing is written if any is refused.

        Args:
            documents: The model sees the names, and can cite them.
            tenant: Who may read them, as in `{org: "acme"}`; or None, for everyone.
            embedder: By default, the one in the caller's scope. It must be the one that the agent searches with.
        """
        owner = tenant_key(tenant)
        if not isinstance(documents, Mapping):
            raise UsageError('documents are texts by name, as in add({"refunds": "..."}, tenant=None).')
        pieces = {_checked_name(name): _passages_of(name, text) for name, text in documents.items()}
        vectors = {name: _vectors(embedder, texts) for name, texts in pieces.items()}
        for name, texts in pieces.items():
            points = [
                models.PointStruct(
                    id=str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([owner, name, position]))),
                    vector={_vector_name(embedder): vector},
                    payload={"format": FORMAT, "owner": owner, "document": name, "position": position, "text": text},
                )
                for position, (text, vector) in enumerate(zip(texts, vectors[name], strict=True))
            ]
            with self._writing, self._collection.client() as client:
                self._collection.prepare(_vector_name(embedder), len(vectors[name][0]))
                # The new passages go in before the old ones' tail goes out, so the document is never missing.
                for start in range(0, len(points), _POINTS_PER_REQUEST):
                    client.upsert(self._collection.name, points[start : start + _POINTS_PER_REQUEST])
                tail = models.FieldCondition(key="position", range=models.Range(gte=len(points)))
                client.delete(self._collection.name, models.Filter(must=[*_document(owner, name), tail]))

    def remove(self, name: str, *, tenant: Tenant) -> bool:
        """Remove the document that was added with this name and tenant. False if there is none."""
        selection = models.Filter(must=[*_document(tenant_key(tenant), _checked_name(name))])
        collection = self._collection.name
        with self._writing, self._collection.client() as client:
            if not (client.collection_exists(collection) and client.count(collection, selection).count):
                return False
            client.delete(collection, selection)
            return True

    def _search(self, query: str, limit: int, identity: Mapping[str, Any], embedder: Embedder) -> list[dict[str, Any]]:
        (vector,) = _vectors(embedder, [query])
        if not self._collection.holds(_vector_name(embedder), len(vector)):
            return []
        readable = models.Filter(must=[_one_of("owner", readable_keys(identity))])
        with self._collection.client() as client:
            found = client.query_points(
                self._collection.name, vector, using=_vector_name(embedder), query_filter=readable, limit=limit
            )
        return [_passage(point) for point in found.points]

    def close(self) -> None:
        self._collection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _checked_name(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= _NAME_CHARS) or _SURROGATE.search(name):
        raise UsageError(f"a document's name is valid text of 1 to {_NAME_CHARS} characters, not {name!r:.80}.")
    return name


def _passages_of(name: str, text: str) -> list[str]:
    if not isinstance(text, str) or len(text) > _DOCUMENT_CHARS or not text.strip():
        raise UsageError(f"document {name!r} must be text, not blank, of at most {_DOCUMENT_CHARS:,} characters.")
    # Neither a tokenizer nor Qdrant takes a lone surrogate.
    return list(passages(_SURROGATE.sub("\ufffd", text)))


def _vectors(embedder: Embedder, texts: list[str]) -> list[list[float]]:
    vectors = [list(map(float, vector)) for vector in embedder.embed(texts)]
    if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not vectors[0]:
        raise UsageError(f"the embedder `{embedder.name}` must give one vector for each text, all of one size.")
    return vectors


def _vector_name(embedder: Embedder) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", embedder.name)


def _one_of(field: str, values: list[str]) -> models.FieldCondition:
    return models.FieldCondition(key=field, match=models.MatchAny(any=values))


def _document(owner: str, name: str) -> list[models.FieldCondition]:
    return [_one_of("owner", [owner]), _one_of("document", [name])]


def _passage(point: models.ScoredPoint) -> dict[str, Any]:
    payload = point.payload or {}
    if payload.get("format") != FORMAT:
        raise StoreError(
            f"a passage is in format {payload.get('format')}, and this skills-di reads format {FORMAT}. "
            "Upgrade skills-di, or add the documents again."
        )
    return {"document": payload["document"], "text": payload["text"], "score": round(point.score, 3)}
