"""`Document`: an OpenAPI or Swagger document, read as leniently as people write them."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from skills_di.errors import DeclarationError
from skillsets._openapi.reading import read_file

Node = Mapping[Any, Any]
TEMPLATE = re.compile(r"\{([^{}]+)\}")
_NOTHING: Node = {}


class Unusable(Exception):
    """Why an operation cannot be a tool."""


def mapping(value: Any) -> Node:
    return value if type(value) is dict or (value is not None and isinstance(value, Mapping)) else _NOTHING


def sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else ()


def text(value: Any) -> str:
    """YAML makes a number of a name such as 404."""
    return value if isinstance(value, str) else str(value) if isinstance(value, (int, float)) else ""


def flag(value: Any) -> bool:
    """With the words that are true in YAML 1.1."""
    return value is True or (isinstance(value, str) and value.lower() in ("true", "yes", "on"))


class Document:
    def __init__(self, source: Node | str | os.PathLike[str]) -> None:
        if not isinstance(source, Mapping | str | os.PathLike):
            raise DeclarationError(f"`document` is a file's path or a mapping, not a {type(source).__name__}.")
        name = "the document" if isinstance(source, Mapping) else source
        self.root = source if isinstance(source, Mapping) else mapping(read_file(source))
        version = text(self.root.get("openapi") or self.root.get("swagger"))
        if (major := version.partition(".")[0]) not in ("2", "3"):
            found = f"has the version {version!r:.40}" if version else "has no `openapi` or `swagger` at its top"
            raise DeclarationError(f"{name} {found}. Give a document in OpenAPI 3 or Swagger 2.0.")
        self.is_swagger = major == "2"
        self.security = self._security()
        """The (place, name) of each parameter that says who is asking."""

    def target(self, reference: Any) -> Any:
        if not (isinstance(reference, str) and reference.startswith("#")):
            raise Unusable(f"it refers to {text(reference)!r:.200}, outside the document. Bundle that into it")
        value: Any = self.root
        for step in reference.split("/")[1:] or [reference]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            if key in mapping(value):
                value = value[key]
            elif key.isdecimal() and (int(key) in mapping(value) or int(key) < len(sequence(value))):
                value = value[int(key)]
            else:
                raise Unusable(f"it refers to {reference!r:.200}, which is not in the document")
        return value

    def resolved(self, given: Any) -> Node:
        """What a path, a parameter or a body refers to, under what stands beside the reference."""
        node, seen = mapping(given), []
        while "$ref" in node:
            if (reference := node["$ref"]) in seen:
                raise Unusable(f"the reference {reference!r:.200} leads only to itself")
            seen.append(reference)
            target = mapping(self.target(reference))
            node = target if len(node) == 1 else {**target, **{key: node[key] for key in node if key != "$ref"}}
        return node

    def server(self, *levels: Node) -> str:
        """The first address of the first of these, or of the document, that has any. It may be relative or empty."""
        if self.is_swagger:
            host, path = text(self.root.get("host")), "/" + text(self.root.get("basePath")).lstrip("/")
            schemes = sequence(self.root.get("schemes"))
            return (
                f"{'http' if 'http' in schemes and 'https' not in schemes else 'https'}://{host}{path}"
                if host
                else path
            )
        servers = next(filter(None, (sequence(level.get("servers")) for level in (*levels, self.root))), [None])
        server = mapping(servers[0])
        variables = mapping(server.get("variables"))
        return TEMPLATE.sub(
            lambda found: text(mapping(variables.get(found[1])).get("default", found[0])), text(server.get("url"))
        )

    def _security(self) -> frozenset[tuple[str, str]]:
        schemes = self.root.get("securityDefinitions") or mapping(self.root.get("components")).get("securitySchemes")
        found = set()
        for given in mapping(schemes).values():
            try:
                scheme = self.resolved(given)
            except Unusable as reason:  # Whatever it names would otherwise be left to the model.
                raise DeclarationError(f"a security scheme cannot be read: {reason}.") from None
            if scheme.get("type") == "apiKey":
                found.add((text(scheme.get("in")), text(scheme.get("name"))))
            elif scheme.get("type") in ("oauth2", "openIdConnect") or text(scheme.get("scheme")).lower() == "bearer":
                found.add(("query", "access_token"))  # RFC 6750 lets a server take a bearer token there too.
        return frozenset(found)
