"""How long a service's headers say to wait."""

import math
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import zip_longest

import httpx2


def seconds_to_wait(headers: httpx2.Headers) -> int:
    """From Retry-After, or from Brave's lists, which have an entry for each window: a second, a month. 0 if unknown."""
    lists = (headers.get_list(f"X-RateLimit-{name}", split_commas=True) for name in ("Limit", "Remaining", "Reset"))
    # A window whose limit is 0 is unlimited, though it too has 0 remaining.
    resets = [reset for limit, left, reset in zip_longest(*lists, fillvalue="") if left == "0" and limit != "0"]
    return max(0, _retry_after(headers), *map(_seconds, resets))


def _retry_after(headers: httpx2.Headers) -> int:
    value = headers.get("Retry-After", "")
    if until := _date(value):
        return math.ceil((until - (_date(headers.get("Date", "")) or datetime.now(UTC))).total_seconds())
    return _seconds(value)


def _seconds(value: str) -> int:
    return int(value) if value.isdecimal() and len(value) < 10 else 0


def _date(value: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
