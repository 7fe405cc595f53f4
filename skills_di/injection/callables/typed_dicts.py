"""`typing.TypedDict` on Python 3.11, where pydantic takes only that of `typing_extensions`."""

import sys
import types
import typing
from typing import Any, Generic, get_args, get_origin

import typing_extensions

from skills_di.injection.callables.hints import parts_of

_HOOK = "__get_pydantic_core_schema__"
_COPIED = ("__annotations__", "__required_keys__", "__optional_keys__", "__total__", "__doc__", "__pydantic_config__")


def admit_typed_dicts(hint: Any) -> None:
    """Give each one in the hint pydantic's hook for custom types, which reaches it inside other classes too."""
    if sys.version_info < (3, 12):
        for part in parts_of(hint):
            if typing.is_typeddict(part) and not hasattr(part, _HOOK):
                _admit(part)


def _admit(cls: Any) -> None:
    generic: Any = Generic
    variables = getattr(cls, "__parameters__", ())
    bases = (typing_extensions.TypedDict, *([generic[variables]] if variables else []))
    twin: Any = types.new_class(cls.__name__, bases)
    for name in ("__module__", "__qualname__", *_COPIED):
        if hasattr(cls, name):
            setattr(twin, name, getattr(cls, name))

    def schema(source: Any, handler: Any) -> Any:
        return handler.generate_schema(twin[get_args(source)] if get_origin(source) else twin)

    setattr(cls, _HOOK, staticmethod(schema))
