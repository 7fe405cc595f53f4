"""One Qdrant collection, embedded or on a server."""

import json
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException, ResourceExhaustedResponse
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from skills_di.errors import StoreError, UsageError
from skillsets._knowledge.connecting import Location, connect, is_server

FORMAT = 1
_POINTS_PER_REQUEST = 256
_ADVICE: dict[int | None, str] = {
    401: "Check api_key.",
    403: "Check api_key, and that it may write to this collection if you add or remove documents.",
    429: "Its rate limit is reached. Try again later.",
}
_INDEXES: dict[str, models.KeywordIndexParams | models.IntegerIndexParams] = {
    "owner": models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True),
    "document": models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD),
    "position": models.IntegerIndexParams(type=models.IntegerIndexType.INTEGER),
}


class Collection:
    def __init__(self, location: Location, name: str, api_key: str | None) -> None:
        self._name = name
        self._on_server = is_server(location)
        self._client: QdrantClient | None = connect(location, api_key)
        # The embedded client has no locks of its own.
        self._lock = nullcontext() if self._on_server else threading.RLock()
        # Two writers of one document would leave some passages of each.
        self._writing = threading.Lock()
        self._known: set[tuple[str, int]] = set()
        # The embedded client has no indexes, and warns of each.
        self._unindexed = list(_INDEXES) if self._on_server else []

    def replace(self, owner: str, document: str, texts: list[str], using: str, vectors: list[list[float]]) -> None:
        """Store a document's passages, with their vectors under the name `using`, in place of any that it had."""
        points = [
            models.PointStruct(
                id=str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([owner, document, position]))),
                vector={using: vector},
                payload={"format": FORMAT, "owner": owner, "document": document, "position": position, "text": text},
            )
            for position, (text, vector) in enumerate(zip(texts, vectors, strict=True))
        ]
        with self._writing, self._in_use() as client:
            self._prepare(using, len(vectors[0]))
            # The new passages go in before the old ones' tail goes out, so the document is never missing.
            for start in range(0, len(points), _POINTS_PER_REQUEST):
                client.upsert(self._name, points[start : start + _POINTS_PER_REQUEST])
            tail = models.FieldCondition(key="position", range=models.Range(gte=len(points)))
            client.delete(self._name, models.Filter(must=[*_document(owner, document), tail]))

    def remove(self, owner: str, document: str) -> bool:
        selection = models.Filter(must=[*_document(owner, document)])
        with self._writing, self._in_use() as client:
            if not (client.collection_exists(self._name) and client.count(self._name, selection).count):
                return False
            client.delete(self._name, selection)
            return True

    def nearest(self, owners: list[str], using: str, vector: list[float], limit: int) -> list[dict[str, Any]]:
        if not self._holds(using, len(vector)):
            return []
        readable = models.Filter(must=[_one_of("owner", owners)])
        with self._in_use() as client:
            found = client.query_points(self._name, vector, using=using, query_filter=readable, limit=limit)
        return [_passage(point) for point in found.points]

    @contextmanager
    def _in_use(self) -> Iterator[QdrantClient]:
        """The client, for this thread's use until the block ends."""
        with self._lock:
            if self._client is None:
                raise UsageError("this KnowledgeBase is closed. Close it only after the agents that use it.")
            try:
                yield self._client
            except (ApiException, QdrantException, json.JSONDecodeError) as error:
                raise StoreError(_explained(error)) from error

    def _holds(self, vector: str, size: int) -> bool:
        """False if the collection is yet to be made. Raises `StoreError` if it is another embedder's."""
        if (vector, size) not in self._known:
            with self._in_use() as client:
                if not client.collection_exists(self._name):
                    return False
                found = client.get_collection(self._name).config.params.vectors
            sizes = {name: each.size for name, each in found.items()} if isinstance(found, dict) else {}
            if sizes.get(vector) != size:
                raise StoreError(
                    f"the collection `{self._name}` holds vectors of {sizes or 'another program'}, and the embedder in "
                    f"scope gives { ({vector: size}) }. Add and search with one embedder, or use another collection."
                )
            self._known.add((vector, size))
        return True

    def _prepare(self, vector: str, size: int) -> None:
        """Make the collection and its indexes, unless they are there."""
        with self._in_use() as client:
            if not self._holds(vector, size):
                vectors = {vector: models.VectorParams(size=size, distance=models.Distance.COSINE)}
                try:
                    client.create_collection(self._name, vectors)
                except UnexpectedResponse:
                    if not self._holds(vector, size):  # If it does, another process has just made it.
                        raise
            # Even in a collection that is there: whoever made it may have stopped short of these.
            for field in list(self._unindexed):
                client.create_payload_index(self._name, field, _INDEXES[field])
                self._unindexed.remove(field)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
            if client is not None:
                client.close()


def _explained(error: Exception) -> str:
    if isinstance(error, ResourceExhaustedResponse):
        return f"the Qdrant server's rate limit is reached. Try again in {error.retry_after_s:,} s."
    if isinstance(error, UnexpectedResponse):
        advice = _ADVICE.get(error.status_code, "Check its URL and key, and that it is running.")
        return f"a request to the Qdrant server failed with status {error.status_code}. {advice}"
    return (
        "a request to the Qdrant server failed. Check that it is running, and that its URL names the REST port: "
        "Qdrant's own is 6333, and an https URL with none means 443."
    )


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
