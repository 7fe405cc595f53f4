"""Dependency injection for the skills of LLM agents.

`Depends` means that the model may supply a parameter. `IgnoreDepends` means that it never sees it.
"""

from skills_di._collector import collector_paused as _collector_paused

with _collector_paused():
    from skills_di.agent.agent import SkillsAgent
    from skills_di.agent.reviewers import Reviewers
    from skills_di.agent.session import Session
    from skills_di.errors import ApprovalRequired, SkillsError, ToolError
    from skills_di.files import File
    from skills_di.injection.blocks import scope
    from skills_di.injection.implicit import Implicit
    from skills_di.injection.inject import inject
    from skills_di.injection.lifetimes import lifetime
    from skills_di.injection.markers import Depends, IgnoreDepends
    from skills_di.injection.provider import Provider
    from skills_di.injection.scopes import Scopes
    from skills_di.limits import Limits
    from skills_di.messages import ToolCall
    from skills_di.tools.audit.logs import log_calls
    from skills_di.tools.calling.current import Call, current_call, data_tables, progress, session_files
    from skills_di.tools.calling.policy import Decision
    from skills_di.tools.calling.tables import DataTables
    from skills_di.tools.decorators import tool_method, view_action
    from skills_di.tools.results import ToolResult
    from skills_di.tools.skillset import SkillSet
    from skills_di.tools.tool import Tool
    from skills_di.tools.toolbox import Toolbox

__all__ = [
    "ApprovalRequired",
    "Call",
    "DataTables",
    "Decision",
    "Depends",
    "File",
    "IgnoreDepends",
    "Implicit",
    "Limits",
    "Provider",
    "Reviewers",
    "Scopes",
    "Session",
    "SkillSet",
    "SkillsAgent",
    "SkillsError",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Toolbox",
    "current_call",
    "data_tables",
    "inject",
    "lifetime",
    "log_calls",
    "progress",
    "scope",
    "session_files",
    "tool_method",
    "view_action",
]
