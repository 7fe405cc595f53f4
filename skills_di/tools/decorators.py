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
    """Expose a function or method that may write. It stays directly callable, with injection.

    Args:
        name: What the model calls it; by default, the function's name.
        description: By default, the docstring without its parameter section.
        timeout: Seconds after which the call is given up. The outcome of a write is then reported as unknown.
        approval: True, or an injected predicate of the tool's arguments, if a person must approve the call first.
        review: The same, if someone else must decide: see `Reviewers`. The turn does not wait for that.
        parallel: Run alongside the other calls of a reply, and not after those before it and before those after it.
        idempotent: Running it twice with one `current_call().idempotency_key` does no harm, so it may be retried.
        when: A loader. In a scope where it gives False, or raises, the tool does not exist.
    """
    return _decorator(function, Options(access=Access.WRITE, **options))


@overload
def view_action(function: F, /, **options: Unpack[OptionKeywords]) -> F: ...
@overload
def view_action(**options: Unpack[OptionKeywords]) -> Callable[[F], F]: ...
def view_action(function: Any = None, /, **options: Unpack[OptionKeywords]) -> Any:
    """Expose a function or method that only reads. It takes the options of `tool_method`.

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
