"""`Fallback`, with scripted models unless a test needs the wire."""

import pytest

from skills_di import IgnoreDepends, Implicit, SkillsAgent
from skills_di.agent.choice import server_of
from skills_di.errors import DeclarationError, ModelError, UnboundError
from skills_di.messages import ModelRequest
from skills_di.models import Fallback, OpenAIChat
from skills_di.models.fallback import reply_through
from skills_di.testing import ScriptedModel

HELLO = ModelRequest(messages=[{"role": "user", "content": "Hello"}])
payer = Implicit[str]("fallback_payer", identity=True)


def payers_key(name: str = IgnoreDepends(payer)) -> str:
    return f"key-of-{name}"


@pytest.mark.parametrize("status", [None, 401, 402, 403, 408, 409, 429, 500, 503, 529])
async def test_an_outage_moves_on_and_the_next_request_starts_at_the_first(status):
    model = Fallback(ScriptedModel(ModelError("down", status), "first"), ScriptedModel("second"))
    assert [(await model.reply(HELLO)).text for _ in range(2)] == ["second", "first"]


@pytest.mark.parametrize("error", [*(ModelError("bad", status) for status in (400, 404, 413, 422)), ValueError("bad")])
async def test_a_fault_of_the_request_or_of_the_program_does_not(error):
    with pytest.raises(type(error), match="bad"):
        await Fallback(ScriptedModel(error), spare := ScriptedModel("second")).reply(HELLO)
    assert not spare.requests


async def test_it_stays_once_text_has_been_seen():
    class Stutter:
        name = "stutter"

        async def reply(self, request, on_text=None):
            if on_text:
                on_text("Hel")
            raise ModelError("cut")

    model, seen = Fallback(Stutter(), ScriptedModel("whole")), []
    with pytest.raises(ModelError, match=r"^cut$"):
        await model.reply(HELLO, seen.append)
    assert seen == ["Hel"]
    assert (await model.reply(HELLO)).text == "whole"


async def test_when_all_fail_the_error_has_every_cause():
    model = Fallback(ScriptedModel(ModelError("down", 503)), ScriptedModel(ModelError("spent", 429)))
    with pytest.raises(ModelError, match=r"all 2 models failed. \(1\) down \(2\) spent") as caught:
        await model.reply(HELLO)
    assert caught.value.status == 429


async def test_each_real_request_is_seen_and_a_sessions_name_is_only_the_first_models():
    members = [ScriptedModel(ModelError("down")), ScriptedModel(ModelError("down")), ScriptedModel("third")]
    asked = []

    def ask(member, request, on_text):
        asked.append((member, dict(request.config)))
        return member.reply(request, on_text)

    request = ModelRequest(messages=HELLO.messages, config={"model": "big", "max_tokens": 9})
    assert (await reply_through(Fallback(Fallback(*members[:2]), members[2]), request, None, ask)).text == "third"
    assert asked == list(zip(members, [request.config, {"max_tokens": 9}, {"max_tokens": 9}], strict=True))


async def test_a_spare_models_key_is_checked_before_the_first_request():
    spare = OpenAIChat("m", base_url="http://127.0.0.1:1/v1", api_key=payers_key)
    agent = SkillsAgent(model=Fallback(first := ScriptedModel("hi"), spare))
    with pytest.raises(UnboundError, match="fallback_payer"):
        await agent.answer("Hello")
    assert not first.requests


def test_names_become_models_and_the_server_is_the_first_ones(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://127.0.0.1/v1")
    model = Fallback("a", "b")
    assert (repr(model), model.name) == ("Fallback(OpenAIChat('a'), OpenAIChat('b'))", "a")
    assert server_of(model) == ("127.0.0.1", 443)
    assert server_of(OpenAIChat("m", base_url=payers_key)) is server_of(ScriptedModel()) is None


@pytest.mark.parametrize(
    ("given", "words"), [((), "none"), ((["a"],), "a list"), (("",), "empty name"), ((payers_key,), "not loaders")]
)
def test_what_is_no_model_is_refused(given, words):
    with pytest.raises(DeclarationError, match=words):
        Fallback(*given)
