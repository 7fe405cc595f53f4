"""`@tool_method` and `@view_action`."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from skills_di.errors import DeclarationError
from skills_di.injection.inject import REWRAP, injecting, marked
from skills_di.injection.plans.injector import Injector
from skills_di.injection.state import Defaults
from skills_di.tools.direct_calls import logged
from skills_di.tools.kinds.function import DECLARED, innermost
from skills_di.tools.options import Access, OptionKeywords, Options, legal_name

F = TypeVar("F")


@overload
def tool_method(function: F, /, **options: Unpack[OptionKeywords]) -> F: ...
@overload
def tool_method(**options: Unpack[OptionKeywords]) -> Callable[[F], F]: ...
def tool_method(function: Any = None, /, **options: Unpack[OptionKeywords]) -> Any:
    """Decorate a function or method as a tool that may write. Python code can still call it, with injection.

    Keyword Args:
        name (str): The name that the model calls. The default is the function's name.
        description (str): What the model reads. The default is the docstring without its parameter section.
        timeout (float): Seconds after which the call is stopped. The outcome of a write is then reported as unknown.
        approval (bool | Callable): Makes the call wait for a person's approval: True, or an injected predicate of the
            tool's arguments.
        review (bool | Callable): Sends the call to the agent's `Reviewers`: True, or a predicate as for `approval`. The
            turn does not wait for their decision.
        parallel (bool): Lets the call run alongside the other calls of a reply. By default a tool method waits for the
            calls before it, and the calls after it wait for it.
        idempotent (bool): Lets the call run again after a crash. Set it if running twice with the same
            `current_call().idempotency_key` does no harm.
        when (bool | Callable): A loader. In a scope where it gives False, or raises, the tool does not exist.
    """
    return _decorator(function, Options(access=Access.WRITE, **options))


@overload
def view_action(function: F, /, **options: Unpack[OptionKeywords]) -> F: ...
@overload
def view_action(**options: Unpack[OptionKeywords]) -> Callable[[F], F]: ...
def view_action(function: Any = None, /, **options: Unpack[OptionKeywords]) -> Any:
    """Decorate a function or method as a tool that only reads. It takes the options of `tool_method`.

    View actions run concurrently, are offered in read-only mode, and may be called by templates.
    """
    return _decorator(function, Options(access=Access.VIEW, **options))


def _decorator(function: Any, options: Options) -> Any:
    if options.name is not None:
        legal_name(options.name)

    def decorate(target: Any, provider: Defaults | None = None) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorate(target.__func__))
        if not callable(target) or isinstance(target, type):
            raise DeclarationError(
                f"a tool decorator goes on a function or a method, not a {type(target).__name__}. "
                'Give options by keyword: @tool_method(name="...").'
            )
        injector = Injector(target, provider)
        wrapper = marked(logged(injecting(target, injector), injector, options), target, injector)
        if not hasattr(target, "__name__"):
            inner = innermost(target)
            wrapper.__name__ = wrapper.__qualname__ = getattr(inner, "__name__", type(inner).__name__)
            wrapper.__doc__ = inner.__doc__
        setattr(wrapper, DECLARED, options)
        setattr(wrapper, REWRAP, decorate)
        return wrapper

    return decorate if function is None else decorate(function)
