"""What every kind of tool runs inside: the test's own function, its hidden values, and a record of what happened."""

from dataclasses import dataclass

from skills_di import DataTables, IgnoreDepends, lifetime
from tests.integrations.clinic import api_key, patient

OWNER, STRANGER = 1, 2
NOTE = "hello"
"""The value of the tool's one visible argument."""
SECRET = "key-that-must-stay-inside"
"""How each tenant's `secret=True` value starts."""
LINK = "link-that-the-model-never-sees"
"""A value that is hidden, but is not declared a secret."""
HIDDEN_PARAMETERS = ("who", "token", "link", "account", "tables")


def token_of(who: int = IgnoreDepends(patient)) -> str:
    return f"{SECRET}-{who}"


SCOPES = [{api_key: token_of}]


@dataclass
class Run:
    """The hidden values that one run of the tool was given."""

    who: int
    token: str
    link: str
    account: str
    tables: DataTables | None = None


class Probe:
    """`body` is an async function of a `Run`. It is what the tool does, whatever its kind."""

    def __init__(self, body):
        self._body = body
        self.runs = []
        self.opened = []
        """The names of the generator loaders that have started."""
        self.closed = []
        """For each one that has ended, its name and the exception that it saw, or None."""

        def connection():
            yield from self._watch("connection", LINK)

        async def transaction(link: str = IgnoreDepends(connection)):
            self.opened.append("transaction")
            try:
                yield link
            except BaseException as error:
                self.closed.append(("transaction", error))
                raise
            self.closed.append(("transaction", None))

        @lifetime("session")
        def account(who: int = IgnoreDepends(patient)):
            yield from self._watch("account", f"account of {who}")

        self.link, self.account = transaction, account

    async def run(self, *hidden):
        self.runs.append(run := Run(*hidden))
        return await self._body(run)

    def _watch(self, name, value):
        self.opened.append(name)
        try:
            yield value
        except BaseException as error:
            self.closed.append((name, error))
            raise
        self.closed.append((name, None))


async def succeed(run):
    return "Done."
