"""A client and its workers may run different releases during a deploy."""

import pytest

from skills_di.events import TextDelta, TurnEnded

pytestmark = pytest.mark.temporal


async def test_a_follower_skips_a_kind_of_event_that_it_does_not_know():
    from skills_di.integrations.temporal.following import Follower
    from skills_di.integrations.temporal.wire import Report

    async def look():
        return None

    async def read(place, has_workflow):
        return Report(
            events=[
                {"kind": "Pondered", "fields": {}},
                {"kind": "TextDelta", "fields": {"text": "Hi", "tone": "warm"}},
                {"kind": "TurnEnded", "fields": {"output": "Hi", "pending": [], "usage": {}}},
            ]
        )

    await (follower := Follower(look, read)).fetch()
    assert [type(event) async for event in follower.events(None)] == [TextDelta, TurnEnded]
