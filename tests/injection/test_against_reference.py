"""Random loader graphs, overrides and interleaved tasks, against a resolver too plain to be wrong."""

import asyncio
import inspect
from collections import Counter
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from skills_di import IgnoreDepends, Toolbox, inject, scope

SIZE = 6
KINDS = ("function", "coroutine", "generator", "async generator")
journal = ContextVar("journal")


@dataclass(frozen=True)
class Spec:
    kind: str
    uses: tuple[tuple[int, bool], ...]
    """(the index of a loader, use_cache)"""


def specs(below):
    uses = st.lists(st.tuples(st.integers(0, below - 1), st.booleans()), max_size=3) if below else st.just([])
    return st.builds(Spec, st.sampled_from(KINDS), uses.map(tuple))


GRAPHS = st.tuples(*(specs(index) for index in range(SIZE)))
# A replacement may use the loader that it replaces.
LAYERS = st.lists(st.integers(0, SIZE - 1).flatmap(lambda i: st.tuples(st.just(i), specs(i + 1))), max_size=3)


def build(label, spec, loaders):
    def value(inputs):
        result = (label, *inputs.values())
        journal.get().append(("open" if "generator" in spec.kind else "run", result))
        return result

    def function(**inputs):
        return value(inputs)

    async def coroutine(**inputs):
        await asyncio.sleep(0)
        return value(inputs)

    def generator(**inputs):
        yield (result := value(inputs))
        journal.get().append(("close", result))

    async def async_generator(**inputs):
        await asyncio.sleep(0)
        yield (result := value(inputs))
        await asyncio.sleep(0)
        journal.get().append(("close", result))

    loader = (function, coroutine, generator, async_generator)[KINDS.index(spec.kind)]
    loader.__signature__ = inspect.Signature(
        inspect.Parameter(f"p{n}", inspect.Parameter.KEYWORD_ONLY, default=IgnoreDepends(loaders[i], use_cache=cache))
        for n, (i, cache) in enumerate(spec.uses)
    )
    return loader


def reference(graph, root, layers, tenant):
    """The value, and how many times each loader should run."""

    def choose(index, inside):
        chosen = next((n for n in reversed(range(len(layers))) if layers[n][0] == index and n not in inside), None)
        return (
            (index, graph[index], inside)
            if chosen is None
            else ((tenant, chosen), layers[chosen][1], inside | {chosen})
        )

    def evaluate(label, spec, inside):
        return (label, *(evaluate(*choose(index, inside)) for index, _ in spec.uses))

    runs, cached = Counter(), set()

    def count(label, spec, inside):
        runs[evaluate(label, spec, inside)] += 1
        for index, use_cache in spec.uses:
            below = choose(index, inside)
            if not (use_cache and evaluate(*below) in cached):
                cached.update([evaluate(*below)] if use_cache else [])
                count(*below)

    count("root", root, frozenset())
    return evaluate("root", root, frozenset()), runs


@settings(max_examples=120)
@given(GRAPHS, specs(SIZE), st.lists(LAYERS, min_size=1, max_size=4), st.sampled_from(["direct", "async", "sync"]))
def test_values_runs_and_clean_up_match_the_reference(graph, root, tenants, path):
    loaders = []
    for index, spec in enumerate(graph):
        loaders.append(build(index, spec, loaders))
    function = build("root", Spec("function" if path == "sync" else "coroutine", root.uses), loaders)
    direct, box = inject(function), Toolbox(tools=[function])

    async def check(tenant, layers):
        journal.set(events := [])
        with ExitStack() as stack:
            for n, (index, spec) in enumerate(layers):
                stack.enter_context(scope({loaders[index]: build((tenant, n), spec, loaders)}))
                await asyncio.sleep(0)
            value = await direct() if path == "direct" else (await box.call(function.__name__)).value
        runs = Counter(result for event, result in events if event != "close")
        assert (value, runs) == reference(graph, root, layers, tenant)
        opened, closed = ([result for event, result in events if event == kind] for kind in ("open", "close"))
        assert closed == opened[::-1]

    async def main():
        await asyncio.gather(*(check(tenant, layers) for tenant, layers in enumerate(tenants * 2)))

    asyncio.run(main())
