"""Deleting from a user's own store, which keeps files and reviews in companion sessions. The model is scripted."""

import pytest

from skills_di import SkillsAgent, tool_method
from skills_di.errors import ScopeMismatch, StoreError
from skills_di.testing import ScriptedModel, call
from tests.serving.office import ANN, BOB, MANAGERS, OwnStore, picture


@pytest.fixture
async def filled():
    store, pay = OwnStore(), tool_method(name="pay", review=True)(lambda: None)
    agent = SkillsAgent(model=ScriptedModel(call("pay"), "Sent."), tools=[pay], reviewers=MANAGERS, store=store)
    await agent.session("c", scopes=ANN).answer([picture(b"1"), picture(b"2")])
    assert len(store.sessions()) == 5
    return store, agent


async def test_a_session_that_cannot_be_read_is_deleted_with_its_companions_by_its_owner_alone(filled):
    store, agent = filled
    read = store.read

    def damaged(session_id, *rest):
        page = read(session_id, *rest)
        if session_id == "c" or (page and page.rows[0].subject == "file"):
            raise StoreError("a row is damaged")
        return page

    store.read = damaged
    with pytest.raises(ScopeMismatch):
        await agent.session("c", scopes=BOB).delete()
    assert len(store.sessions()) == 5
    await agent.session("c", scopes=ANN).delete()
    assert store.sessions() == []


async def test_a_deletion_that_failed_half_way_is_finished_by_the_next(filled):
    store, agent = filled
    delete = store.delete

    def only_the_session(session_id, owner):
        if session_id != "c":
            raise StoreError("the connection was lost")
        return delete(session_id, owner)

    store.delete = only_the_session
    with pytest.raises(StoreError):
        await agent.session("c", scopes=ANN).delete()
    store.delete = delete
    await agent.session("c", scopes=ANN).delete()
    assert store.sessions() == []


async def test_a_damaged_review_does_not_keep_the_files_of_a_deleted_session(filled):
    store, agent = filled
    read = store.read

    def damaged(*arguments):
        if (page := read(*arguments)) and page.rows[0].subject == "review":
            raise StoreError("a row is damaged")
        return page

    store.read = damaged
    with pytest.raises(StoreError):
        await agent.session("c", scopes=ANN).delete()
    assert len(store.sessions()) == 2
