"""One async call whose graph has three loaders, one of them overridden in the scope."""

from typing import NewType

import dishka

from skills_di import IgnoreDepends, Implicit, inject, scope, view_action
from tests.benchmarks.method import Figure, compare

Url, Tenant, Store = NewType("Url", str), NewType("Tenant", int), NewType("Store", tuple)


def url() -> Url:
    return "db"


def tenant() -> Tenant:
    return 0


def store(at: Url = IgnoreDepends(url), who: Tenant = IgnoreDepends(tenant)) -> Store:
    return at, who


async def find(text: str, within: Store = IgnoreDepends(store), who: Tenant = IgnoreDepends(tenant)):
    return text, within, who


patient = Implicit[int]("patient", identity=True)


def patient_store(at: Url = IgnoreDepends(url), who: Tenant = IgnoreDepends(patient)) -> Store:
    return at, who


async def find_by_implicit(
    text: str, within: Store = IgnoreDepends(patient_store), who: Tenant = IgnoreDepends(patient)
):
    return text, within, who


def with_dishka():
    def plain_store(at: Url, who: Tenant) -> Store:
        return at, who

    provider = dishka.Provider(scope=dishka.Scope.REQUEST)
    provider.from_context(Tenant)
    provider.provide(url)
    provider.provide(plain_store)
    container = dishka.make_async_container(provider)

    async def call():
        async with container({Tenant: 42}) as request:
            return await find("text", await request.get(Store), await request.get(Tenant))

    return call


async def measure():
    injected, tool, by_implicit = inject(find), view_action(find), inject(find_by_implicit)

    async def entering():
        with scope({tenant: lambda: 42}):
            return await injected("text")

    async def binding():
        with scope([patient.bind(42)]):
            return await by_implicit("text")

    contestants = {
        "dishka": with_dishka(),
        "ours": lambda: injected("text"),
        "tool": lambda: tool("text"),
        "entering": entering,
        "binding": binding,
    }
    with scope({tenant: lambda: 42}):
        costs = await compare(contestants, ("text", ("db", 42), 42), rounds=51, seconds=0.03)

    def against_dishka(name):
        return (
            f"{costs[name] * 1e6:.1f} µs, {costs[name] / costs['dishka']:.2f}x dishka's {costs['dishka'] * 1e6:.1f} µs"
        )

    yield Figure(
        "Injected call in an open scope", against_dishka("ours"), "0.8x", costs["ours"] <= 0.8 * costs["dishka"]
    )
    yield Figure("  as a tool, with no log on", against_dishka("tool"))
    for name, how in ("entering", "overrides a loader"), ("binding", "binds an implicit"):
        met = costs[name] <= costs["dishka"]
        yield Figure(f"  with a new scope for each call, which {how}", against_dishka(name), "1.0x", met)
