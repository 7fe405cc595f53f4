from datetime import UTC, datetime, timedelta

import pytest

from skills_di.timestamps import timestamp

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-31T23:59:59.999999+00:00",
        "2027-01-01T00:00:00.000000+00:00",
        "2027-01-01T00:00:00.000042+00:00",
        "2028-02-29T12:30:05.500000+00:00",
    ],
)
def test_a_timestamp_is_the_utc_time_cut_to_microseconds(text):
    microseconds = (datetime.fromisoformat(text) - EPOCH) // timedelta(microseconds=1)

    assert timestamp(microseconds * 1000) == timestamp(microseconds * 1000 + 999) == text
