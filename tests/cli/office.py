"""A user's file with files, reviews and a handoff."""

from skills_di import (
    File,
    IgnoreDepends,
    Implicit,
    Limits,
    Reviewers,
    SkillsAgent,
    session_files,
    tool_method,
    view_action,
)

firm, clerk = Implicit[str]("office_firm", identity=True), Implicit[str]("office_clerk", identity=True)
rank = Implicit[str]("office_rank", default="clerk")


def is_manager(held: str = IgnoreDepends(rank)) -> bool:
    return held == "manager"


def is_large(amount: int, held: str = IgnoreDepends(rank)) -> bool:
    return amount > 500 and held != "manager"


@tool_method(review=is_large)
def pay(amount: int, memo: str = "", who: str = IgnoreDepends(clerk)) -> str:
    return f"{who} paid {amount}"


@view_action
def copies(files=IgnoreDepends(session_files)) -> list[File]:
    return [File(file.data.upper(), file.media_type, file.name) for file in files]


@view_action
def report(name: str) -> File:
    return File(b"a,b", "text/csv", name)


billing = SkillsAgent(name="billing")
agent = SkillsAgent(tools=[pay, billing.as_handoff()], reviewers=Reviewers(within=[firm], when=is_manager))
copier = SkillsAgent(tools=[copies, report], limits=Limits(file_bytes=100))
