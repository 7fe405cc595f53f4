"""Running a plan away from its caller's task, so that timeouts and cancellation never cut its clean-up short."""

import asyncio
import logging
import time
import types
from collections.abc import Callable, Coroutine, Generator, Mapping
from concurrent.futures import Future
from contextvars import Context, copy_context
from typing import Any

from skills_di.injection.plans.compiler import Mode
from skills_di.injection.plans.injector import Plan, Purpose, reader_of
from skills_di.injection.running.run import Run
from skills_di.injection.running.shares import Place, current_share
from skills_di.injection.running.threads import Outcome, finish
from skills_di.injection.running.workers import BRIEF_SECONDS, Job, PinnedThread, submit
from skills_di.injection.state import NO_SCOPE, Scope, Variable, current_scope

GRACE_SECONDS = 1.0
"""How long a caller waits for a call to end after stopping it. A thread cannot be made to stop."""

logger = logging.getLogger("skills_di")
_detached: set[asyncio.Future[Any]] = set()


class TimedOut(TimeoutError):
    """The call's own time limit passed, as opposed to some timeout inside it."""


async def supervise(
    plan: Plan,
    context: Context,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    *,
    run: Run | None = None,
    timeout: float | None = None,
    on_detach: Callable[[Job[Any]], None] | None = None,
) -> Any:
    """Run the plan in `context`: on a worker thread if it is sync, else in a task.

    A thread takes a place in the context's share, and the wait for one counts towards the timeout.

    On a timeout or cancellation its generator loaders see that error. A thread cannot be stopped, so a call may outlast
    this function; `on_detach` then gets a future that is done when the call, clean-up included, has ended.
    """
    loop = asyncio.get_running_loop()
    run, scope = run or Run(loop), context.get(current_scope, NO_SCOPE)
    job: Job[Any] | None = None
    work: asyncio.Future[Outcome[Any]]
    if plan.mode is Mode.SYNC:
        place = Place(context.get(current_share), "threads_per_identity")
        job = submit(context.run, run.call_on_worker, plan, scope, args, kwargs, place=place)
        work = asyncio.wrap_future(job)
    else:
        work = loop.create_task(_outcome_of(run, plan, scope, args, kwargs), context=context)
    try:
        # Most async tools never suspend, and are done after one pass of the loop.
        if job is None:
            await asyncio.sleep(0)
        if not work.done():
            await asyncio.wait([work], timeout=timeout)
    except asyncio.CancelledError:
        run.stop(asyncio.CancelledError())
        await _stop(run, work, job, GRACE_SECONDS if job or run.thread else None, on_detach)
        raise
    if work.done():
        return work.result().unwrap()
    message = f"the call did not end within {timeout:g} seconds"
    run.stop(TimedOut(message))
    await _stop(run, work, job, 0 if job or run.thread else GRACE_SECONDS, on_detach)
    raise TimedOut(message)


async def _outcome_of(
    run: Run, plan: Plan, scope: Scope, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Outcome[Any]:
    try:
        return Outcome(await run.call_async(plan, scope, args, kwargs))
    except BaseException as error:
        return Outcome(error=error)


@types.coroutine
def in_context(context: Context, coroutine: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Await a coroutine in the caller's task, but in another context. That saves a task and a pass of the loop."""
    step: Callable[[Any], Any] = coroutine.send
    sent: Any = None
    while True:
        try:
            awaited = context.run(step, sent)
        except StopIteration as ended:
            return ended.value
        try:
            step, sent = coroutine.send, (yield awaited)
        except BaseException as error:
            step, sent = coroutine.throw, error


async def load(implicit: Variable, context: Context, *, blocking: bool = False, timeout: float | None = None) -> Any:
    """What the loader of an implicit gives in this context. With `blocking`, a sync one runs on a thread."""
    plan = reader_of(implicit).plan(context[current_scope], Purpose.TOOL if blocking else Purpose.HOOK, 0, ())
    return await supervise(plan, context, (), {}, timeout=timeout)


def load_sync(implicit: Variable, loop: asyncio.AbstractEventLoop | None = None) -> Any:
    """`load`, for sync code. A worker thread passes the event loop on which an async loader may run."""
    if loop is not None:
        return asyncio.run_coroutine_threadsafe(load(implicit, copy_context(), blocking=True), loop).result()
    scope = current_scope.get()
    return Run().call(reader_of(implicit).plan(scope, Purpose.DIRECT, 0, ()), scope, (), {})


async def _stop(
    run: Run,
    work: asyncio.Future[Outcome[Any]],
    job: Job[Any] | None,
    patience: float | None,
    on_detach: Callable[[Job[Any]], None] | None,
) -> None:
    def report(ended: asyncio.Future[Outcome[Any]] | Future[Outcome[Any]]) -> None:
        error = None if ended.cancelled() else ended.result().error
        if error is not None and error is not run.stopped and not isinstance(error, asyncio.CancelledError):
            # Only its type: its text may hold a secret.
            logger.error("a stopped call failed in its clean-up with %s", type(error).__name__)

    if job is not None and job.cancel():  # It was still waiting for its place.
        return
    (job or work).add_done_callback(report)
    cancels = 0
    if job is None and not run.closing:
        cancels += work.cancel()
    try:
        await finish(work, patience)
    finally:
        if not work.done():
            ended = job or _end_of(work, run.thread)
            ended.run = run
            ended.give_up(0 if isinstance(run.stopped, TimedOut) else run.drain_seconds)
            if job is not None:
                work.cancel()  # Or the thread would report to this event loop, which may have closed by then.
            elif run.thread is not None and isinstance(work, asyncio.Task):
                run.thread.job.deadline = ended.deadline
                _desert_when_the_loop_ends(work, run.thread, is_ending=work.cancelling() > cancels)
            if on_detach is not None:
                on_detach(ended)


def _end_of(task: asyncio.Future[Any], thread: PinnedThread | None) -> Job[None]:
    ended: Job[None] = Job()
    _keep_until_done(task)
    task.add_done_callback(
        lambda _: (thread.job if thread else task).add_done_callback(lambda _: ended.set_result(None))
    )
    return ended


def _desert_when_the_loop_ends(work: asyncio.Task[Any], thread: PinnedThread, *, is_ending: bool) -> None:
    """`asyncio.run` cancels every task and waits for them all, and this one waits for a thread that may never end."""

    def desert() -> None:
        work.get_loop().call_later(max(thread.job.deadline - time.monotonic(), BRIEF_SECONDS), thread.desert)

    if is_ending:
        desert()
    else:
        _keep_until_done(watcher := asyncio.create_task(asyncio.wait([work])))
        watcher.add_done_callback(lambda _: desert() if watcher.cancelled() else None)


def _keep_until_done(task: asyncio.Future[Any]) -> None:
    _detached.add(task)
    task.add_done_callback(_detached.discard)
