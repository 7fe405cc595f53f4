import asyncio
import json

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent, Toolbox, scope
from skills_di.errors import DeclarationError, TemplateError
from skills_di.prompts import Snippets, Template
from skills_di.testing import ScriptedModel

TEXTS = {"tone": "Be calm {{ 1 }}.", "mail": {"sign_off": "Grüße"}}
TOML = 'tone = "Be calm {{ 1 }}."\n\n[mail]\nsign_off = "Grüße"\n'
style = Snippets("style", TEXTS)


def agent(source='{{ style("tone") }} {{ style("mail.sign_off") }}', **options):
    model = ScriptedModel(*[lambda request: request.system] * 10)
    return SkillsAgent(model=model, prompt=Template(source, tools=[style]), **options)


async def test_a_snippet_is_inserted_as_text():
    assert await agent().answer("Hi") == "Be calm {{ 1 }}. Grüße"


async def test_overrides_are_layered_by_key_and_stay_in_their_scope():
    shared = agent(scopes=[style.bind({"tone": "Agent."})])
    sessions = [shared.session(scopes=[style.bind({"mail.sign_off": f"Bye {n}"})]) for n in range(5)]
    assert await asyncio.gather(*(s.answer("Hi") for s in sessions)) == [f"Agent. Bye {n}" for n in range(5)]
    with scope(style.bind({"tone": "Caller.", "mail": {"sign_off": "Ciao"}})):
        assert await shared.answer("Hi") == "Agent. Ciao"
    assert await shared.answer("Hi") == "Agent. Grüße"


async def test_overrides_may_come_from_a_loader():
    tenant = Implicit[str]("tenant", identity=True)

    async def branding(name: str = IgnoreDepends(tenant)):
        return {"tone": f"Speak for {name}."}

    session = agent(scopes=[style.bind(branding)]).session(scopes=[tenant.bind("Acme")])
    assert await session.answer("Hi") == "Speak for Acme. Grüße"


async def test_a_missing_key_names_the_nearest():
    with pytest.raises(TemplateError, match=r"no snippet `tonne`\. The nearest: `tone`"):
        await agent('{{ style("tonne") }}').answer("Hi")
    with pytest.raises(DeclarationError, match=r"no snippet `tonne`\. The nearest: `tone`"):
        style.bind({"tonne": "Loud."})


async def test_a_model_may_be_offered_snippets():
    box = Toolbox(tools=[style], read_only=True)
    assert style.parameters["properties"] == {"key": {"type": "string", "description": "One of: mail.sign_off, tone."}}
    assert (await box.call("style", {"key": "mail.sign_off"})).content == "Grüße"


def test_the_version_covers_the_texts_in_any_order():
    assert Snippets("style", dict(reversed(TEXTS.items()))).version == style.version
    assert Snippets("style", TEXTS | {"tone": "Be loud."}).version != style.version


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_are_read_as_any_editor_saves_them(tmp_path, encoding, newline):
    for name, text in [("style.toml", TOML), ("style.JSON", json.dumps(TEXTS, indent=1, ensure_ascii=False))]:
        (tmp_path / name).write_text(text, encoding, newline=newline)
        assert Snippets.from_file(tmp_path / name).version == style.version


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.toml", b"tone = calm", r"a\.toml is not valid TOML.*line 1"),
        ("a.toml", b"\ntone = 'Gr\xfc\xdfe'", r"line 2 of .*Save it as UTF-8"),
        ("a.toml", b"[terms]\ndays = 30", r"`terms\.days` in the snippets in .*a\.toml .* Put it in quotes"),
        ("a.toml", b"", "empty"),
        ("a.json", b"", "where the file ends"),
        ("a.json", b"// House style\n{}", "line 1 .* has '// House style.*no comments"),
        ("a.json", b'{"tone": "a", "tone": "b"}', "'tone' appears twice"),
        ("a.json", b'{"a.b": "1", "a": {"b": "2"}}', "`a.b` appears twice"),
        ("a.json", b'["tone"]', "must map keys to text"),
        pytest.param("a.json", b"[" * 100_000, "nested too deeply", id="deep"),
        ("a.yaml", b"tone: calm", r"\.toml or \.json"),
        ("my style.json", b'{"a": "b"}', "name="),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DeclarationError, match=message):
        Snippets.from_file(tmp_path / name)


def test_a_missing_or_huge_file_is_explained(tmp_path):
    with pytest.raises(DeclarationError, match="cannot be read: No such file"):
        Snippets.from_file(tmp_path / "a.toml")
    with (tmp_path / "a.toml").open("wb") as file:
        file.truncate(17 * 1024 * 1024)
    with pytest.raises(DeclarationError, match="larger than the limit"):
        Snippets.from_file(tmp_path / "a.toml")
