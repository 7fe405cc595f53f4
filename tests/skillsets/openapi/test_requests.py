"""What goes on the wire."""

import json
from email import message_from_bytes, policy
from urllib.parse import unquote

import pytest

from skills_di import Toolbox
from skillsets import OpenAPI
from tests.skillsets.asking import ask
from tests.skillsets.openapi.apis import (
    BINARY,
    FORM,
    MULTIPART,
    STRING,
    body,
    connected,
    listening,
    one,
    org,
    parameter,
    posting,
    record,
    ref,
    refused,
    reply,
    sent_by,
    token,
    tools,
)

LIST, OBJECT = ["a", "b,c"], {"R": 1, "G": True}
KEYS = {"sudo": {"type": "apiKey", "in": "query", "name": "sudo"}, "bearer": {"type": "http", "scheme": "bearer"}}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "expected"),
    [
        ("path", None, None, "a b?#%é", "/a%20b%3F%23%25%C3%A9"),
        ("path", None, None, 7.0, "/7"),
        ("path", None, None, 0, "/0"),
        ("path", "simple", False, LIST, "/a,b%2Cc"),
        ("path", "simple", False, OBJECT, "/R,1,G,true"),
        ("path", "simple", True, OBJECT, "/R=1,G=true"),
        ("path", "label", False, LIST, "/.a,b%2Cc"),
        ("path", "label", True, LIST, "/.a.b%2Cc"),
        ("path", "label", True, OBJECT, "/.R=1.G=true"),
        ("path", "matrix", False, LIST, "/;c=a,b%2Cc"),
        ("path", "matrix", True, LIST, "/;c=a;c=b%2Cc"),
        ("path", "matrix", True, OBJECT, "/;R=1;G=true"),
        ("query", None, None, "a&b=c d+", "/x?c=a%26b%3Dc%20d%2B"),
        ("query", None, None, False, "/x?c=false"),
        ("query", None, None, None, "/x"),
        ("query", None, None, LIST, "/x?c=a&c=b%2Cc"),
        ("query", None, None, OBJECT, "/x?R=1&G=true"),
        ("query", "form", False, LIST, "/x?c=a,b%2Cc"),
        ("query", "form", False, OBJECT, "/x?c=R,1,G,true"),
        ("query", "spaceDelimited", False, LIST, "/x?c=a%20b%2Cc"),
        ("query", "pipeDelimited", None, LIST, "/x?c=a%7Cb%2Cc"),
        ("query", "deepObject", True, OBJECT, "/x?c%5BR%5D=1&c%5BG%5D=true"),
    ],
)
async def test_each_style_of_parameter(place, style, explode, value, expected):
    more = {key: given for key, given in {"style": style, "explode": explode}.items() if given is not None}
    document = one(parameter("c", place, {}, **more), path="/{c}" if place == "path" else "/x")
    assert (await sent_by(document, {"c": value})).target == expected


async def test_json_in_a_query_and_reserved_characters():
    document = one({"name": "f", "in": "query", **body(record())}, parameter("p", allowReserved=True), path="/x?v=1#a")
    sent = await sent_by(document, {"f": {"a": 1}, "p": "a/b&c#"})
    assert sent.target == "/x?v=1&f=%7B%22a%22%3A1%7D&p=a/b%26c%23"


async def test_a_query_that_the_address_fixes_is_not_overridden():
    document = one(parameter("version", required=True), path="/x?version=1")
    assert (await sent_by(document, {"version": "2"})).target == "/x?version=1"


async def test_parameters_with_one_name_stay_apart():
    clashing = [parameter("id", "path"), parameter("id"), parameter("id_query"), parameter("body")]
    document = one(*clashing, parameter("id", "header"), path="/{id}", method="put", request=body(STRING))
    sent = await sent_by(document, {"id": "1", "id_query_query": "2", "id_query": "3", "body_query": "4", "body": "5"})
    assert (sent.target, sent.body, sent.headers.get("id")) == ("/1?id=2&id_query=3&body=4", b'"5"', None)


@pytest.mark.parametrize(
    "value",
    ["", ".", "..", "../a", "a/../..", "..\\a", "%2e%2e", "%252e%252e%252fa", "..;a", "/a", "a/", ".. ", "\ud800"],
)
async def test_no_value_climbs_out_of_its_segment(value):
    said = await refused(one(path="/notes/{name}/text"), {"name": value})
    assert any(cause in said for cause in ("cannot be empty", "surrogate", "JSON"))


async def test_values_cannot_combine_into_a_climb():
    assert "cannot be empty" in await refused(one(parameter("a", "path", style="label"), path="/x/{a}"), {"a": "."})
    assert "cannot be empty" in await refused(one(path="/x/{a}{b}"), {"a": ".", "b": "."})


async def test_a_slash_is_encoded_and_never_spells_another_operations_path():
    document = one(path="/files/{name}")
    document["paths"]["/files/{name}/keys"] = {"get": {}}
    assert (await sent_by(document, {"name": "docs/a.md"})).target == "/files/docs%2Fa.md"
    assert "another operation" in await refused(document, {"name": "a/keys"}, operations=["act"])


async def test_no_value_changes_the_host():
    async with listening() as other:
        host = other.url.removeprefix("http://")
        assert (await sent_by(one(path="{a}"), {"a": f"@{host}"})).target == f"/%40{host.replace(':', '%3A')}"
        assert "cannot be empty" in await refused(one(path="/{a}"), {"a": f"/{host}"})
    assert other.requests == []


async def test_an_overlong_address_is_refused():
    assert "more than 32,000" in await refused(one(parameter("q")), {"q": "a" * 70_000})


async def test_headers_cookies_and_security_parameters_are_not_the_models():
    hidden = [parameter("As", "header"), parameter("who", "cookie"), parameter("sudo"), parameter("access_token")]
    version = parameter("Api-Version", "header", {"enum": ["2"]}, required=True)
    document = one(*hidden, version, parameter("filter", schema={"type": "object"}), securitySchemes=KEYS)
    assert list(tools(document)["act"].parameters["properties"]) == ["filter"]
    assert (await sent_by(document, {})).headers["api-version"] == "2"
    for name in ("sudo", "SUDO", "sudo[]", "access_token", "_method"):
        assert "not yours to set" in await refused(document, {"filter": {name: "root"}})


@pytest.mark.parametrize("media_type", [FORM, MULTIPART])
@pytest.mark.parametrize("value", [{"sudo": "root"}, {"spread": {"sudo": "root"}}, {"spread": {"a": [], "sudo": [1]}}])
async def test_a_form_cannot_carry_a_security_parameter(media_type, value):
    request = body(record(sudo=STRING, spread={}), media_type, encoding={"spread": {"explode": True}})
    document = one(method="post", request=request, securitySchemes=KEYS)
    assert list(tools(document)["act"].parameters["properties"]["body"]["properties"]) == ["spread"]
    assert "not yours to set" in await refused(document, {"body": value})


async def test_json_is_preferred_and_keeps_its_nulls():
    request = {"content": {kind: {"schema": record()} for kind in ("application/xml", FORM, "application/a+json")}}
    sent = await sent_by(one(method="patch", request=request), {"body": {"é": None}})
    assert (sent.headers["content-type"], sent.body.decode()) == ("application/a+json", '{"é":null}')


async def test_a_nested_form_is_written_with_brackets():
    deep = {"style": "deepObject", "explode": True}
    request = body(record(), FORM, encoding={"expand": deep, "off": deep, "raw": {"contentType": "application/json"}})
    value = {
        "items": [{"price": {"id": 5}}],
        "meta": {"a": True},
        "expand": ["x"],
        "off": [],
        "tag": [1, 2],
        "raw": [1],
    }
    sent = await sent_by(one(method="post", request=request), {"body": value})
    assert sent.headers["content-type"] == FORM
    assert unquote(sent.body) == "items[0][price][id]=5&meta[a]=true&expand[0]=x&off=&tag=1&tag=2&raw=[1]"


def parts_of(sent):
    head = f"Content-Type: {sent.headers['content-type']}\r\n\r\n".encode()
    return [
        (part.get_param("name", header="content-disposition"), part.get_filename(), part.get_payload(decode=True))
        for part in message_from_bytes(head + sent.body, policy=policy.HTTP).iter_parts()
    ]


UPLOADS = posting(record(scans={"type": "array", "items": ref("File")}), MULTIPART, File=BINARY)


async def test_a_multipart_form_has_fields_and_files():
    value = {"scans": ["one", {"name": 'a"\r\n.csv', "text": "é"}], "about": {"a": 1}, "n": 2}
    sent = await sent_by(UPLOADS, {"body": value}, headers={"Content-Type": "application/json"})
    assert parts_of(sent) == [
        ("scans", "file.txt", b"one"),
        ("scans", "a%22%0D%0A.csv", "é".encode()),
        ("about", None, b'{"a":1}'),
        ("n", None, b"2"),
    ]


async def test_a_files_name_is_never_a_path_on_disk():
    assert "has no file named" in await refused(UPLOADS, {"body": {"scans": [{"file": __file__}]}})


@pytest.mark.parametrize(
    ("media_type", "schema", "value"),
    [("text/csv", STRING, "é"), ("application/xml", {}, "é"), ("application/octet-stream", BINARY, {"text": "é"})],
)
async def test_a_body_of_text_or_bytes_is_sent_as_it_is(media_type, schema, value):
    sent = await sent_by(posting(schema, media_type), {"body": value})
    assert (sent.headers["content-type"], sent.body.decode()) == (media_type, "é")


def swagger(*parameters, **more):
    operation = {"operationId": "act", "parameters": list(parameters)}
    return {"swagger": 2.0, "basePath": "/v2", "paths": {"/x": {"post": operation}}, **more}


@pytest.mark.parametrize(
    ("form", "expected"),
    [(None, "c=a,b"), ("ssv", "c=a b"), ("tsv", "c=a\tb"), ("pipes", "c=a|b"), ("multi", "c=a&c=b")],
)
async def test_swaggers_collections(form, expected):
    declared = {"name": "c", "type": "array", "items": STRING, "collectionFormat": form, "required": True}
    document = swagger(declared | {"in": "query"}, declared | {"in": "formData"})
    sent = await sent_by(document, {"c": ["a", "b"], "body": {"c": ["a", "b"]}})
    assert (unquote(sent.target), unquote(sent.body)) == (f"/v2/x?{expected}", expected)


async def test_swaggers_bodies():
    note = {"name": "note", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Note"}}
    document = swagger(note, definitions={"Note": record("text", text=STRING)})
    assert (await sent_by(document, {"body": {"text": "a"}})).body == b'{"text":"a"}'
    assert "'body' is a required property" in await refused(document, {})
    document = swagger({"name": "scan", "in": "formData", "type": "file"}, {"name": "n", "in": "formData"})
    sent = await sent_by(document, {"body": {"scan": "a", "n": "é"}})
    assert parts_of(sent) == [("scan", "file.txt", b"a"), ("n", None, "é".encode())]


async def test_the_address_comes_from_base_url_or_the_document():
    async with listening() as api:
        variable = {"url": api.url + "/{v}/", "variables": {"v": {"default": "v3"}}}
        for document, base_url in [
            (one() | {"servers": [variable]}, None),
            (swagger(host=api.url.removeprefix("http://"), schemes=["http"]), None),
            (one() | {"servers": [variable]}, api.url),
            (one() | {"servers": [{"url": "/api"}]}, api.url),
            (one() | {"servers": [{"url": "/api"}]}, f"{api.url}/own/?key=1"),
        ]:
            async with Toolbox(skills=[OpenAPI(document, base_url=base_url)]) as toolbox:
                await ask(toolbox, "act")
    assert [sent.target for sent in api.requests] == ["/v3/x", "/v2/x", "/x", "/api/x", "/own/x?key=1"]


async def test_a_pin_fills_every_place_that_has_its_name():
    places = [
        parameter("org_id", "path"),
        parameter("org_id"),
        parameter("Org-Id", "header"),
        parameter("orgId", "cookie"),
    ]
    schema = record("org_id", org_id=STRING, lines={"type": "array", "items": ref("Order")})
    document = one(*places, path="/{org_id}", method="post", request=body(ref("Order")), schemas={"Order": schema})
    assert "org" not in json.dumps(tools(document, pin={"org_id": org})["act"].parameters).lower()
    sent = await sent_by(
        document, {"body": {"lines": [{"lines": [{}]}]}}, pin={"org_id": org}, headers={"Cookie": "a=b"}
    )
    assert (sent.target, sent.headers["org-id"], sent.headers["cookie"]) == (
        "/acme?org_id=acme",
        "acme",
        "orgId=acme; a=b",
    )
    own = {"org_id": "acme"}
    assert json.loads(sent.body) == own | {"lines": [own | {"lines": [own]}]}
    assert json.loads((await sent_by(document, {}, pin={"org_id": org})).body) == own


@pytest.mark.parametrize(
    "forged",
    [{"body": {"org_id": "b"}}, {"body": {"a": [{"ORGID": "b"}]}}, {"body": {"org_id[]": "b"}}, {"q": {"org_id": "b"}}],
)
async def test_the_model_cannot_send_a_pinned_name_in_an_open_object(forged):
    document = one(parameter("q", schema={}), path="/{org_id}", method="post", request=body({}))
    assert "not yours to set" in await refused(document, forged, pin={"org_id": org})


async def test_a_pin_goes_only_into_the_alternative_that_was_chosen():
    document = posting({"oneOf": [record("team", "org_id", team=STRING, org_id=STRING), record("user", user=STRING)]})
    for value, added in [({"team": "a"}, {"org_id": "acme"}), ({"user": "a"}, {})]:
        assert json.loads((await sent_by(document, {"body": value}, pin={"org_id": org})).body) == value | added


async def test_a_near_miss_in_a_body_withholds_the_tool_until_it_is_settled(caplog):
    document = one(path="/{org_id}", method="post", request=body(record(org=STRING)))
    assert tools(document, pin={"org_id": org}) == {}
    assert len(caplog.records) == 1
    assert "resembles a pinned one" in caplog.text
    for choice, value, expected in [(None, {"org": "free"}, b'{"org":"free"}'), (org, {}, b'{"org":"acme"}')]:
        assert (await sent_by(document, {"body": value}, pin={"org_id": org, "act": {"org": choice}})).body == expected


async def test_a_pin_gives_a_key_that_goes_in_the_query_and_never_leaves_it_out():
    document = one(securitySchemes=KEYS)
    assert (await sent_by(document, {}, pin={"sudo": token})).target == "/x?sudo=token-of-acme"
    assert "No value is known for `sudo`" in await refused(document, {}, pin={"sudo": lambda: None})


@pytest.mark.parametrize(
    ("other", "method", "value", "is_refused"),
    [
        ("/notes/all", "delete", "all", True),
        ("/notes/{id}:purge", "delete", "7:purge", True),
        ("/notes/{id}.{format}", "delete", "7.json", True),
        ("/notes/{id}.{format}", "delete", "7", False),
        ("/notes/all", "get", "all", False),
        ("/{kind}/all", "delete", "all", False),
    ],
)
async def test_a_value_cannot_spell_a_more_exact_path_of_the_same_method(other, method, value, is_refused):
    document = one(parameter("id", "path"), path="/notes/{id}", method="delete")
    document["paths"][other] = {method: {"operationId": "other"}}
    if is_refused:
        assert "another operation" in await refused(document, {"id": value}, operations=["act"])
    else:
        assert (await sent_by(document, {"id": value}, operations=["act"])).target == f"/notes/{value}"


@pytest.mark.parametrize("name", ["filter[org_id]", "filter.orgId", "org_id[]", "org_id[ne]"])
async def test_a_parameter_that_holds_a_pinned_name_is_never_left_to_the_model(name, caplog):
    document = one(parameter(name), parameter("org_id"))
    document["paths"]["/y"] = {"get": {"operationId": "other", "parameters": [parameter("org_id")]}}
    assert list(tools(document, pin={"org_id": org})) == ["other"]
    assert "holds a pinned name" in caplog.text
    assert (
        unquote((await sent_by(document, {}, pin={"org_id": org, name: org})).target) == f"/x?{name}=acme&org_id=acme"
    )
    assert list(tools(document, pin={"org_id": org, "act": {name: None}})["act"].parameters["properties"]) == [name]


async def test_a_pinned_key_of_a_security_scheme_is_a_secret():
    async def echo(request):
        return reply({"next": request.target})

    document = one(securitySchemes={"key": {"type": "apiKey", "in": "query", "name": "api_key"}})
    async with connected(document, echo, pin={"api_key": lambda: "a-key-of-acme"}) as (view, _):
        assert (await view.call("act")).content == '{"next":"/x?api_key=[hidden]"}'


async def test_a_patch_is_sent_as_a_type_that_takes_an_object_whatever_the_headers_say():
    kinds = ["application/json-patch+json", "application/merge-patch+json"]
    document = one(method="patch", request={"content": {kind: {"schema": {"type": "object"}} for kind in kinds}})
    sent = await sent_by(document, {"body": {"a": 1}}, headers={"Content-Type": "application/json"})
    assert sent.headers["content-type"] == kinds[1]


@pytest.mark.parametrize("key", ["org.id", "org id", "org[id", "org.id[]", "org_id__in", "org_id:ne", "a[org][id]"])
async def test_a_pinned_name_is_refused_as_any_server_would_read_it(key):
    document = one(parameter("org_id"), parameter("more", schema={"type": "object"}))
    assert "not yours to set" in await refused(document, {"more": {key: "other"}}, pin={"org_id": org})

    document["paths"]["/y"] = {"get": {"operationId": "other", "parameters": [parameter(key)]}}
    assert list(tools(document, pin={"org_id": org})) == ["act"]


@pytest.mark.parametrize("key", ["api.key", "api key", "api[key", ".method", " _method"])
async def test_a_reserved_name_is_refused_as_php_would_read_it(key):
    schemes = {"key": {"type": "apiKey", "in": "query", "name": "api_key"}}
    document = one(method="post", request=body({"type": "object"}, FORM), securitySchemes=schemes)
    assert "not yours to set" in await refused(document, {"body": {key: "other"}})


async def test_a_name_that_only_contains_a_pinned_one_is_the_models():
    document = one(parameter("org_id"), parameter("more", schema={"type": "object"}))
    sent = await sent_by(document, {"more": {"parent_org_id": 1, "org.name": 2}}, pin={"org_id": org})
    assert sent.target == "/x?org_id=acme&parent_org_id=1&org.name=2"


FILTER = record(org_id={}, city=STRING)


@pytest.mark.parametrize("nothing", [None, "", []], ids=repr)
@pytest.mark.parametrize(
    "document",
    [
        one(parameter("org_id")),
        one(parameter("org_id", "header")),
        one(parameter("filter", schema=FILTER)),
        one(parameter("filter", schema=FILTER, style="deepObject")),
        posting(FILTER, FORM),
        posting(FILTER, MULTIPART),
    ],
)
async def test_an_empty_pin_fails_the_call_wherever_it_would_look_left_out(document, nothing):
    assert "No value is known for `org_id`" in await refused(document, {}, pin={"org_id": lambda: nothing})


async def test_a_pin_in_json_may_be_empty_but_not_none():
    assert (await sent_by(posting(FILTER), {}, pin={"org_id": lambda: ""})).body == b'{"org_id":""}'
    assert "No value is known for `org_id`" in await refused(posting(FILTER), {}, pin={"org_id": lambda: None})


@pytest.mark.parametrize(
    ("document", "name", "value"),
    [
        (one(securitySchemes={"k": {"type": "apiKey", "in": "header", "name": "Key"}}), "Key", "Token a-key-of-acme"),
        (one(parameter("Authorization", "header")), "Authorization", "Bearer a-key-of-acme"),
        (one(parameter("X-Api-Key", "header")), "X-Api-Key", "a-key-of-acme"),
        (one(parameter("session", "cookie")), "session", "a-key-of-acme"),
    ],
)
async def test_a_pinned_header_is_as_secret_as_one_in_headers(document, name, value):
    async with connected(document, reply(["a-key-of-acme"]), pin={name: lambda: value}) as (view, _):
        assert (await view.call("act")).content == '["[hidden]"]'


async def test_the_tenants_own_id_in_a_pinned_header_is_no_secret():
    async with listening(reply(["acme-corporation"])) as api:
        skill = OpenAPI(one(parameter("X-Org", "header")), base_url=api.url, pin={"X-Org": org})
        async with Toolbox(skills=[skill], scopes=[org.bind("acme-corporation")]) as toolbox:
            assert (await toolbox.call("act")).content == '["acme-corporation"]'


@pytest.mark.parametrize("name", ["project__key", "project.key", "dc:key", "project[key]"])
async def test_a_name_that_only_ends_with_a_reserved_one_is_the_models(name):
    schemes = {"key": {"type": "apiKey", "in": "query", "name": "key"}}
    document = one(parameter("more", schema={"type": "object"}), securitySchemes=schemes)
    assert (await sent_by(document, {"more": {name: "ABC"}})).target.endswith("=ABC")
    assert "not yours to set" in await refused(document, {"more": {"key.project": "ABC"}})
