"""Storing the implicits that tools set, and taking them over in another process."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from skills_di.agent.state import rows
from skills_di.agent.state.journal import UNSET
from skills_di.errors import CastError
from skills_di.injection.implicit import Implicit
from skills_di.injection.secrets import Secrets
from skills_di.json_values import to_json_value
from skills_di.records import Row
from skills_di.tools.audit.logs import logger
from skills_di.tools.calling.conversation import Conversation
from skills_di.tools.results import Effects


def implicit_rows(effects: Effects, secrets: Secrets) -> list[Row]:
    return [rows.implicit(key.name, _storable(key, bound.target, secrets)) for key, bound in effects.implicits.items()]


def take_over(stored: Mapping[str, Any], conversation: Conversation) -> None:
    """Whatever was set under these names in this process is older."""
    for name, value in stored.items():
        for implicit in conversation.runtime.implicits_named(name):
            conversation.implicits.pop(implicit, None)
            if value is not UNSET and not (implicit.identity or implicit.secret):
                try:
                    conversation.implicits[implicit] = implicit.bind(value)
                except CastError as error:
                    logger.warning("session %r: a stored value was not restored: %s", conversation.id, error)


def _storable(implicit: Implicit[Any], value: Any, secrets: Secrets) -> Any:
    """The value as JSON, if that gives it back and holds no secret. Otherwise `UNSET`."""
    if not implicit.secret:
        with suppress(ValueError):
            data = secrets.hide_within(to_json_value(value))
            if implicit.bind(data).target == value:
                return data
        _warn_once(implicit.name)
    return UNSET


@cache
def _warn_once(name: str) -> None:
    logger.warning("a value of `%s` holds a secret or does not survive as JSON: it stays in memory only", name)
