"""How everything here is measured: contestants take turns in one run, and each result is checked."""

import gc
import statistics
import time
from functools import partial
from typing import NamedTuple


class Figure(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None


async def compare(contestants, expected, *, rounds=7, seconds=0.2):
    """The median CPU seconds of this process, all threads included, for one call of each async function."""
    timers = {name: partial(checked_cost, name, run, expected) for name, run in contestants.items()}
    return await interleave(timers, rounds=rounds, seconds=seconds)


async def interleave(timers, *, rounds, seconds):
    """The median of each timer: an async function that makes so many calls, and gives the cost of one."""
    costs = await costs_by_round(timers, rounds=rounds, seconds=seconds)
    return {name: statistics.median(samples) for name, samples in costs.items()}


async def close_ratio(timer, base):
    """The timer's median cost, and its ratio to the base's, for a target that is close to the noise of one round.

    The machine's speed drifts, so there are many short rounds, and the ratio is the median of each round's own.
    """
    costs = await costs_by_round({"timer": timer, "base": base}, rounds=101, seconds=0.03)
    ratios = [cost / base_cost for cost, base_cost in zip(costs["timer"], costs["base"], strict=True)]
    return statistics.median(costs["timer"]), statistics.median(ratios)


async def costs_by_round(timers, *, rounds, seconds):
    batches = {}
    for name, timer in timers.items():
        for _ in range(3):
            await timer(1)
        batches[name] = 1
        while (cost := await timer(batches[name])) * batches[name] < seconds / 10:
            batches[name] *= 10
        batches[name] = max(3, round(seconds / cost))
    # Otherwise whoever triggers a full collection pays for walking every library that the others imported.
    gc.collect()
    gc.freeze()
    costs = {name: [] for name in timers}
    for _ in range(rounds):
        for name, timer in timers.items():
            costs[name].append(await timer(batches[name]))
    return costs


async def checked_cost(name, run, expected, times):
    start = time.process_time()
    for _ in range(times):
        if (result := await run()) != expected:
            raise AssertionError(f"{name} gave {result!r}, not {expected!r}")
    return (time.process_time() - start) / times
