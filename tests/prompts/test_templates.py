import asyncio
import sys
from dataclasses import dataclass
from datetime import date

import pytest

from examples import templates
from skills_di import Decision, IgnoreDepends, Implicit, SkillsAgent, tool_method, view_action
from skills_di.errors import DeclarationError, MissingExtra, TemplateError, UnboundError
from skills_di.prompts import Template
from skills_di.testing import ScriptedModel

patient = Implicit[int]("patient", identity=True)
token = Implicit[str]("token", default="sk-123456789", secret=True)


@dataclass
class Visit:
    day: date
    who: int

    def cancel(self):
        raise AssertionError("a template reached a live object")


@view_action
def visits(limit: int = 2, who: int = IgnoreDepends(patient)) -> list[Visit]:
    return [Visit(date(2027, 1, day + 1), who) for day in range(limit)]


@view_action
async def echo(text: str) -> str:
    return text


async def rendered(prompt, **options):
    model = ScriptedModel("Hello.")
    options = {"tools": [visits, echo], "scopes": [patient.bind(42)]} | options
    prompt = Template(prompt) if isinstance(prompt, str) else prompt
    await SkillsAgent(model=model, prompt=prompt, **options).answer("Hi")
    return model.requests[0].system


async def test_results_are_data_for_loops_and_print_as_json():
    source = "{% for visit in visits(2) %}\n{{ visit.day }}:{{ visit.who + 1 }}\n{% endfor %}\n{{ visits(limit=1) }}"
    assert await rendered(source) == '2027-01-01:43\n2027-01-02:43\n[{"day":"2027-01-01","who":42}]'


async def test_each_session_renders_under_its_own_scope_and_variables():
    model = ScriptedModel(*[lambda request: request.system] * 10)
    prompt = Template("{{ clinic }} {{ name }} {{ visits(1)[0].who }}")
    agent = SkillsAgent(model=model, prompt=prompt, tools=[visits], variables={"clinic": "North", "name": "you"})
    sessions = [agent.session(scopes=[patient.bind(n)], variables={"name": f"p{n}"}) for n in range(10)]
    assert await asyncio.gather(*(s.answer("Hi") for s in sessions)) == [f"North p{n} {n}" for n in range(10)]


async def test_inserted_text_and_plain_prompts_are_never_rendered():
    text = "{{ visits() }} {% if %} <b>&"
    assert await rendered("{{ note }}|{{ echo(note) }}", variables={"note": text}) == f"{text}|{text}"
    assert await rendered("{{ 1 }}", personality=text) == f"1\n\n{text}"
    assert await rendered("{{ echo('[1, 2]') | length }}") == "6"


async def test_own_tools_are_not_offered_to_the_model():
    model = ScriptedModel("Hello.")
    agent = SkillsAgent(model=model, prompt=Template("{{ echo('hi') }}", tools=[echo]))
    await agent.answer("Hi")
    assert (model.requests[0].system, model.requests[0].tools) == ("hi", ())
    assert "no tool named" in (await agent.toolbox.call("echo", {"text": "x"})).content


async def test_an_unbound_dependency_of_an_own_tool_is_explained():
    with pytest.raises(UnboundError, match="patient"):
        await rendered(Template("{{ visits() }}", tools=[visits]), tools=[], scopes=None)


async def test_secrets_are_hidden_before_a_filter_can_disguise_them():
    @view_action
    def settings(key: str = IgnoreDepends(token)) -> dict:
        return {"key": key}

    template = Template("{{ settings().key | upper }} {{ note | upper }}", tools=[settings])
    assert await rendered(template, variables={"note": "sk-123456789"}) == "[HIDDEN] [HIDDEN]"


async def test_policy_and_log_apply():
    entries = []
    log = type("Log", (), {"record": staticmethod(entries.append)})()
    template = Template("{{ visits(1) }}", tools=[visits])
    await rendered(template, tools=[], log=log)
    assert [(entry.tool, entry.arguments) for entry in entries] == [("visits", {"limit": 1})]
    with pytest.raises(TemplateError, match="Shut"):
        await rendered(template, tools=[], policy=lambda call: Decision.deny("Shut."))


async def test_a_template_cannot_write_or_skip_an_approval():
    ran = []
    book = tool_method(lambda: ran.append(1), name="book")
    peek = view_action(lambda: ran.append(1), name="peek", approval=True)
    with pytest.raises(TemplateError, match="view actions only"):
        await rendered("{{ book() }}", tools=[book])
    with pytest.raises(DeclarationError, match="view actions only"):
        Template("", tools=[book])
    with pytest.raises(TemplateError, match="needs approval"):
        await rendered("{{ peek() }}", tools=[peek])
    assert ran == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\n{{ nmae }}", "line 2 .* no variable `nmae`. The nearest: `name`"),
        ("{{ echo(nmae) }}", "no variable `nmae`"),
        ("{{ vists() }}", "no view action `vists`. The nearest: `visits`"),
        ("{{ visits()[0].dya }}", "no key `dya`. The nearest: `day`"),
        ("{{ visit['dya'] }}", "no key `dya`. The nearest: `day`"),
        ("{{ visit['items'] }}", "no key `items`"),
        ("{{ visit.cancel() }}", "no key `cancel`"),
        ("{{ visits()[0].cancel() }}", "no key `cancel`"),
        ("{{ visits(who=1) }}", "Unknown argument: `who`"),
        ("{{ visits(1, 2) }}", "at most 1 argument"),
        ("{{ visits('many') }}", "limit: Input should be a valid integer"),
        ("{{ connection }}", "`connection` .* no JSON form"),
        ("{{ name.upper }}", "cannot be printed"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{% for i in range(99999) %}{{ 'x' * 99 }}{% endfor %}", "longer than the limit"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ echo('') }}{{ echo.__globals__ }}", "unsafe"),
        ("{{ echo('') }}{{ echo.args }}", "no attribute 'args'"),
        ("{{ echo('') }}{{ (echo | attr('__closure__'))[0] }}", "unsafe"),
        ("{{ '{0.__class__}'.format(name) }}", "unsafe"),
        ("{{ visit.clear() }}", "unsafe"),
        ("{{ lipsum.__globals__ }}", "no variable `lipsum`"),
    ],
)
async def test_what_cannot_be_rendered_is_explained(source, message):
    variables = {"name": "Ada", "visit": Visit(date(2027, 1, 1), 1), "connection": object()}
    with pytest.raises(TemplateError, match=message):
        await rendered(source, variables=variables)


async def test_a_failed_tool_is_the_cause_and_the_session_goes_on():
    outcomes = [RuntimeError("down"), "up"]

    @view_action
    def status() -> str:
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    agent = SkillsAgent(model=ScriptedModel(lambda r: r.system), prompt=Template("{{ status() }}", tools=[status]))
    with pytest.raises(TemplateError, match="`status`: the tool failed") as raised:
        await agent.answer("Hi")
    assert isinstance(raised.value.__cause__, RuntimeError)
    assert agent.default_session.messages == []
    assert await agent.answer("Hi") == "up"


async def test_no_name_is_reserved_and_a_variable_may_be_optional():
    variables = {"range": "far", "echo": "loud", "order": {"items": [1]}}
    source = "{{ range }} {{ echo }} {{ order.items }} {{ tone | default('calm') }} {{ order.note is defined }}"
    assert await rendered(source, variables=variables) == "far loud [1] calm False"


def test_a_prompt_as_a_tool_asks_for_its_variables_alone():
    prompt = Template("{% set n = 1 %}{% for i in range(n) %}{{ echo(city) }} {{ tone }}{% endfor %}", tools=[echo])
    tool = SkillsAgent(model=ScriptedModel(), prompt=prompt, variables={"tone": "calm"}).as_tool()
    assert list(tool.parameters["properties"]) == ["city"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("ok\n{% if %}", "line 2"),
        ("{{ x | nonsense }}", "nonsense"),
        ("{% include 'other.txt' %}", "cannot load another"),
        (None, "is text"),
        pytest.param("{{" + "(" * 5000 + "1" + ")" * 5000 + "}}", "too deeply", id="deep"),
    ],
)
def test_bad_source_is_refused_when_declared(source, message):
    with pytest.raises(DeclarationError, match=message):
        Template(source)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(MissingExtra, match=r"\[templates\]"):
        Template("")


async def test_the_example_gives_each_customer_their_own_prompt(capsys):
    await templates.main()
    ada, ben = capsys.readouterr().out.split("Scripted model, to Ben: ")
    assert "Be warm. Never promise a date.\n- Open ticket: late parcel\n- Open ticket: wrong size\n" in ada
    assert ben == "You work for Acme. Be brief. Never promise a date.\n- Open ticket: refund\n\n"
