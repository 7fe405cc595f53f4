"""A stand-in for a Qdrant server: REST requests, checked against the client's own models, run on embedded Qdrant.

It shows that the requests are well formed. It cannot show how a real server behaves.
"""

import threading

from pydantic_core import to_jsonable_python
from qdrant_client import QdrantClient, models

from tests.skillsets.loopback import Reply


class QdrantStandIn:
    def __init__(self, api_key):
        self.indexed = []
        self._api_key = api_key
        self._qdrant = QdrantClient(":memory:")
        self._lock = threading.Lock()

    def __call__(self, request):
        if request.headers.get("api-key") != self._api_key:
            return Reply(b"Invalid API key", 401)
        _, _, collection, *action = request.path.split("/")
        with self._lock:
            if request.method == "PUT" and not action and self._qdrant.collection_exists(collection):
                return Reply({"status": {"error": "already exists"}}, 409)
            result = self._run(f"{request.method} {'/'.join(action)}".strip(), collection, request.body)
        return Reply({"status": "ok", "time": 0, "result": to_jsonable_python(result)})

    def _run(self, action, collection, body):
        qdrant = self._qdrant
        match action:
            case "GET exists":
                return {"exists": qdrant.collection_exists(collection)}
            case "GET":
                return qdrant.get_collection(collection)
            case "PUT":
                return qdrant.create_collection(collection, models.CreateCollection.model_validate_json(body).vectors)
            case "PUT index":
                self.indexed.append(models.CreateFieldIndex.model_validate_json(body).field_name)
                return {"operation_id": 0, "status": "completed"}
            case "PUT points":
                return qdrant.upsert(collection, models.PointsList.model_validate_json(body).points)
            case "POST points/delete":
                return qdrant.delete(collection, models.FilterSelector.model_validate_json(body))
            case "POST points/count":
                return qdrant.count(collection, models.CountRequest.model_validate_json(body).filter)
            case "POST points/query":
                asked = models.QueryRequest.model_validate_json(body)
                options = {"using": asked.using, "query_filter": asked.filter, "limit": asked.limit}
                return qdrant.query_points(collection, asked.query, with_payload=asked.with_payload, **options)
        raise AssertionError(f"the stand-in does not serve {action}")
