"""The paths by which a call reaches a tool, and what can be asked of each."""

from dataclasses import dataclass

from tests.guarantees.paths import callers, exports, mcp, sessions, toolboxes
from tests.guarantees.paths.client import Client

DENIED = "was denied, and did not run"
ONLY_READING = "may write, and only reading is allowed here"
STALE = "already used, has expired, or is for another call"


@dataclass(frozen=True)
class Path:
    id: str
    client: type[Client]
    mark: str | None = None
    runs_variants: bool = False
    """Even the kinds that are a `variant` run here. On every path, they would add a third to the suite's time."""
    can_write: bool = True
    shows_schemas: bool = True
    knows_declared_names: bool = True
    """A tool can be called by a name that is not legal on the wire."""
    has_scoped_tools: bool = True
    """A tool from a loader can be called."""
    keeps_tables: bool = False
    """A tenant's calls are one conversation, which keeps what they publish."""
    delegates: bool = False
    """The tool belongs to an agent that another agent calls."""
    has_sessions: bool = False
    """Its client is a `sessions.Sessions`. A call that needs approval always pauses."""

    has_reviews: bool = False
    """A call can go to review, and the client's `review` decides it."""

    outwaits_writes: bool = False
    """A write that has timed out has its result at once, but the turn goes on only when its thread has ended."""

    asks: bool = True
    """A person can be asked for approval."""
    pauses: bool = False
    """The question ends the request, and the answer comes in another."""
    survives: bool = False
    """The answer can be sent to another process."""

    # Patterns for what the caller gets.
    denied: str = DENIED
    repeated: str = STALE
    """For an approval that has been used."""
    foreign: str = STALE
    """For an approval from another identity."""
    read_only: str = ONLY_READING
    """For a write in read-only mode. A framework refuses by itself what it was not offered."""
    unknown: str = "There is no tool named"
    """For a tool that does not exist."""


SESSION = {
    "keeps_tables": True,
    "has_sessions": True,
    "pauses": True,
    "repeated": "^Raised UsageError",
    "foreign": "^Raised ScopeMismatch",
}
PROGRAM = {"asks": False, "shows_schemas": False, "knows_declared_names": False}
EXPORT = {"mark": "slow", "pauses": True, "survives": True, "knows_declared_names": False}
STALE_OR_ASKED_AGAIN = f"{STALE}|^{exports.ASKED_AGAIN}"

PATHS = [
    Path("toolbox", toolboxes.Bare, runs_variants=True),
    Path("view", toolboxes.Views, keeps_tables=True),
    Path("session", sessions.Unstored, runs_variants=True, **SESSION),
    Path("streamed", sessions.Streamed, has_reviews=True, **SESSION),
    Path("stored", sessions.Stored, mark="slow", has_reviews=True, survives=True, **SESSION),
    Path(
        "temporal", sessions.Temporal, mark="temporal", has_reviews=True, survives=True, outwaits_writes=True, **SESSION
    ),
    Path("handed_off", sessions.HandedOff, mark="slow", has_reviews=True, **SESSION),
    Path("pausing", sessions.Pausing, mark="slow", survives=True, delegates=True, **SESSION | {"keeps_tables": False}),
    Path("nested", callers.NestedAgent, asks=False, delegates=True),
    Path("sandbox", callers.Sandbox, mark="slow", keeps_tables=True, has_scoped_tools=False, **PROGRAM),
    Path("template", callers.Prompt, can_write=False, unknown="there is no view action `act`", **PROGRAM),
    Path("mcp_2025", mcp.Legacy, mark="slow"),
    Path("mcp_2026", mcp.Modern, mark="slow", pauses=True, survives=True),
    Path(
        "pydantic_ai",
        exports.PydanticAI,
        denied="The tool call was denied",
        repeated=STALE_OR_ASKED_AGAIN,
        foreign=STALE_OR_ASKED_AGAIN,
        read_only="Unknown tool name",
        unknown="Unknown tool name",
        **EXPORT,
    ),
    Path(
        "openai_agents",
        exports.OpenAIAgents,
        denied="Tool execution was not approved",
        read_only="^Raised ModelBehaviorError: Tool .* not found",
        unknown="^Raised ModelBehaviorError: Tool .* not found",
        **EXPORT,
    ),
    Path("langchain", exports.LangChain, read_only="is not a valid tool", unknown="is not a valid tool", **EXPORT),
]
