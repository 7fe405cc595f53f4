"""Client CPU for one turn. The scripted server runs in another process, so its work is not counted."""

from tests.benchmarks.contestants import PEERS, Work, floor, sdk_for_marked_urls, skills_di, skills_di_on_sdk
from tests.benchmarks.method import Figure, compare
from tests.support.fake_openai import in_process

CASES = {
    "20 tools": (Work(), 3.5),
    "200 past messages": (Work(history=200), 3.5),
    "sync tools": (Work(sync=True), 3),
    "8 parallel calls": (Work(calls=8), 3),
    "streaming": (Work(stream=True), 3),
    "120 tools": (Work(tools=120), 3),
}


async def measure():
    makers = {"floor": floor, "ours": skills_di, "ours on the SDK": skills_di_on_sdk, **PEERS}
    with in_process() as url, await sdk_for_marked_urls():
        for case, (work, wanted) in CASES.items():
            costs = await compare({name: make(url, work) for name, make in makers.items()}, work.expected)
            yield Figure(f"Turn, {case}", ", ".join(f"{name} {cost * 1e3:.2f} ms" for name, cost in costs.items()))
            for name in ("ours", "ours on the SDK"):
                over, under = costs[name] / costs["floor"], min(costs[peer] for peer in PEERS) / costs[name]
                result, target = f"{over:.2f}x the floor, {under:.1f}x less than the fastest peer", f"{wanted}x less"
                if wanted == 3.5:
                    yield Figure(f"  {name}", result, f"1.25x, {target}", over <= 1.25 and under >= wanted)
                else:
                    yield Figure(f"  {name}", result, target, under >= wanted)
