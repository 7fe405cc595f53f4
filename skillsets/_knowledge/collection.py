"""One Qdrant collection, embedded or on a server."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse

from skills_di.errors import DeclarationError, StoreError, UsageError

_INDEXES: dict[str, models.KeywordIndexParams | models.IntegerIndexParams] = {
    "owner": models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=True),
    "document": models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD),
    "position": models.IntegerIndexParams(type=models.IntegerIndexType.INTEGER),
}


class Collection:
    def __init__(self, location: str | os.PathLike[str] | None, name: str, api_key: str | None) -> None:
        self.name = name
        self._on_server = isinstance(location, str) and location.startswith(("http://", "https://"))
        self._client: QdrantClient | None = _connect(location, self._on_server, api_key)
        # The embedded client has no locks of its own.
        self._lock = nullcontext() if self._on_server else threading.RLock()
        self._known: set[tuple[str, int]] = set()
        # The embedded client has no indexes, and warns of each.
        self._unindexed = list(_INDEXES) if self._on_server else []

    @contextmanager
    def client(self) -> Iterator[QdrantClient]:
        """The client, for this thread's use until the block ends."""
        with self._lock:
            if self._client is None:
                raise UsageError("this KnowledgeBase is closed. Close it only after the agents that use it.")
            try:
                yield self._client
            except (ApiException, QdrantException) as error:
                status = f" with status {error.status_code}" if isinstance(error, UnexpectedResponse) else ""
                raise StoreError(
                    f"a request to the Qdrant server failed{status}. Check its URL and key, and that it is running."
                ) from error

    def holds(self, vector: str, size: int) -> bool:
        """False if the collection is yet to be made. Raises `StoreError` if it is another embedder's."""
        if (vector, size) not in self._known:
            with self.client() as client:
                if not client.collection_exists(self.name):
                    return False
                found = client.get_collection(self.name).config.params.vectors
            sizes = {name: each.size for name, each in found.items()} if isinstance(found, dict) else {}
            if sizes.get(vector) != size:
                raise StoreError(
                    f"the collection `{self.name}` holds vectors of {sizes or 'another program'}, and the embedder in "
                    f"scope gives { ({vector: size}) }. Add and search with one embedder, or use another collection."
                )
            self._known.add((vector, size))
        return True

    def prepare(self, vector: str, size: int) -> None:
        """Make the collection and its indexes, unless they are there."""
        with self.client() as client:
            if not self.holds(vector, size):
                vectors = {vector: models.VectorParams(size=size, distance=models.Distance.COSINE)}
                try:
                    client.create_collection(self.name, vectors)
                except UnexpectedResponse:
                    if not self.holds(vector, size):  # If it does, another process has just made it.
                        raise
            # Even in a collection that is there: whoever made it may have stopped short of these.
            for field in list(self._unindexed):
                client.create_payload_index(self.name, field, _INDEXES[field])
                self._unindexed.remove(field)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
            if client is not None:
                client.close()


def _connect(location: str | os.PathLike[str] | None, on_server: bool, api_key: str | None) -> QdrantClient:
    if on_server:
        return QdrantClient(url=str(location), api_key=api_key, timeout=30, check_compatibility=False)
    if api_key is not None or "://" in str(location):
        raise DeclarationError("a Qdrant server's URL starts with http:// or https://, and only a server takes a key.")
    if location is None or location == ":memory:":
        return QdrantClient(":memory:")
    if not location:
        raise DeclarationError("a knowledge base's location is empty. Give a folder or a URL, or None for memory.")
    try:
        return QdrantClient(path=os.fspath(location), force_disable_check_same_thread=True)
    except (RuntimeError, OSError, ValueError) as error:
        raise StoreError(
            f"the knowledge base in {location} cannot be opened: {error} "
            "A folder serves one KnowledgeBase at a time: share that object, or use a server."
        ) from error
