"""`@inject`: resolving markers when Python code calls a function."""

import functools
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import asynccontextmanager, contextmanager
from contextvars import copy_context
from typing import Any, TypeVar, overload

import anyio

from skills_di.errors import DeclarationError
from skills_di.injection.callables.hints import remember_local_names
from skills_di.injection.callables.layers import makes_manager
from skills_di.injection.callables.signatures import INJECTED, Injected, Kind, kind_of, own_attribute
from skills_di.injection.plans.injector import Injector, Purpose
from skills_di.injection.provider import Provider
from skills_di.injection.running.run import Run
from skills_di.injection.running.supervision import supervise
from skills_di.injection.running.threads import changes
from skills_di.injection.state import scope_now

F = TypeVar("F")
REWRAP = "__skills_di_rewrap__"
"""On a tool: a function that decorates it afresh with a provider. It lets `@inject` go above `@tool_method`."""


@overload
def inject(function: F, /) -> F: ...
@overload
def inject(
    *, dependency_overrides_provider: Provider | None = None, dependency_provider: Provider | None = None
) -> Callable[[F], F]: ...
def inject(
    function: Any = None,
    /,
    *,
    dependency_overrides_provider: Provider | None = None,
    dependency_provider: Provider | None = None,
) -> Any:
    """Make a function or method resolve its markers when it is called. The caller may still pass any parameter.

    Args:
        dependency_overrides_provider: Attaches the function to a `Provider`. That provider's process-wide overrides
            then reach the function, and other providers' overrides do not.
        dependency_provider: Another name for the same option.
    """
    provider = dependency_overrides_provider or dependency_provider
    if dependency_provider not in (None, provider):
        raise DeclarationError("dependency_provider is an alias of dependency_overrides_provider: give only one.")
    if provider is not None and not isinstance(provider, Provider):
        raise DeclarationError("inject takes a skills_di.Provider: fast-depends' own shares overrides between tasks.")

    def decorate(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorate(target.__func__))
        if not callable(target) or isinstance(target, type):
            raise DeclarationError("@inject goes on a function or a method. For a class, put it on __init__.")
        rewrap = own_attribute(target, REWRAP)
        return rewrap(target, provider) if rewrap else injecting(target, Injector(target, provider))

    return decorate if function is None else decorate(function)


def injecting(original: Callable[..., Any], injector: Injector) -> Callable[..., Any]:
    """The directly callable form of a function, of the same kind and with the same metadata as `original`."""
    remember_local_names(original)
    kind = kind_of(injector.function)
    wrappers = _MANAGERS if kind.yields and makes_manager(injector.function) else _WRAPPERS
    return marked(wrappers[kind](injector), original, injector)


def marked(wrapper: Callable[..., Any], original: Callable[..., Any], injector: Injector) -> Callable[..., Any]:
    functools.update_wrapper(wrapper, original)
    setattr(wrapper, INJECTED, Injected(wrapper, injector.function, injector.provider))
    return wrapper


def _function(injector: Injector) -> Callable[..., Any]:
    plan_for, direct = injector.plan, Purpose.DIRECT

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        scope = scope_now()
        plan = plan_for(scope, direct, len(args), kwargs)
        return Run().call(plan, scope, args, kwargs) if plan.needs_run else plan.function(None, scope, args, kwargs)

    return wrapper


def _coroutine(injector: Injector) -> Callable[..., Any]:
    plan_for, direct = injector.plan, Purpose.DIRECT

    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        scope = scope_now()
        plan = plan_for(scope, direct, len(args), kwargs)
        if not plan.needs_run:
            return await plan.function(None, scope, args, kwargs)
        if not plan.needs_task:
            return await Run().call_async(plan, scope, args, kwargs)
        before, context = copy_context(), copy_context()
        try:
            return await supervise(plan, context, args, kwargs)
        finally:
            for variable, value in changes(before, context).items():
                variable.set(value)

    return wrapper


def _generator(injector: Injector) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        run, scope = Run(), scope_now()
        try:
            result = yield from injector.plan(scope, Purpose.DIRECT, len(args), kwargs).function(
                run, scope, args, kwargs
            )
        except BaseException as error:
            run.close(error)
        run.close(None)
        return result

    return wrapper


def _async_generator(injector: Injector) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        run, scope, failure = Run(), scope_now(), None
        try:
            inner = await injector.plan(scope, Purpose.DIRECT, len(args), kwargs).function(run, scope, args, kwargs)
            item = await anext(inner)
            while True:
                try:
                    sent = yield item
                except BaseException as error:
                    item = await inner.athrow(error)
                else:
                    item = await inner.asend(sent)
        except StopAsyncIteration:
            pass
        except BaseException as error:
            failure = error
        with anyio.CancelScope(shield=True):
            await run.close_async(failure)

    return wrapper


def _manager(injector: Injector) -> Callable[..., Any]:
    @contextmanager
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        run, scope = Run(), scope_now()
        try:
            with injector.plan(scope, Purpose.DIRECT, len(args), kwargs).function(run, scope, args, kwargs) as value:
                yield value
        except BaseException as error:
            run.close(error)
        run.close(None)

    return wrapper


def _async_manager(injector: Injector) -> Callable[..., Any]:
    @asynccontextmanager
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        run, scope, failure = Run(), scope_now(), None
        try:
            plan = injector.plan(scope, Purpose.DIRECT, len(args), kwargs)
            async with await plan.function(run, scope, args, kwargs) as value:
                yield value
        except BaseException as error:
            failure = error
        with anyio.CancelScope(shield=True):
            await run.close_async(failure)

    return wrapper


_MANAGERS = {Kind.GENERATOR: _manager, Kind.ASYNC_GENERATOR: _async_manager}
_WRAPPERS = {
    Kind.FUNCTION: _function,
    Kind.COROUTINE: _coroutine,
    Kind.GENERATOR: _generator,
    Kind.ASYNC_GENERATOR: _async_generator,
}
