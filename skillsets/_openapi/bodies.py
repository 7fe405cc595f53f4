"""`Body`: the one of an operation's media types that a model can write, and its encoding."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import httpx2

from skills_di import File, ToolError
from skillsets._openapi.document import Node, Unusable, mapping, text
from skillsets._openapi.merging import Schemas, is_file, types_of
from skillsets._openapi.styles import Style, as_json, as_text, encoded, joined, pairs, style_of
from skillsets._openapi.uploads import upload_of

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_TEXT: Node = {"type": "string"}
_BINARY: Node = {"type": "string", "format": "binary"}


class Kind(enum.IntEnum):
    """In order of preference."""

    JSON = enum.auto()
    FORM = enum.auto()
    MULTIPART = enum.auto()
    TEXT = enum.auto()
    FILE = enum.auto()


@dataclass(frozen=True, slots=True)
class Body:
    kind: Kind
    media_type: str
    schema: Node
    required: bool
    description: str
    styles: dict[str, Style]
    """For the fields that declare one."""
    file_fields: frozenset[str]

    @property
    def has_fields(self) -> bool:
        return self.kind in (Kind.FORM, Kind.MULTIPART)

    @property
    def takes_files(self) -> bool:
        return self.kind is Kind.FILE or bool(self.file_fields)

    def encode(self, value: Any, files: Sequence[File]) -> tuple[str, bytes]:
        """Its Content-Type and its bytes."""
        if self.kind is Kind.FILE:
            upload = upload_of(value, files)
            return upload.media_type if "*" in self.media_type else self.media_type, upload.data
        if not self.has_fields:
            return self.media_type, encoded(as_json(value) if self.kind is Kind.JSON else as_text(value))
        if not isinstance(value, dict):
            raise ToolError("`body` must be an object, with the fields of a form.")
        if self.kind is Kind.FORM:
            fields = [pair for name, item in value.items() for pair in pairs(name, item, self._style(name, item))]
            return self.media_type, joined(fields).encode()
        parts = [part for name, item in value.items() if item is not None for part in self._parts(name, item, files)]
        if not parts:  # The library would send no form at all.
            return f"{MULTIPART}; boundary=empty", b"--empty--\r\n"
        request = httpx2.Request("POST", "/", files=parts)
        return request.headers["Content-Type"], request.read()

    def spreads(self, name: str, value: Any) -> bool:
        """True if the keys of this field's value become fields of their own."""
        style = self._style(name, value)
        return isinstance(value, dict) and style.explode and style.name != "deepObject"

    def _style(self, name: str, value: Any) -> Style:
        return self.styles.get(name) or Style("deepObject" if isinstance(value, dict) else "form", explode=True)

    def _parts(self, name: str, value: Any, files: Sequence[File]) -> Iterator[tuple[str, Any]]:
        encoded(name)
        if name in self.styles and name not in self.file_fields:
            kind = "application/json" if self.styles[name].name == "json" else None
            yield from ((key, (None, unquote(item), kind)) for key, item in pairs(name, value, self.styles[name]))
            return
        for item in value if isinstance(value, list) else [value]:
            if name in self.file_fields:
                encoded((upload := upload_of(item, files)).name)
                yield name, tuple(upload)
            else:
                yield (
                    name,
                    (None, encoded(as_text(item)), "application/json" if isinstance(item, dict | list) else None),
                )


def is_plain_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower() == "application/json"


def _rank(media_type: str) -> int:
    """Kubernetes lists JSON Patch, which is an array, first among types that all have one schema, for an object."""
    return 0 if is_plain_json(media_type) else 2 if "json-patch" in media_type.lower() else 1


def choose_body(schemas: Schemas, declared: Node, *, required: bool, is_swagger: bool) -> Body | None:
    """From a `requestBody`. None if it has nothing that could be sent."""
    content = {text(media_type): mapping(media) for media_type, media in mapping(declared.get("content")).items()}
    kinds = {name: _kind_of(name, schemas.merged(media.get("schema"))) for name, media in content.items()}
    usable = [(kind, _rank(name), name) for name, kind in kinds.items() if kind is not None]
    if not usable:
        if content:
            raise Unusable(f"its body is {', '.join(content)!r:.200}. JSON, forms, text and files can be sent")
        return None
    kind, _, media_type = min(usable, key=lambda choice: choice[:2])
    schema = schemas.merged(content[media_type].get("schema"))
    if kind is Kind.FILE:
        schema = _BINARY
    elif kind is Kind.TEXT and (types_of(schema) != ["string"] or is_file(schema)):
        schema = _TEXT
    elif schema.get("additionalProperties") is False and schema.get("properties") == {} and kind is Kind.FORM:
        return None  # Stripe gives such a body to every GET.
    styles = {
        text(name): style_of(encoding, "form", is_swagger=is_swagger)
        for name, encoding in mapping(content[media_type].get("encoding")).items()
        if is_swagger
        or {"style", "explode"} & mapping(encoding).keys()
        or "json" in text(mapping(encoding).get("contentType"))
    }
    file_fields = frozenset(_file_fields(schemas, schema) if kind is Kind.MULTIPART else ())
    if "*" in media_type and kind is not Kind.FILE:
        media_type = "application/json" if kind is Kind.JSON else "text/plain"
    if not (media_type.isascii() and media_type.isprintable()):
        raise Unusable(f"{media_type!r:.200} is not a media type")
    return Body(kind, media_type.strip(), schema, required, text(declared.get("description")), styles, file_fields)


def _kind_of(media_type: str, schema: Node) -> Kind | None:
    name = media_type.partition(";")[0].strip().lower()
    is_structured = "properties" in schema or bool({"object", "array"} & set(types_of(schema)))
    if name in (FORM, MULTIPART):
        return Kind.FORM if name == FORM else Kind.MULTIPART
    if is_file(schema) and not name.startswith("text/"):
        return Kind.FILE
    if name.endswith(("/json", "+json")) or (name in ("*/*", "application/*") and schema):
        return Kind.JSON
    if is_structured or name.startswith("multipart/"):
        return None
    return Kind.TEXT if name.startswith("text/") or name.endswith(("xml", "yaml")) else Kind.FILE


def _file_fields(schemas: Schemas, schema: Node) -> Iterator[str]:
    for variant in schemas.variants(schema):
        for name, given in mapping(variant.get("properties")).items():
            forms = schemas.variants(given)
            if any(map(is_file, [*forms, *(item for form in forms for item in schemas.variants(form.get("items")))])):
                yield text(name)
