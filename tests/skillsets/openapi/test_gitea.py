"""One skill, made from a real Gitea's own Swagger document, for two users. Ann is an administrator."""

import asyncio
import base64

import httpx2
import pytest

from skills_di import File, IgnoreDepends, Toolbox
from skillsets import OpenAPI
from tests.skillsets.asking import ask, refusal
from tests.skillsets.openapi.apis import PNG, assert_acceptable, org, token
from tests.support.gitea import running_gitea

pytestmark = pytest.mark.gitea


@pytest.fixture(scope="module")
def gitea():
    with running_gitea(["ann", "bob", "cyd"], administrators=["ann"]) as server:
        yield server


@pytest.fixture(scope="module")
def document(gitea):
    return httpx2.get(f"{gitea.url}/swagger.v1.json", trust_env=False).json()


def authorization(key: str = IgnoreDepends(token)):
    return {"Authorization": f"token {key}"}


def as_user(toolbox, gitea, name):
    return toolbox.scoped([org.bind(name), token.bind(gitea.tokens[name])])


@pytest.fixture(scope="module")
def skill(gitea, document):
    return OpenAPI(document, base_url=gitea.url, headers=authorization)


@pytest.fixture
async def toolbox(skill):
    async with Toolbox(skills=[skill]) as toolbox:
        yield toolbox


def test_every_operation_is_a_tool(document, skill):
    assert len(skill.extra_tools()) == sum(map(len, document["paths"].values())) > 400
    assert_acceptable(skill.extra_tools())


async def test_each_user_reaches_only_their_own_private_repository(gitea, toolbox):
    async def work(name, other, both_made):
        user = as_user(toolbox, gitea, name)
        await ask(user, "createCurrentUserRepo", body={"name": "diary", "private": True})
        await both_made.wait()
        assert (await ask(user, "repoGet", owner=name, repo="diary"))["full_name"] == f"{name}/diary"
        assert "status 404" in await refusal(user, "repoGet", owner=other, repo="diary")
        assert "status 404" in await refusal(user, "repoDelete", owner=other, repo="diary")
        found = await ask(user, "repoSearch", q="diary")
        assert [repository["full_name"] for repository in found["data"]] == [f"{name}/diary"]

    barrier = asyncio.Barrier(2)
    await asyncio.gather(work("bob", "cyd", barrier), work("cyd", "bob", barrier))


async def test_sudo_is_out_of_the_models_reach(gitea, toolbox):
    headers = {"Authorization": f"token {gitea.tokens['ann']}"}
    by_hand = httpx2.get(f"{gitea.url}/api/v1/user?sudo=bob", headers=headers, trust_env=False)
    assert by_hand.json()["login"] == "bob"

    assert not [tool.name for tool in toolbox.tools.values() if "sudo" in map(str.lower, tool.parameters["properties"])]
    ann = as_user(toolbox, gitea, "ann")
    for name in ("sudo", "Sudo", "token", "access_token"):
        assert f"`{name}`" in await refusal(ann, "userGetCurrent", **{name: "bob"})
    assert (await ask(ann, "userGetCurrent"))["login"] == "ann"
    assert "status 404" in await refusal(ann, "userGet", username="ann?sudo=bob")
    assert (await ask(ann, "userSearch", q="ann&sudo=bob"))["data"] == []
    # Gitea reads `sudo` from a form too.
    form = {"attachment": "text", "sudo": "bob"}
    said = await refusal(ann, "issueCreateIssueAttachment", owner="ann", repo="x", index=1, body=form)
    assert "'sudo' is not yours to set" in said


async def test_files_go_in_and_come_back(gitea, toolbox):
    bob, where = as_user(toolbox, gitea, "bob"), {"owner": "bob", "repo": "album"}
    await ask(bob, "createCurrentUserRepo", body={"name": "album", "private": True})
    await ask(
        bob, "repoCreateFile", **where, filepath="my pics/é.png", body={"content": base64.b64encode(PNG).decode()}
    )
    [picture] = (await bob.call("repoGetRawFile", where | {"filepath": "my pics/é.png"})).files
    assert picture == File(PNG, "image/png", "é.png")

    issue = await ask(bob, "issueCreateIssue", **where, body={"title": "More light"})
    form = {"attachment": {"name": "notes.txt", "text": "Café"}}
    attached = await ask(bob, "issueCreateIssueAttachment", **where, index=issue["number"], body=form)
    assert (attached["name"], attached["size"]) == ("notes.txt", 5)
    assert await ask(bob, "repoDelete", **where) == {"status": 204}


async def test_a_pin_keeps_even_an_administrator_to_her_own_repositories(gitea, document):
    operations = ["repoGet", "createCurrentUserRepo"]
    skill = OpenAPI(document, base_url=gitea.url, headers=authorization, pin={"owner": org}, operations=operations)
    async with Toolbox(skills=[skill]) as toolbox:
        ann, bob = (as_user(toolbox, gitea, name) for name in ("ann", "bob"))
        await ask(bob, "createCurrentUserRepo", body={"name": "plans", "private": True})
        assert (await ask(bob, "repoGet", repo="plans"))["private"]
        assert "status 404" in await refusal(ann, "repoGet", repo="plans")
        assert "`owner`" in await refusal(ann, "repoGet", owner="bob", repo="plans")
        assert "cannot be empty, `.` or `..`" in await refusal(ann, "repoGet", repo="../bob/plans")
