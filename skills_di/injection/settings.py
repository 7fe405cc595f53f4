"""`Setting`: an argument, such as `prompt=` or `when=`, whose value comes from a loader."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import Context
from functools import partial
from typing import Any

from fast_depends.dependencies import Dependant

from skills_di.injection.callables import fastapi_params
from skills_di.injection.markers import IgnoreDepends, hidden
from skills_di.injection.plans.injector import Injector, Plan, Purpose
from skills_di.injection.plans.uses import Use
from skills_di.injection.running.run import Run
from skills_di.injection.running.supervision import in_context, supervise
from skills_di.injection.running.threads import finish
from skills_di.injection.state import NO_SCOPE, Loader, Scope, current_scope

Then = Callable[[Any], Awaitable[Any]]


def _resting(run: Run, then: Then, value: Any) -> Awaitable[Any]:
    run.rest()  # A turn that held a place here could leave none for its own calls.
    return then(value)


def is_marker(given: object) -> bool:
    return isinstance(given, Dependant) or fastapi_params.is_depends(given)


def is_loader(given: object) -> bool:
    """True for a loader, and for a marker around one, which is how to give it options such as `blocking`."""
    return callable(given) or is_marker(given)


def marker_for(given: Any) -> Any:
    if fastapi_params.is_depends(given):
        return fastapi_params.as_marker(given)
    return hidden(given) if isinstance(given, Dependant) else IgnoreDepends(given)


class Setting:
    """The loader runs as a hidden parameter's would, so overrides, lifetimes and clean-up all apply.

    Args:
        name: The argument's, such as `prompt`.
        subject: What errors call it; by default, the name.
    """

    def __init__(self, given: Loader | Dependant, name: str, subject: str = "") -> None:
        self.marker = marker = marker_for(given)
        self.loader: Loader = marker.dependency
        self.name = name

        async def read(then: Then | None, loader: Any = marker) -> Any:
            return loader if then is None else await then(loader)

        read.__qualname__ = name
        self.use = Use(Injector(read, subject=subject or f"`{name}=`"), Purpose.HOOK, 1, ())

    async def load(self, context: Context, then: Then | None = None, *, timeout: float | None = None) -> Any:
        """The value in this context or, with `then`, what that makes of it while generator loaders are still open."""
        scope = context.get(current_scope, NO_SCOPE)
        plan = self.plan(scope)
        if plan.needs_task or (plan.may_wait and timeout is not None):
            run = Run(asyncio.get_running_loop())
            args = (then and partial(_resting, run, then),)
            return await supervise(plan, context, args, {}, run=run, timeout=timeout)
        return await in_context(context, Run().call_async(plan, scope, (then,), {}))

    @asynccontextmanager
    async def held(self, context: Context) -> AsyncIterator[Any]:
        """The value, in use until the block ends. The block may end in another task than it began in."""
        if not self.plan(context.get(current_scope, NO_SCOPE)).needs_run:
            yield await self.load(context)
            return
        loaded: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        released = asyncio.Event()

        async def hold(value: Any) -> None:
            loaded.set_result(value)
            await released.wait()

        holder = asyncio.create_task(self.load(context, hold))
        try:
            await asyncio.wait([loaded, holder], return_when=asyncio.FIRST_COMPLETED)
            yield (loaded if loaded.done() else holder).result()
        finally:
            released.set()
            if not loaded.done():
                holder.cancel()
            await finish(holder)
            if not holder.cancelled():
                holder.result()

    def plan(self, scope: Scope) -> Plan:
        return self.use.injector.plan(scope, Purpose.HOOK, 1, ())
