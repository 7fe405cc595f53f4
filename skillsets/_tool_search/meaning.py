"""How near each tool is to a query, by an embedder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from skills_di.errors import UsageError
from skillsets._extras import needs_extra
from skillsets._knowledge import Embedder
from skillsets._latest import Latest

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_VECTORS = 20_000
_BATCH = 64


class Vectors:
    """A tool's text is embedded once for each embedder, however many sets of tools it is in."""

    def __init__(self) -> None:
        with needs_extra("ToolSearch with an embedder", "knowledge"):
            import numpy
        self._numpy = numpy
        self._known: Latest[tuple[str, str], NDArray[Any]] = Latest(_MOST_VECTORS)

    def matrix(self, texts: Sequence[str], embedder: Embedder) -> "NDArray[Any]":
        """A row for each text. It blocks."""
        vectors = {text: self._known.find((embedder.name, text)) for text in texts}
        # A batch costs as much as its longest text, so those of like length go together.
        missing = sorted((text for text, vector in vectors.items() if vector is None), key=len)
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            for text, vector in zip(batch, self._embed(batch, embedder), strict=True):
                vectors[text] = self._known.keep((embedder.name, text), vector)
        return self._numpy.array([vectors[text] for text in texts])

    def nearness(self, matrix: "NDArray[Any]", query: str, embedder: Embedder) -> list[float]:
        """The cosine of the query with each row. It blocks."""
        cosines: list[float] = (matrix @ self._embed([query], embedder)[0]).tolist()
        return cosines

    def _embed(self, texts: list[str], embedder: Embedder) -> "NDArray[Any]":
        numpy = self._numpy
        vectors = numpy.array([numpy.fromiter(vector, numpy.float32) for vector in embedder.embed(texts)])
        if len(vectors) != len(texts) or not numpy.isfinite(vectors).all():
            raise UsageError(f"the embedder `{embedder.name}` must give one vector of finite numbers for each text.")
        scaled: NDArray[Any] = vectors / numpy.maximum(numpy.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return scaled
