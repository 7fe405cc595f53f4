"""Who is asking."""

from fastapi import Request

from skills_di import IgnoreDepends, Implicit

org, user = Implicit[str]("org", identity=True), Implicit[str]("user", identity=True)
role, token = Implicit[str]("role"), Implicit[str]("token", secret=True)

ORGS = ("north", "south")
ACCOUNTS = {f"{name}-{rank}": (name, rank) for name in ORGS for rank in ("clerk", "manager")}
CRM_KEYS = {name: f"crm-key-of-{name}" for name in ORGS}


def identify(request: Request) -> list | None:
    """Stands in for your own authentication: here, anyone may be anyone by sending an account's name."""
    account = request.headers.get("authorization", "").removeprefix("Bearer ")
    if account not in ACCOUNTS:
        return None
    name, rank = ACCOUNTS[account]
    return [org.bind(name), user.bind(account), role.bind(rank), token.bind(CRM_KEYS[name])]


def is_manager(rank: str = IgnoreDepends(role)) -> bool:
    return rank == "manager"
