"""`Operation`: what one operation takes, the same for every version of the format."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from skillsets._openapi.bodies import FORM, MULTIPART, Body, choose_body
from skillsets._openapi.document import TEMPLATE, Document, Node, Unusable, flag, mapping, sequence, text
from skillsets._openapi.listing import Listed
from skillsets._openapi.merging import Schemas, is_file
from skillsets._openapi.outlines import LARGEST, Outliner, Schema, shortened, within_bound
from skillsets._openapi.styles import Style, as_text, style_of

BODY = "body"
_LONGEST_DESCRIPTION = 1024
_NEVER_USUAL = ("authorization", "content-length", "host")
_PLACES = ("path", "query", "header", "cookie")


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    place: str
    argument: str | None
    """What the model calls it. None if it is not the model's to give."""
    style: Style = Style("form", explode=True)  # noqa: RUF009
    required: bool = False
    schema: Any = None
    description: Any = None


class Operation:
    """Raises `Unusable` if no request could be made of it."""

    def __init__(self, document: Document, schemas: Schemas, listed: Listed) -> None:
        self.name, self.method = listed.name, listed.method
        # Some documents tell operations on one path apart by a fragment, or by a fixed query.
        self.path, _, self.query = listed.path.partition("#")[0].partition("?")
        self.path = "/" + self.path.lstrip("/")
        self.server = document.server(listed.declared, listed.item)
        self.description = _description(listed)
        self.writes = self.method not in ("GET", "HEAD")
        if self.method == "TRACE":
            raise Unusable("TRACE would send the request's credentials back")
        if TEMPLATE.search(self.query):
            raise Unusable("its path has a query with a placeholder")
        self.reserved = [name for place, name in sorted(document.security) if place == "query"]
        """The names in a query that say who is asking. Many servers read them from a form too."""
        self.credentials = {name for _, name in document.security}
        declared = _declared_parameters(document, listed)
        self.body = _body(document, schemas, listed, declared)
        self.parameters = self._parameters(document, declared)
        self.usual_headers = _usual_headers(schemas, self.parameters)
        self.accept = _accept(document, listed.declared)

    def _parameters(self, document: Document, declared: dict[tuple[str, str], Node]) -> list[Parameter]:
        in_path = dict.fromkeys(TEMPLATE.findall(self.path))
        wanted = {("path", name): declared.get(("path", name), {"schema": {"type": "string"}}) for name in in_path}
        wanted |= {key: given for key, given in declared.items() if key[0] in _PLACES[1:]}
        names, taken = {name for _, name in wanted}, {BODY} if self.body else set()
        reserved = [name.casefold() for name in self.reserved]
        parameters = []
        for (place, name), given in wanted.items():
            argument = None
            if place == "path" or (place == "query" and name.casefold() not in reserved):
                argument = name
                while argument in taken or (argument != name and argument in names):
                    argument = f"{argument}_{place}"
                taken.add(argument)
            style = style_of(given, place, is_swagger=document.is_swagger)
            required = place == "path" or flag(given.get("required"))
            schema = _schema_of(given)
            parameters.append(Parameter(name, place, argument, style, required, schema, given.get("description")))
        undeclared = sorted(key for key in document.security if key not in wanted and key[0] in _PLACES[1:])
        return parameters + [Parameter(name, place, None) for place, name in undeclared]

    def arguments(self, schemas: Schemas, pinned: Collection[str]) -> Schema:
        """The schema of what the model gives."""
        visible = [(each.argument, each) for each in self.parameters if each.argument and each.name not in pinned]
        required = [name for name, each in visible if each.required]
        if (body := None if BODY in pinned else self.body) and body.required:
            required.append(BODY)

        def draw(outliner: Outliner) -> Schema:
            properties = {name: outliner.outline(each.schema, each.description) for name, each in visible}
            if body is not None:
                omit = self.reserved if body.has_fields else ()
                properties[BODY] = outliner.outline(body.schema, body.description, files=body.takes_files, omit=omit)
            return {"type": "object", "properties": properties} | ({"required": required} if required else {})

        if (drawn := within_bound(schemas, pinned, draw)) is None:
            raise Unusable(f"its parameters do not fit in {LARGEST:,} characters")
        return drawn


def _description(listed: Listed) -> str:
    summary, more = (text(listed.declared.get(key)).strip() for key in ("summary", "description"))
    parts = ["Deprecated." if flag(listed.declared.get("deprecated")) else "", "" if summary in more else summary, more]
    said = "\n\n".join(filter(None, parts if summary or more else [*parts, listed.route]))
    return shortened(said, _LONGEST_DESCRIPTION)


def _declared_parameters(document: Document, listed: Listed) -> dict[tuple[str, str], Node]:
    """By place and name. An operation's own replace those of its path."""
    found = {}
    for given in (*sequence(listed.item.get("parameters")), *sequence(listed.declared.get("parameters"))):
        parameter = document.resolved(given)
        place, name = text(parameter.get("in")), text(parameter.get("name"))
        if place not in (*_PLACES, "body", "formData") or not (name or place == "body"):
            raise Unusable(f"its parameter {name!r:.100} needs a `name`, and an `in` such as path or query")
        found[place, "" if place == "body" else name] = parameter
    return found


def _schema_of(parameter: Node) -> Any:
    """In Swagger, a parameter is its own schema."""
    for media in mapping(parameter.get("content")).values():
        return mapping(media).get("schema")
    return parameter.get("schema", parameter)


def _body(document: Document, schemas: Schemas, listed: Listed, declared: dict[tuple[str, str], Node]) -> Body | None:
    request = document.resolved(listed.declared.get("requestBody"))
    consumes = [text(each) for each in sequence(listed.declared.get("consumes", document.root.get("consumes")))]
    if fields := {name: given for (place, name), given in declared.items() if place == "formData"}:
        required = [name for name, given in fields.items() if flag(given.get("required"))]
        schema = {"type": "object", "properties": fields, "required": required}
        is_multipart = any(map(is_file, fields.values())) or (MULTIPART in consumes and FORM not in consumes)
        media = {"schema": schema, "encoding": fields}
        request = {"content": {MULTIPART if is_multipart else FORM: media}, "required": bool(required)}
    elif parameter := declared.get(("body", "")):
        request = {**parameter, "content": dict.fromkeys(consumes or ["application/json"], parameter)}
    return choose_body(schemas, request, required=flag(request.get("required")), is_swagger=document.is_swagger)


def _usual_headers(schemas: Schemas, parameters: list[Parameter]) -> dict[str, str]:
    """The required headers whose value the document gives, such as a version."""
    found = {}
    for each in parameters:
        if each.place == "header" and each.required and each.name.lower() not in _NEVER_USUAL:
            schema = schemas.merged(each.schema)
            choices = sequence(schema.get("enum"))
            value = schema.get("const", choices[0] if len(choices) == 1 else schema.get("default"))
            if isinstance(value, str | int | float):
                found[each.name] = as_text(value)
    return found


def _accept(document: Document, declared: Node) -> str:
    """JSON if the operation has it. Otherwise whatever the server has, since the document may be wrong."""
    kinds = list(sequence(declared.get("produces", document.root.get("produces"))))
    for status, response in mapping(declared.get("responses")).items():
        if text(status).startswith("2"):
            kinds += mapping(mapping(response).get("content"))
    names = [name for name in (text(kind).strip() for kind in kinds) if name.isascii() and name.isprintable()]
    in_json = [name for name in names if name.endswith(("/json", "+json"))]
    if names and not in_json:
        return "*/*"
    return f"{in_json[0] if in_json and 'application/json' not in in_json else 'application/json'}, */*;q=0.8"
