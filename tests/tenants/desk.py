"""The people of a support desk, and what tests ask about them."""

from skills_di import IgnoreDepends, Implicit

org, user = Implicit[str]("desk_org", identity=True), Implicit[str]("desk_user", identity=True)
role, key = Implicit[str]("desk_role", default="clerk"), Implicit[str]("desk_key", secret=True)


def person(name, at="acme", rank="clerk"):
    return [org.bind(at), user.bind(name), role.bind(rank), key.bind(f"key-of-{at}-123")]


ANN, MAX, BOB = person("ann"), person("max", rank="manager"), person("bob", "bolt")


def is_manager(rank: str = IgnoreDepends(role)) -> bool:
    return rank == "manager"


def last_message(request):
    return request.messages[-1]["content"]


def sent_names(request):
    return [tool.name for tool in request.tools]


async def offered_names(toolbox):
    return [definition["function"]["name"] for definition in await toolbox.offered()]
