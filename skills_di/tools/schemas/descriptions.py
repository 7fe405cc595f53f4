"""Descriptions that are written as plain text in a hint: `Annotated[int, "How many"]`."""

from types import UnionType
from typing import Any, NotRequired, Required, Union, get_args, get_origin

from skills_di.injection.callables import hints


def text_in(hint: Any) -> str:
    """The last text, so that a use of an alias can describe it anew. `Annotated[...] | None` counts too."""
    base, metadata = hints.split(hint)
    texts = [item for item in reversed(metadata) if isinstance(item, str)]
    if get_origin(base) in (Union, UnionType, Required, NotRequired):
        texts += map(text_in, get_args(base))
    return next(filter(None, texts), "")


def describe_fields(schema: dict[str, Any], cls: Any) -> dict[str, Any]:
    """Add such texts to the schema of a model, a dataclass or a TypedDict."""
    for name, hint in hints.fields_of(cls).items():
        alias = getattr(getattr(cls, "__pydantic_fields__", {}).get(name), "validation_alias", None)
        described = schema.get("properties", {}).get(alias if isinstance(alias, str) else name)
        if described is not None and (text := text_in(hint)):
            described.setdefault("description", text)
    return schema
