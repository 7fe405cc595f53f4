"""Tenants' own MCP servers, used from a worker. The model is scripted."""

import asyncio
import json

import pytest

from tests.integrations.test_mcp_tenants import env, member, skill
from tests.support.fake_openai import script

pytestmark = pytest.mark.temporal


async def test_each_tenant_reaches_its_own_server_and_its_key_stays_out_of_the_history(serve, client):
    remote, _ = await serve(skills=[skill(env=env)])
    sessions = {who: remote.session(f"of-{who}", scopes=[member.bind(who)]) for who in ("ann", "bob")}
    question = script([("whoami", {}), ("key", {})])
    answers = await asyncio.gather(*(session.answer(question) for session in sessions.values()))
    assert list(map(json.loads, answers)) == [[who, "[hidden]"] for who in sessions]
    history = await client.get_workflow_handle(sessions["ann"].workflow_id).fetch_history()
    assert b"key-that-is" not in b"".join(event.SerializeToString() for event in history.events)
