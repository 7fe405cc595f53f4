"""For authors of reusable skills: the parts that the ready skills are built on."""

from skills_di.tools.calling.queries import query_slot
from skills_di.tools.shelf import Shelf

__all__ = ["Shelf", "query_slot"]
