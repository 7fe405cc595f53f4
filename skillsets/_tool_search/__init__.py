"""More tools than a model can be sent, found by what they do."""

from skillsets._tool_search.skill import ToolSearch

__all__ = ["ToolSearch"]
