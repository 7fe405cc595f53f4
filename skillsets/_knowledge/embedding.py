"""Turning text into vectors."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, SupportsFloat

from skills_di import Implicit
from skills_di.errors import StoreError
from skillsets._extras import needs_extra
from skillsets._plain_arguments import require_values

if TYPE_CHECKING:
    from fastembed import TextEmbedding

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_loading = threading.Lock()


@dataclass(frozen=True)
class Embedder:
    """An embedding model.

    Args:
        name: Stored with the vectors, so that one model's vectors are never compared with another's.
        embed: A function that returns a vector for each text. Many threads call it at once.
    """

    name: str
    embed: Callable[[list[str]], Iterable[Iterable[SupportsFloat]]]

    def __post_init__(self) -> None:
        require_values(name=self.name)
        if isinstance(self.embed, Implicit) or not callable(self.embed):
            require_values(embed=self.embed)


def embedder() -> Embedder:
    """Load the default embedder: all-MiniLM-L6-v2 on the CPU, fetched from Hugging Face on first use.

    Override this loader to use another `Embedder`.
    """
    return Embedder("all-MiniLM-L6-v2", _embed_with_minilm)


def _embed_with_minilm(texts: list[str]) -> Iterable[Iterable[SupportsFloat]]:
    with _loading:
        model = _minilm()
    return model.embed(texts, batch_size=32)


@cache
def _minilm() -> "TextEmbedding":
    """One for the process: it is large, and holds nothing of any tenant's."""
    with needs_extra("The default embedder", "knowledge"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    if all(model["model"] != _REPOSITORY for model in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(_REPOSITORY, PoolingType.MEAN, True, ModelSource(hf=_REPOSITORY), dim=384)
    try:
        return TextEmbedding(_REPOSITORY)
    except Exception as error:
        raise StoreError(
            f"the embedding model {_REPOSITORY} cannot be loaded. Its first use needs Hugging Face: connect once, "
            "set FASTEMBED_CACHE_PATH to a folder that has it, or replace the `embedder` loader."
        ) from error
