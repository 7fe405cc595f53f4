"""Times as they are stored."""

from datetime import UTC, datetime
from functools import lru_cache


def timestamp(nanoseconds: int) -> str:
    """A reading of `time.time_ns` in ISO 8601, in UTC. Under load this costs a fraction of `datetime.isoformat`."""
    seconds, microseconds = divmod(nanoseconds // 1000, 1_000_000)
    return f"{_whole_seconds(seconds)}.{microseconds:06}+00:00"


@lru_cache(maxsize=128)
def _whole_seconds(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")
