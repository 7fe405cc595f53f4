"""What `inspect` finds, as JSON data. It reads graphs, and runs only the loaders that decide the offer.

A key for something that the target does not use, such as `when`, is left out.
"""

import asyncio
from collections.abc import Hashable, Iterator, Sequence
from contextlib import nullcontext
from datetime import date
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

from skills_di import Implicit
from skills_di.agent.hosting import runtime_of
from skills_di.cli.reporting import explain
from skills_di.cli.targets import Target
from skills_di.cli.type_names import schema_type, type_name
from skills_di.injection.callables import hints
from skills_di.injection.callables.signatures import EMPTY, Kind, Signature, key_of, name_of
from skills_di.injection.keepers.recipes import building_scope, recipe_for
from skills_di.injection.plans.graph import Node, Resolver, Slot, Source, same_value
from skills_di.injection.plans.injector import Purpose, reader_of
from skills_di.injection.settings import Setting
from skills_di.injection.state import Entry, Override, Scope, caster_of
from skills_di.json_values import to_json_value
from skills_di.tools.hosting import Blueprint, Offer, Use

FORMAT = 1
Json = dict[str, Any]


def report(target: Target, only: Sequence[str], runner: asyncio.Runner | None) -> Json:
    """Of the named tools, or of all if none is named. With a `runner`, the skills are set up."""
    known = target.view.catalog.declared()
    reader, runtime = _Reader(target), target.view.runtime
    # All are read: another tool's graph may show that an implicit here is part of a secret.
    tools = {name: reader.tool(tool) | _shelving(name, known) for name, tool in known.tools.items()}
    scoped = _from_the_scope(target, reader)
    if target.varies:
        deciding = [tree for key in ("require", "skills", "shelves") for tree in scoped.get(key, ())]
        offer = _offer(target, deciding + [tool["when"] for tool in tools.values() if tool.get("when")], runner)
        if isinstance(offer, str):
            scoped["offer"] = {"tools": None, "problem": offer}
            if any(known.get(name) is None for name in only):
                target.terminal.note(f"Cannot tell what is offered: {offer}")
        else:
            given = {name: tool for name, tool in offer.tools.items() if name not in tools}
            tools |= {
                name: reader.tool(tool) | _shelving(name, offer) | {"scoped": True} for name, tool in given.items()
            }
            scoped["offer"] = {"tools": [*offer.tools], "problem": None}
            known = known.with_tools(given)
    only = [target.tool(name, known).name for name in only]
    templates = runtime_of(target.agent).templates if target.agent else []
    template_tools: list[Json] = []
    for described in (reader.tool(tool) for template in templates for tool in template.tools.values()):
        if described not in (*tools.values(), *template_tools):
            template_tools.append(described)
    policy = None if runtime.policy is None else reader.hook(runtime.policy)
    found = {
        "format": FORMAT,
        "target": target.reference,
        "read_only": runtime.read_only,
        "instructions": target.toolbox.instructions,
        "tools": [tools[name] for name in only or tools],
        "template_tools": [] if only else template_tools,
        "policy": policy,
        **scoped,
        "implicits": reader.implicits(),
    }
    hidden: Json = target.terminal.secrets.hide_within(found)
    return hidden


def _shelving(name: str, offer: Offer) -> Json:
    return {"shelved": True} if name in offer.shelved else {}


def _from_the_scope(target: Target, reader: "_Reader") -> Json:
    """The arguments of the agent or toolbox that it takes from the scope."""
    found: Json = {}
    if target.agent is not None:
        agent = runtime_of(target.agent)
        if agent.model.fixed is None:
            found["model"] = reader.model(agent.model.setting)
        elif agent.model.own_settings:
            found["model"] = reader.setting(agent.model.own_settings[0])
        found |= {setting.name: reader.setting(setting) for setting in agent.prompt_loaders}
        if agent.inbox is not None and agent.inbox.condition is not None:
            found["reviewers"] = reader.setting(agent.inbox.condition.setting)
    if loaders := target.view.catalog.loaders:
        found["skills"] = [reader.setting(loader.setting) for loader in loaders]
    if settings := [each.instructions for each in target.view.catalog.declared().shelves if each.instructions]:
        found["shelves"] = [reader.setting(setting) for setting in settings]
    if required := (runtime := target.view.runtime).required:
        found["require"] = [reader.required(each, bound=runtime.is_bound(each, target.scope())) for each in required]
    return found


def _offer(target: Target, deciding: Sequence[Json], runner: asyncio.Runner | None) -> Offer | str:
    """What is offered, or why that cannot be told. `deciding` are the trees of the loaders that it depends on."""
    if unbound := sorted({name for tree in deciding for name in _unbound(tree)}):
        return f"{', '.join(f'`{name}`' for name in unbound)} {'is' if len(unbound) == 1 else 'are'} not bound."
    if runner is None and target.view.catalog.setups:
        return "a skill's setup() has to run first. --setup runs it."
    try:
        with target.running() if runner is None else nullcontext(runner) as running:
            return target.offer(running)
    except Exception as error:
        return explain(error)


class _Reader:
    def __init__(self, target: Target) -> None:
        self._scope = target.scope()
        self._settings = target.settings
        self._implicits: dict[Implicit[Any], tuple[Json, Any]] = {}
        """Each one's state and value."""
        self._secret: set[Implicit[Any]] = set()
        """Secrets, and the implicits that they are made from."""
        self._declared: dict[Node, tuple[Node, Scope]] = {}
        """For each implicit that an identity's value declares: the caller's node for it, and the caller's scope."""
        self._building: list[Hashable] = []

    def tool(self, blueprint: Blueprint) -> Json:
        schema = blueprint.copy_of_schema()
        uses = iter(blueprint.own_uses)
        loaded = self._parameters(next(uses)) if blueprint.injector else []
        predicates = {option: self.hook(next(uses)) for option in blueprint.options.predicates}
        condition = blueprint.options.condition
        when = {} if condition is None else self.setting(condition.setting)
        inner = [*self._inner(blueprint)]
        fields = getattr(blueprint.parameters, "fields", {})
        loaders = {parameter["name"]: parameter["loader"] for parameter in loaded if parameter["visible"]}
        visible = [
            {
                "name": name,
                "visible": True,
                "type": type_name(fields[name].hint) if name in fields else schema_type(described),
                "required": name in schema.get("required", ()),
                "loader": loaders.get(fields[name].name) if name in fields else None,
            }
            for name, described in schema.get("properties", {}).items()
        ]
        hidden = [parameter for parameter in loaded if not parameter["visible"]]
        found: Json = {
            "name": blueprint.name,
            "version": blueprint.version,
            "description": blueprint.definition.description,
            "writes": blueprint.writes,
            "approval": predicates.get("approval") or bool(blueprint.options.approval),
            "has_handler": blueprint.injector is not None,
            "schema": schema,
            "parameters": [*visible, *hidden],
            "inner": inner,
            "unbound": sorted({name for p in (*hidden, *inner, *predicates.values(), when) for name in _unbound(p)}),
        }
        if when:
            found["when"] = blueprint.options.when is not False and when
        if blueprint.options.review:
            found["review"] = predicates.get("review") or True
        if blueprint.options.hands_off:
            found["hands_off_to"] = blueprint.agent.name
        return found

    def _inner(self, blueprint: Blueprint) -> Iterator[Json]:
        """The hidden parameters and the conditions of the tools that it calls."""
        for called in blueprint.calls:
            yield from (p for use in called.own_uses for p in self._parameters(use) if not p["visible"])
            if (condition := called.options.condition) is not None and called.options.when is not False:
                yield {"name": "when", "visible": False, "type": "bool", "loader": self.setting(condition.setting)}
            yield from self._inner(called)

    def setting(self, setting: Setting) -> Json:
        """The tree of its loader."""
        [parameter] = self._parameters(setting.use)
        loader: Json = parameter["loader"]
        return loader

    def model(self, setting: Setting) -> Json:
        """`agent.model` only hands on what the user's loader gives, so it is shown only if it is overridden."""
        tree = self.setting(setting)
        return tree if "by" in tree else tree["inputs"][0]["loader"]

    def required(self, implicit: Implicit[Any], *, bound: bool) -> Json:
        """Its own default does not satisfy `require=`."""
        [parameter] = self._parameters(Use(reader_of(implicit), Purpose.HOOK, 0, ()))
        tree: Json = parameter["loader"]
        if not bound:
            self._implicits[implicit] = ({"state": "unbound"}, EMPTY)
            return tree | {"state": "unbound"}
        # A tool's provider may be what binds it, which this graph does not show.
        return tree | {"state": "bound", "by": "provider"} if tree["state"] == "unbound" else tree

    def hook(self, use: Use) -> Json:
        return {"name": name_of(use.injector.function), "inputs": self._parameters(use)}

    def implicits(self) -> list[Json]:
        """Those that the graphs read so far need, and any others that are bound."""
        for key in self._scope.entries:
            if isinstance(key, Implicit) and key not in self._implicits:
                self._parameters(Use(reader_of(key), Purpose.HOOK, 0, ()))
        return [
            {"name": implicit.name, "type": type_name(caster_of(implicit).hint)}
            | {"identity": implicit.identity, "secret": implicit.secret}
            | state
            | ({} if implicit.secret or implicit in self._secret else _value(value))
            for implicit, (state, value) in self._implicits.items()
        ]

    def _parameters(self, use: Use) -> list[Json]:
        described = []
        for root in use.graph(self._scope).values():
            parameter, node = root.inputs[0]
            loader = self._loader(node, self._scope, secret=False)
            kind = {"visible": parameter.visible, "type": type_name(parameter.hint)}
            described.append({"name": parameter.name} | kind | {"loader": loader})
        return described

    def _loader(self, node: Node, scope: Scope, *, secret: bool) -> Json:
        if node in self._declared:
            return self._loader(*self._declared[node], secret=secret)
        if node.source is Source.KEPT:
            return self._kept(node, scope, secret=secret)
        if node.source in (Source.ARGUMENT, Source.PARAMETER):
            return {"name": node.name, "kind": "argument"}
        if node.source is Source.UNBOUND and node.variable is None:
            return {"name": node.name, "kind": "request", "state": "unbound"}
        found: Json = {"name": node.name, "kind": "implicit" if node.variable else "loader"}
        entry = _entry(node.target, scope)
        function = entry.override.target if entry else node.target
        if node.origin:
            found["by"] = self._origin(entry) if entry else node.origin
        if node.source is Source.CALL and function is not same_value:
            found |= {"where": hints.location(function), "cleans_up": node.kind.yields}
        if node.source is Source.CALL and node.origin:
            found["replacement"] = node.inputs[0][1].name if function is same_value else name_of(function)
        if isinstance(node.variable, Implicit):
            secret = secret or node.variable.secret
            found |= self._implicit(node, found, function, secret=secret)
        found["inputs"] = [
            {
                "name": "" if function is same_value else parameter.name,
                "loader": self._loader(below, scope, secret=secret),
            }
            for parameter, below in node.inputs
            if parameter.marker or parameter.default is EMPTY
        ]
        return found

    def _kept(self, node: Node, scope: Scope, *, secret: bool) -> Json:
        """The graph of a long-lived value, under the scope that it is built in."""
        kept = node.target
        if (key := key_of(kept.loader)) in self._building:
            recipe_for(kept, scope)  # Raises, with the cycle drawn.
        own = building_scope(kept, scope)
        self._building.append(key)
        root = Resolver(kept.loader, Signature(Kind.FUNCTION), own).kept(kept)
        given = {below.variable: (below, scope) for _, below in node.inputs}
        self._declared |= {below: given[below.variable] for below in root.walk() if below.variable in given}
        found = self._loader(root, own, secret=secret)
        self._building.pop()
        return found | {"lifetime": kept.level}

    def _implicit(self, node: Node, found: Json, value: Any, *, secret: bool) -> Json:
        implicit = node.variable
        assert isinstance(implicit, Implicit)
        if node.source is Source.VALUE:
            state = {"state": "bound", "by": found["by"]} if node.origin else {"state": "default"}
        elif node.source is Source.UNBOUND:
            state, value = {"state": "unbound"}, EMPTY
        else:
            state, value = {"state": "loaded", "by": found["by"]}, EMPTY
        if secret:
            self._secret.add(implicit)
        if implicit not in self._implicits or state["state"] == "unbound":
            self._implicits[implicit] = (state, value)
        return state | {"identity": implicit.identity, "secret": implicit.secret}

    def _origin(self, entry: Entry) -> str:
        return "--set" if entry.override in self._settings else entry.origin


def _entry(target: Any, scope: Scope) -> Entry | None:
    """The override that a node fetches when it runs, if it does."""
    if isinstance(target, Override):
        return Entry(target, "provider", None, None)
    return target.entry_in(scope) if isinstance(target, Slot) else None


def _unbound(use: Json) -> Iterator[str]:
    loader = use.get("loader", use)
    if loader.get("state") == "unbound":
        yield loader["name"]
    for below in loader.get("inputs", ()):
        yield from _unbound(below)


def _value(value: Any) -> Json:
    """Only plain values: an object's fields or repr could hold anything."""
    plain = value is None or isinstance(value, str | int | float | date | Decimal | UUID)
    return {"value": to_json_value(value)} if plain else {"value": str(value)} if isinstance(value, PurePath) else {}
