"""The Model Context Protocol, both ways: serve a `Toolbox`, or use a server as a skill."""

from skills_di._extras import needs_extra

with needs_extra("MCP", "mcp"):
    from skills_di.integrations.mcp.client import MCPSkill
    from skills_di.integrations.mcp.http import MCPApp, serve_http
    from skills_di.integrations.mcp.sampling import client_model
    from skills_di.integrations.mcp.stdio import serve_stdio

__all__ = ["MCPApp", "MCPSkill", "client_model", "serve_http", "serve_stdio"]
