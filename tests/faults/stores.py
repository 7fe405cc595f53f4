"""Making an agent's store slow and unreliable."""

import asyncio

from skills_di.agent.hosting import runtime_of
from skills_di.errors import StoreError


class Unreliable:
    """A backend whose calls take a few passes of the loop, and sometimes fail, before or after they take effect."""

    def __init__(self, backend, chance, totals):
        self._backend, self._chance, self._totals = backend, chance, totals
        self.blocking, self.rate = backend.blocking, 0.004

    def __getattr__(self, name):
        method = getattr(self._backend, name)

        async def call(*arguments, **options):
            await self._perhaps_fail()
            result = await method(*arguments, **options)
            # A real store retries these two itself, and finds out what became of them.
            if name not in ("acquire", "decide"):
                await self._perhaps_fail()
            return result

        setattr(self, name, call)
        return call

    async def _perhaps_fail(self):
        if (luck := self._chance.random()) < self.rate:
            self._totals["store failures"] += 1
            raise StoreError("scripted failure")
        if luck < 0.3:
            await asyncio.sleep(0)


def make_unreliable(agent, chance, totals):
    leases = runtime_of(agent).leases
    leases.backend = Unreliable(leases.backend, chance, totals)
    return leases.backend
