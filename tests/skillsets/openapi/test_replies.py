"""What the model reads of a reply, or of its absence."""

import asyncio
import gzip

import pytest

from skills_di import File, Toolbox
from skillsets import OpenAPI
from skillsets._openapi import replies
from tests.skillsets.openapi.apis import INTEGER, PNG, body, connected, listening, one, record, reply


async def result_of(answer, method="get", hangs_up=False, **options):
    document = one(method=method)
    document["paths"]["/x"][method]["responses"] = {"200": body(record("id", id=INTEGER))}
    async with connected(document, answer, **options) as (view, api):
        api.hangs_up = hangs_up
        result = await view.call("act")
    assert len(api.requests) == 1
    return result


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        (reply({"id": "not as documented"}), {"id": "not as documented"}),
        (reply(b"\xef\xbb\xbf[1]", 207, "text/plain"), [1]),
        (reply(b"{broken"), "{broken"),
        (reply(b"[NaN]"), "[NaN]"),
        (reply(b"[" * 999 + b"]" * 999), "[" * 999 + "]" * 999),
        (reply(b"caf\xe9", media_type="text/html; charset=latin-1"), "café"),
        (reply(b"plain", media_type="text/plain; charset=nonsense"), "plain"),
        (reply(b"plain", media_type="application/octet-stream"), "plain"),
        (reply(gzip.compress(b"[1]"), Content_Encoding="gzip"), [1]),
        (reply(b"", 204), {"status": 204}),
        (reply(b"", 201, Location="/x/7"), {"status": 201, "location": "/x/7"}),
        (reply(PNG, media_type="image/png"), File(PNG, "image/png")),
        (
            reply(b"%PDF-1.7", media_type="", Content_Disposition="a; filename=../a"),
            File(b"%PDF-1.7", "application/pdf", "a"),
        ),
        (reply(b"PK\0\xff", media_type="application/zip"), File(b"PK\0\xff", "application/zip")),
        (reply(b"\0no picture", media_type="image/png"), File(b"\0no picture", "application/octet-stream")),
    ],
    ids=range(15),
)
async def test_a_reply_is_given_for_what_it_is(answer, value):
    result = await result_of(answer)
    assert (result.is_error, result.value) == (False, value)
    assert result.files == ((value,) if isinstance(value, File) else ())


async def test_head_gives_the_headers_that_describe_a_resource():
    result = await result_of(reply(b"", Content_Length=9, Set_Cookie="a=b"), "head")
    assert result.value == {"status": 200, "content-type": "application/json", "content-length": "9"}


async def test_an_error_gives_the_status_and_the_start_of_the_body():
    result = await result_of(reply({"why": "busy " * 99_999}, 429, Retry_After=7))
    assert result.is_error
    assert result.content.startswith(
        'Error: The API answered with status 429 Too Many Requests. Try again in 7 s. {"why"'
    )
    assert 2000 < len(result.content) < 2100


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_is_not_followed(status):
    async with listening() as other:
        result = await result_of(reply(b"", status, Location=other.url))
    assert (result.is_error, other.requests) == (True, [])
    assert f"status {status}" in result.content
    assert "not followed" in result.content


async def test_a_huge_reply_is_cut_as_it_is_read(monkeypatch):
    monkeypatch.setattr(replies, "LARGEST", 1000)
    result = await result_of(reply(gzip.compress(b"word " * 999_999), Content_Encoding="gzip"))
    assert not result.is_error
    assert "larger than the limit of 1,000 bytes. It begins:\nword word" in result.content
    assert len(result.content) < 1200
    picture = reply(PNG * 9, media_type="image/png")
    assert [(await result_of(picture, method)).is_error for method in ("get", "post")] == [True, False]


async def silence(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize("answer", [None, b"not HTTP\r\n\r\n", reply(b"", 502), reply(b"", 504)])
@pytest.mark.parametrize("method", ["get", "post"])
async def test_a_write_with_no_reply_has_an_unknown_outcome_and_is_not_repeated(answer, method):
    result = await result_of(answer, method)
    assert (result.is_error, "outcome unknown" in result.content) == (True, method == "post")


async def test_a_write_that_times_out_has_an_unknown_outcome():
    async with connected(one(method="post"), silence, timeout=0.05) as (view, _):
        await view.call("act")  # Its time may run out before the connections are ready, and so before it begins.
        assert "outcome unknown" in (await view.call("act")).content


async def test_a_write_that_was_refused_or_confirmed_has_a_known_outcome():
    assert "unknown" not in (await result_of(reply(b"", 409), "post")).content
    result = await result_of(reply(b'{"id": 7, "na', 201, Content_Length=99), "post", hangs_up=True)
    assert not result.is_error
    assert "status 201, but its reply broke off" in result.content
    async with listening() as gone:
        skill = OpenAPI(one(method="post"), base_url=gone.url)
    async with Toolbox(skills=[skill]) as toolbox:
        assert (await toolbox.call("act")).content == "Error: The API cannot be reached. Nothing was sent."
