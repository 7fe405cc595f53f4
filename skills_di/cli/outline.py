"""Drawing what `inspect` found. The layout is the same in a pipe, with no colour and no wrapping."""

from typing import Any

from skills_di.cli.escaping import literal, shortened
from skills_di.cli.reporting import option_for
from skills_di.cli.terminal import Screen

Json = dict[str, Any]
Parts = list[str | tuple[str, str]]
_MARGIN = len("  approval  ")


def draw(report: Json, screen: Screen) -> None:
    offer = report.get("offer")
    for tool in report["tools"]:
        _tool(tool, screen, *_standing(tool, offer))
        screen.say()
    if not report["tools"] and offer is None:
        screen.say("No tools are on offer.")
    for tool in report["template_tools"]:
        _tool(tool, screen, "for templates only")
        screen.say()
    if report["policy"]:
        screen.say(("policy", "bold"), f" {report['policy']['name']}")
        _section("hidden", report["policy"]["inputs"], {}, screen)
        screen.say()
    _from_the_scope(report, screen)
    if offer is not None:
        _offer(offer, screen)
    _implicits(report["implicits"], screen)


def _standing(tool: Json, offer: Json | None) -> list[str]:
    shelved = ["listed once found"] if tool.get("shelved") else []
    if tool.get("scoped"):
        return ["from a loader", *shelved]
    is_withheld = offer is not None and offer["tools"] is not None and tool["name"] not in offer["tools"]
    return ["not offered"] if is_withheld else shelved


def _from_the_scope(report: Json, screen: Screen) -> None:
    trees: list[tuple[str, Json]] = [
        (name, report[name]) for name in ("model", "prompt", "personality", "reviewers") if name in report
    ]
    trees += [(name, tree) for name in ("skills", "shelves", "require") for tree in report.get(name, ())]
    if trees:
        screen.say(("from the scope", "bold"))
        margin = max(_MARGIN, *(len(name) + 4 for name, _ in trees))
        for name, tree in trees:
            _tree(name, tree, margin, screen)
        screen.say()


def _tree(title: str, loader: Json, margin: int, screen: Screen) -> None:
    screen.say((f"  {title}".ljust(margin), "magenta"), *_loader(loader), hang=margin + 4)
    _inputs(loader, " " * margin, screen)


def _offer(offer: Json, screen: Screen) -> None:
    screen.say(("offered", "bold"))
    if offer["tools"] is None:
        # Each line is indented, so that an error's text cannot pass for another part of the outline.
        for line in f"cannot tell: {offer['problem']}".split("\n"):
            screen.say((f"  {line}", "yellow"), hang=2)
    else:
        screen.say(f"  {', '.join(offer['tools']) or 'no tools'}", hang=2)
    screen.say()


def _tool(tool: Json, screen: Screen, *notes: str) -> None:
    traits = ["writes" if tool["writes"] else "reads", *notes]
    decisions = {name: tool[name] for name in ("approval", "review") if tool.get(name)}
    traits += [f"needs {name}" if how is True else f"needs {name} if {how['name']}" for name, how in decisions.items()]
    if "hands_off_to" in tool:
        traits.append(f"hands off to {tool['hands_off_to']}")
    if not tool["has_handler"]:
        traits.append("no handler")
    summary = " ".join(tool["description"].split("\n\n")[0].split())
    kind = (f" ({', '.join(traits)})", "yellow" if tool["writes"] else "green")
    screen.say((tool["name"], "bold"), kind, f"  {summary}", hang=2)
    if tool.get("when") is False:
        screen.say(("  when".ljust(_MARGIN), "magenta"), "never")
    elif "when" in tool:
        _tree("when", tool["when"], _MARGIN, screen)
    properties = tool["schema"].get("properties", {})
    _section("visible", [p for p in tool["parameters"] if p["visible"]], properties, screen)
    _section("hidden", [p for p in tool["parameters"] if not p["visible"]], {}, screen)
    for name, how in decisions.items():
        _section(name, [] if how is True else how["inputs"], {}, screen)
    _section("inner", tool["inner"], {}, screen)


def _section(title: str, parameters: list[Json], properties: Json, screen: Screen) -> None:
    for index, parameter in enumerate(parameters):
        label = f"  {'' if index else title}".ljust(_MARGIN), "cyan" if title == "visible" else "magenta"
        parts: Parts = [label, parameter["name"], (f": {parameter['type']}", "dim")]
        schema = properties.get(parameter["name"])
        if loader := parameter["loader"]:
            parts += [" <- ", *_loader(loader)]
        elif isinstance(schema, dict) and "default" in schema:
            parts.append(f" = {shortened(literal(schema['default']), 40)}")
        elif not parameter["required"]:
            parts.append((" (optional)", "dim"))
        screen.say(*parts, hang=_MARGIN + 4)
        _inputs(loader or {}, " " * _MARGIN, screen)


def _inputs(loader: Json, indent: str, screen: Screen) -> None:
    inputs = loader.get("inputs", [])
    for use in inputs:
        last = use is inputs[-1]
        fork, stem = ("`- ", "|  ") if screen.options.ascii_only else ("└─ " if last else "├─ ", "│  ")
        name = f"{use['name']} <- " if use["name"] else ""
        screen.say((indent + fork, "dim"), name, *_loader(use["loader"]), hang=len(indent) + 5)
        _inputs(use["loader"], indent + ("   " if last else stem), screen)


def _loader(loader: Json) -> Parts:
    if loader["kind"] == "argument":
        return ["the argument ", (loader["name"], "cyan")]
    if loader["kind"] == "request":
        return [("the HTTP request", "red"), ("  [override this dependency]", "dim")]
    notes: list[tuple[str, str]] = [(flag, "dim") for flag in ("identity", "secret") if loader.get(flag)]
    if "lifetime" in loader:
        notes.append((f"one per {loader['lifetime']}", "dim"))
    if "replacement" in loader:
        notes.append((f"{loader['by']} overrides it with {loader['replacement']}", "yellow"))
    if loader.get("state") == "unbound":
        notes.append(("unbound", "red"))
    parts: Parts = [(loader["name"], "bold"), "" if loader["kind"] == "implicit" else "()"]
    for index, note in enumerate(notes):
        parts += [(", " if index else "  [", "dim"), note]
    return [*parts, ("]" if notes else "", "dim")]


def _implicits(implicits: list[Json], screen: Screen) -> None:
    names = [f"  {implicit['name']}: {implicit['type']}" for implicit in implicits]
    width = min(max(map(len, names), default=0), 32) + 2
    screen.say(("implicits", "bold"), "" if implicits else ": none")
    for name, implicit in zip(names, implicits, strict=True):
        head, _, kind = f"{name}  ".ljust(width).partition(":")
        screen.say(head, (f":{kind}", "dim"), *_state(implicit), hang=width)


def _state(implicit: Json) -> Parts:
    name, state = implicit["name"], implicit["state"]
    if state == "unbound":
        option = option_for(name, secret=implicit["secret"])
        return [("unbound", "red"), (f"  (give it with {option})", "dim")]
    withheld = "[hidden]" if implicit["secret"] else "..."
    value = shortened(literal(implicit["value"]), 60) if "value" in implicit else withheld
    source = {"default": "default", "bound": "bound by {by}", "loaded": "overridden by {by}"}[state]
    return [value, (f"  ({source.format_map(implicit)})", "dim")]
