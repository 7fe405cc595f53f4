"""`output=` on a worker, which has the client's JSON Schema but not its type."""

from typing import Annotated, Any

from pydantic import AfterValidator, TypeAdapter

from skills_di._extras import needs_extra
from skills_di.agent.hosting import Output
from skills_di.integrations.temporal.wire import OutputFormat


class SchemaOutput(Output):
    """Enough to ask for the answer, and to ask again. The client validates it against the type itself."""

    def __init__(self, wanted: OutputFormat) -> None:
        with needs_extra("output= on a Temporal worker", "temporal"):
            from jsonschema import Draft202012Validator
            from jsonschema.exceptions import best_match
            from referencing import Registry

        # The default registry downloads what a $ref names. An empty one cannot.
        validator = Draft202012Validator(wanted.schema, registry=Registry())

        def check(value: Any) -> Any:
            if (error := best_match(validator.iter_errors(value))) is not None:
                raise ValueError(f"at {error.json_path}, {error.message[-300:]}")
            return value

        self.schema, self.instructions = wanted.schema, wanted.instructions
        self._adapters = [TypeAdapter(Annotated[Any, AfterValidator(check)])]
