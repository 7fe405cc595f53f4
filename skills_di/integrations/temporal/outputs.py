"""`output=` on a worker, which has the client's JSON Schema but not its type."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, TypeAdapter

from skills_di.agent.hosting import Output
from skills_di.integrations.temporal.wire import OutputFormat
from skills_di.tools.hosting import SchemaCheck


class SchemaOutput(Output):
    """Enough to ask for the answer, and to ask again. The client validates it against the type itself."""

    def __init__(self, wanted: OutputFormat) -> None:
        schema = SchemaCheck("output", wanted.schema)

        def check(value: Any) -> Any:
            if (problem := schema.problem(value)) is None:
                return value
            if wanted.is_wrapped and schema.problem({"value": value}) is None:
                return value
            raise ValueError(problem)

        self.schema = wanted.schema if wanted.schema_text is None else json.loads(wanted.schema_text)
        self.instructions, self.is_wrapped = wanted.instructions, wanted.is_wrapped
        self._adapters = [TypeAdapter(Annotated[Any, AfterValidator(check)])]
