"""The cost of a turn, or a call, at ten times the size."""

from skills_di import IgnoreDepends, inject
from tests.benchmarks.contestants import Work, skills_di
from tests.benchmarks.method import Figure, compare
from tests.support.fake_openai import in_process


def chain_of_loaders(length):
    def loader():
        return 1

    for _ in range(length):

        def loader(below: int = IgnoreDepends(loader)):
            return below

    @inject
    async def call(value: int = IgnoreDepends(loader)):
        return value

    return call


async def growth(label, small, large, expected):
    costs = await compare({"small": small, "large": large}, expected)
    ratio = costs["large"] / costs["small"]
    return Figure(f"Ten times the {label}", f"{ratio:.1f}x the cost", "10x", ratio <= 10)


async def measure():
    with in_process() as url:
        for label, small, large in (
            ("history (200 to 2,000)", Work(history=200), Work(history=2000)),
            ("tools (12 to 120)", Work(tools=12), Work(tools=120)),
        ):
            yield await growth(label, skills_di(url, small), skills_di(url, large), small.expected)
    yield await growth("loaders (10 to 100)", chain_of_loaders(10), chain_of_loaders(100), 1)
