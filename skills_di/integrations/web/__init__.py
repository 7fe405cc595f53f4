"""A chat endpoint for Vercel's `useChat` and for AG-UI clients."""

from skills_di._extras import needs_extra

with needs_extra("ChatApp", "web"):
    from skills_di.integrations.web.app import ChatApp

__all__ = ["ChatApp"]
