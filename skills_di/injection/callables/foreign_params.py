"""The parameters that other agent frameworks fill in, and hide from the model. None of them is imported."""

from typing import Any, get_origin

_HIDDEN_BY = {
    ("pydantic_ai", "RunContext"): "pydantic-ai",
    ("agents", "RunContextWrapper"): "the OpenAI Agents SDK",
    ("langchain_core", "InjectedToolArg"): "LangChain",
    ("langchain_core", "_DirectlyInjectedToolArg"): "LangChain",
    ("langchain_core", "RunnableConfig"): "LangChain",
    ("langchain_core", "BaseCallbackManager"): "LangChain",
    ("langchain_core", "BaseRunManager"): "LangChain",
    ("langgraph", "Runtime"): "LangGraph",
    ("langgraph", "BaseStore"): "LangGraph",
    ("mcp", "Context"): "the MCP SDK",
    ("mcp", "ServerRequestContext"): "the MCP SDK",
    ("mcp", "Resolve"): "the MCP SDK",
    ("fastmcp", "Context"): "FastMCP",
    ("uncalled_for", "Dependency"): "FastMCP",
    ("docket", "Dependency"): "FastMCP",
}


def foreign_use(item: Any) -> str | None:
    """If this type, annotation or default is such a framework's way to inject: what it is, and what to write."""
    cls = get_origin(item) or item
    cls = cls if isinstance(cls, type) else type(cls)
    for base in cls.__mro__:
        if library := _HIDDEN_BY.get((str(base.__module__).partition(".")[0], base.__name__)):
            return filled_by(library, f"`{cls.__name__.lstrip('_').partition('[')[0]}`")
    return None


def filled_by(library: str, what: str) -> str:
    return (
        f"uses {what}, which only {library} fills in. Give each value that it needs a parameter of its own with "
        "skills_di's IgnoreDepends(loader) or IgnoreDepends(implicit). For the call's id, use current_call()."
    )
