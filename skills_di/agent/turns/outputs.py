"""`output=`: asking the model for a typed answer, and reading it."""

import json
import re
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from skills_di.errors import DeclarationError, OutputError
from skills_di.tools.schemas.finite import FiniteAdapter
from skills_di.tools.schemas.typed import UntitledSchema, describe_problems

_END_OF_THINKING = re.compile(r"</(?:think|thinking|thought|reasoning)>")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class Output:
    def __init__(self, hint: Any) -> None:
        try:
            adapters = [TypeAdapter(hint)]
            self.schema = adapters[0].json_schema(schema_generator=UntitledSchema)
            # Model APIs want an object at the root, so any other type travels as {"value": ...}.
            self.is_wrapped = "properties" not in self.schema
            if self.is_wrapped:
                define: Any = TypedDict
                adapters.insert(0, TypeAdapter(define("Answer", {"value": hint})))
                self.schema = adapters[0].json_schema(schema_generator=UntitledSchema)
                self.schema["additionalProperties"] = False
        except PydanticUserError as error:
            raise DeclarationError(f"output= takes a type that pydantic can validate, and {hint!r} is none.") from error
        self._adapters: list[Any] = list(map(FiniteAdapter, adapters))
        self.instructions = f"Give your final answer as JSON alone, fitting this schema: {json.dumps(self.schema)}"

    def read(self, text: str) -> Any:
        """The answer in the text. Raises `OutputError` with what is wrong."""
        text = text.strip()
        # Some servers leave a model's thinking in its text, and some of those without the opening tag.
        if not text.startswith(("{", "[", '"')) and (thinking := _END_OF_THINKING.search(text)):
            text = text[thinking.end() :].strip()
        if not text.startswith(("{", "[", '"')) and (fenced := _FENCED.search(text)):
            text = fenced[1]
        problems: list[str] = []
        for adapter in self._adapters:
            try:
                value = adapter.validate_json(text.encode(errors="replace"))
            except ValidationError as error:
                problems = problems or describe_problems(error)
            else:
                return value if adapter is self._adapters[-1] else value["value"]
        raise OutputError("\n- ".join(["the answer does not fit the schema:", *problems[:10]]))


_cached = lru_cache(maxsize=128)(Output)


def output_for(hint: Any) -> Output | None:
    if hint is None or hint is str:
        return None
    try:
        hash(hint)
    except TypeError:
        return Output(hint)
    return _cached(hint)
