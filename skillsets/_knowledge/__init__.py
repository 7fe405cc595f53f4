"""Search by meaning over the application's documents, on Qdrant."""

from skillsets._knowledge.documents import KnowledgeBase
from skillsets._knowledge.embedding import Embedder, embedder
from skillsets._knowledge.skill import Knowledge, knowledge_base

__all__ = ["Embedder", "Knowledge", "KnowledgeBase", "embedder", "knowledge_base"]
