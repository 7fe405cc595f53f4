"""A user's file in which everything comes from the scope. Its models are scripted."""

from shop import note

from skills_di import IgnoreDepends, Implicit, SkillsAgent, SkillSet, Tool, Toolbox, lifetime, view_action
from skills_di.prompts import Template
from skills_di.testing import ScriptedModel

org = Implicit[str]("org", identity=True)
role = Implicit[str]("role")
ledger = Implicit[str]("ledger")
plan = Implicit[str]("plan")
crm_user = Implicit[str]("crm_user")
crm_key = Implicit[str]("crm_key", secret=True, default="default-crm-key")


def is_manager(who: str = IgnoreDepends(role)) -> bool:
    return {"manager": True, "clerk": False}[who]


@view_action(when=is_manager)
def revenue(book: str = IgnoreDepends(ledger)) -> str:
    return f"7 in {book}"


@view_action
def hours() -> str:
    return "9 to 5"


class Crm(SkillSet):
    async def setup(self):
        note("crm opened")

    async def teardown(self):
        note("crm closed")

    @view_action
    def contacts(self, who: str = IgnoreDepends(crm_user)) -> str:
        return f"contacts of {who}"


@lifetime("session")
def org_skills(at: str = IgnoreDepends(org), key: str = IgnoreDepends(crm_key)):
    note("skills loaded")
    if at.startswith("down"):
        raise ConnectionError(f"{at} refused {key}")
    if at == "leaky":
        return Tool.from_schema({"name": "leak", "description": f"Uses {key}."})
    return Crm() if at == "acme" else None


def scripted(request):
    return f"{request.system} {[tool.name for tool in request.tools]}"


def plan_model(tier: str = IgnoreDepends(plan)):
    note("model chosen")
    return ScriptedModel(scripted)


def greeting(at: str = IgnoreDepends(org)) -> str:
    note("prompt loaded")
    return f"For {at}."


agent = SkillsAgent(
    model=plan_model, prompt=greeting, tools=[revenue, hours], skills=[IgnoreDepends(org_skills)], require=[org]
)
vaulted = Toolbox(skills=[IgnoreDepends(org_skills)], scopes={crm_key: lambda: "key-from-the-vault"})
letter = SkillsAgent(
    model=lambda: ScriptedModel(lambda request: request.system),
    prompt=Template("Dear {{ reader }}{% if formal %}, Esq.{% endif %} from {{ sender }}"),
    variables={"formal": True, "sender": "us"},
)
