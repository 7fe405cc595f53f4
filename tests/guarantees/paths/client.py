"""What a test can do on any path."""

from tests.guarantees.probe import OWNER


class Client:
    """Calls the cell's tool. A result is the text that the model or the remote client got.

    An error that reaches the application in its place is given as `Raised <type>: <message>`.
    """

    def __init__(self, cell):
        self.cell = cell

    async def open(self):
        """Make the toolbox or agent from `cell.declare()`, and give `cell.keep` whatever must be closed."""
        raise NotImplementedError

    async def call(self, arguments, tenant=OWNER):
        """Make one call, with nobody there to approve it."""
        raise NotImplementedError

    async def schema(self):
        """If the path `shows_schemas`: the tool's parameters, as they were shown for the latest call."""
        raise NotImplementedError

    async def shown_to(self, tenant):
        """If the path `shows_schemas`: text that has all the tools and instructions which this tenant is shown."""
        earlier = len(self.cell.sent)
        await self.call({}, tenant)
        return "\n".join(self.cell.sent[earlier:])

    async def call_and_decide(self, arguments, approve):
        """If the path `asks`: make a call that needs approval, and answer the question."""
        return await self.answer(await self.pause(arguments), approve)

    async def pause(self, arguments):
        """If the path `pauses`: make a call that needs approval, and give what `answer` needs to go on."""
        raise NotImplementedError

    async def answer(self, paused, approve, tenant=OWNER):
        """Send a decision, and give the call's result. It may be sent again, or by another client."""
        raise NotImplementedError


def flagged(text, is_error):
    """The text of a result, once the path's own error flag is known to agree with it."""
    assert bool(is_error) == text.startswith("Error: "), f"is_error is {is_error} for {text!r}"
    return text
