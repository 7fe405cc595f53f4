"""A toolbox that the application calls itself."""

from skills_di import Toolbox, scope
from tests.guarantees.paths.client import Client, flagged
from tests.guarantees.probe import OWNER
from tests.integrations.clinic import patient


async def open_toolbox(cell):
    tools, rules = await cell.declare()
    return await cell.keep(Toolbox(**tools, **rules))


class Bare(Client):
    """The identity comes from the caller's scope."""

    async def open(self):
        self.toolbox = await open_toolbox(self.cell)

    async def call(self, arguments, tenant=OWNER, approver=None):
        result = await self.result_of(arguments, tenant, approver)
        self.cell.sent.append(result.content)
        return flagged(result.content, result.is_error)

    async def result_of(self, arguments, tenant, approver):
        with scope([patient.bind(tenant)]):
            return await self.toolbox.call(self.cell.name, arguments, approver=approver)

    async def schema(self):
        (offered,) = await self.offered(OWNER)
        return offered["function"]["parameters"]

    async def shown_to(self, tenant):
        return repr(await self.offered(tenant))

    async def offered(self, tenant):
        with scope([patient.bind(tenant)]):
            return await self.toolbox.offered()

    async def call_and_decide(self, arguments, approve):
        def approver(call):
            self.cell.sent.append(repr(call))
            return approve

        return await self.call(arguments, approver=approver)


class Views(Bare):
    """Each tenant has a scoped view."""

    def __init__(self, cell):
        super().__init__(cell)
        self._views = {}

    async def view_of(self, tenant):
        if tenant not in self._views:
            self._views[tenant] = await self.cell.keep(self.toolbox.scoped([patient.bind(tenant)]))
        return self._views[tenant]

    async def offered(self, tenant):
        return await (await self.view_of(tenant)).offered()

    async def result_of(self, arguments, tenant, approver):
        return await (await self.view_of(tenant)).call(self.cell.name, arguments, approver=approver)
