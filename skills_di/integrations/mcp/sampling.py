"""Letting a served tool put a question to its client's model."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata

from skills_di.errors import ToolError
from skills_di.injection.callables.signatures import LIFETIME
from skills_di.tools.hosting import open_frames

serving: ContextVar[ServerRequestContext | None] = ContextVar("skills_di.mcp_request", default=None)


def client_model() -> Callable[..., Awaitable[str]]:
    """Load a function that asks the MCP client's model: `ask = IgnoreDepends(client_model)`.

    `await ask(prompt, max_tokens=1024)` returns the reply's text. Secrets are hidden in the prompt. `ask` raises
    `ToolError` unless the call came from an MCP client that offers sampling, on a protocol version before 2026-07-28.
    """
    context, frames = serving.get(), open_frames()

    async def ask(prompt: str, max_tokens: int = 1024) -> str:
        capabilities = context and context.session.can_send_request and context.session.client_capabilities
        if context is None or not (frames and capabilities and capabilities.sampling):
            raise ToolError("This tool needs an MCP client that offers its model (sampling), and this one does not.")
        for frame in frames:
            prompt = frame.secrets.hide(prompt)
        message = types.SamplingMessage(role="user", content=types.TextContent(text=prompt))
        params = types.CreateMessageRequestParams(messages=[message], max_tokens=max_tokens)
        try:
            reply = await context.session.send_request(
                types.CreateMessageRequest(params=params),
                types.CreateMessageResult,
                metadata=ServerMessageMetadata(related_request_id=context.request_id),
            )
        except MCPError as error:
            raise ToolError(f"The client's model could not be asked: {error.message}") from None
        if not isinstance(reply.content, types.TextContent):
            raise ToolError("The client's model did not answer with text.")
        return reply.content.text

    return ask


# So that a long-lived loader cannot keep one tenant's client.
setattr(client_model, LIFETIME, "call")
