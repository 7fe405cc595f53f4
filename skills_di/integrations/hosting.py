"""What every host needs: a toolbox under the scopes of one request."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

from skills_di.errors import DeclarationError, UnboundError
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.tools.calling.identity import Identity
from skills_di.tools.toolbox import Toolbox

Context = TypeVar("Context")
ScopesHook: TypeAlias = Callable[[Context], Scopes | Awaitable[Scopes | None] | None]
"""Turns a host's request or run context into scopes, or into None if it names nobody."""


def checked_toolbox(toolbox: Toolbox) -> Toolbox:
    if not isinstance(toolbox, Toolbox):
        raise DeclarationError(
            f"a host takes a Toolbox, not a {type(toolbox).__name__}. Pass Toolbox(skills=[...]) or agent.toolbox."
        )
    return toolbox


def checked_hook(hook: ScopesHook[Context] | None, name: str) -> ScopesHook[Context] | None:
    if hook is not None and not callable(hook):
        raise DeclarationError(f"{name}= takes a function that returns scopes. Give fixed ones to Toolbox(scopes=).")
    return hook


async def ask_hook(hook: ScopesHook[Context], context: Context) -> Scopes | None:
    scopes = hook(context)
    return await scopes if inspect.isawaitable(scopes) else scopes


async def identity_of(toolbox: Toolbox) -> Identity:
    """Whose call one made here and now would be. Raises `ScopeMismatch` if the parties disagree."""
    return await toolbox._runtime.claims(toolbox._overrides).settle()


async def view_for(toolbox: Toolbox, hook: ScopesHook[Context] | None, context: Context) -> Toolbox:
    """The toolbox under the hook's scopes, where each call is a conversation of its own. Never close it."""
    if hook is None:
        return toolbox
    if (scopes := await ask_hook(hook, context)) is None:
        raise UnboundError("the scopes= function returned None, so no tool ran. Return a list, as in [user.bind(42)].")
    view = copy.copy(toolbox)
    view._overrides, view._conversation = (*toolbox._overrides, *read_scopes(scopes)), None
    return view
