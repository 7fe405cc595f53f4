"""`reviews`: what the identity in the settings may decide."""

from dataclasses import asdict
from typing import NamedTuple

from skills_di.cli.escaping import literal
from skills_di.cli.targets import Target
from skills_di.cli.terminal import Screen
from skills_di.records import Review


class Verdict(NamedTuple):
    id: str
    approves: bool
    reason: str


def reviews(target: Target, store: str | None, verdict: Verdict | None, *, limit: int, as_json: bool) -> None:
    agent, terminal = target.as_agent(), target.terminal
    target.use_store(store)
    target.require_store()
    with target.running(set_up=False) as runner:
        if verdict is None:
            found = runner.run(agent.reviews(scopes=target.view.overrides, limit=limit))
        else:
            found = [runner.run(agent.decide(*verdict, scopes=target.view.overrides))]
    if as_json:
        terminal.out.json([*map(asdict, found)] if verdict is None else asdict(found[0]))
    elif not found:
        terminal.note(
            "Nothing waits for this identity. A reviewer is given with --set, and cannot be the one who asked."
        )
    elif terminal.out.is_terminal:
        for review in found:
            _show(review, terminal.out)
    else:
        terminal.out.table([], map(_line, found))


def _show(review: Review, screen: Screen) -> None:
    """Not as a table, which would shorten the arguments that are being decided on."""
    screen.say((review.id, "bold"), (f"  {review.tool}", "cyan"), f"  {review.status}")
    asked = f"  asked by {literal(review.owner)} in session {review.session_id}, {review.asked_at:%Y-%m-%d %H:%M} UTC"
    screen.say((f"{asked}: {review.policy_reason}" if review.policy_reason else asked, "dim"), hang=2)
    for name, value in review.arguments.items():
        screen.say((f"  {name}", "cyan"), f" {literal(value)}", hang=4)


def _line(review: Review) -> list[str]:
    asked = [review.asked_at.isoformat(timespec="seconds"), literal(review.owner), review.session_id]
    return [review.id, review.status, *asked, review.tool, literal(review.arguments), review.policy_reason]
