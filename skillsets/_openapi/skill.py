"""The `OpenAPI` skill."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from skills_di import IgnoreDepends, SkillSet, Tool
from skills_di.errors import DeclarationError
from skillsets._openapi.destination import destination_loader
from skillsets._openapi.document import Document
from skillsets._openapi.entries import Entries, Loader
from skillsets._openapi.listing import warn_left_out
from skillsets._plain_arguments import require_values


class OpenAPI(SkillSet):
    # It has no docstring, which would join the system prompt.

    def __init__(
        self,
        document: Mapping[str, Any] | str | os.PathLike[str],
        *,
        base_url: str | Loader | None = None,
        headers: Mapping[str, str] | Loader | None = None,
        pin: Mapping[str, Loader | Mapping[str, Loader | None]] | None = None,
        operations: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        approval: bool | Loader = False,
        timeout: float | None = 60,
    ) -> None:
        """Make a tool for each operation of a REST API. Needs the `openapi` extra.

        The document is read at once. An operation that cannot be used is left out, with a warning. GET and HEAD
        operations are view actions.

        Args:
            document: OpenAPI 3 or Swagger 2.0: a mapping, or the path of a file in JSON or YAML.
            base_url: A URL to use in place of the document's server, or a loader of one. A loader runs for each call,
                and its value is a secret.
            headers: Headers for every request, or a loader of them. Their values are secrets.
            pin: As for `Tool.from_schemas`. A pin can also fill a field of a body, or a header, cookie or security
                parameter. The model never supplies those three kinds of parameter.
            operations: The operations to use, by `operationId` or as "GET /path".
            tags: Use the operations that have one of these tags, besides those in `operations`.
            approval: As for `tool_method`, on each operation that writes.
            timeout: Seconds for each call.
        """
        require_values(document=document, operations=operations, tags=tags)
        destination = IgnoreDepends(destination_loader(base_url, headers))
        if not isinstance(pin, Mapping | None):
            raise DeclarationError('pin= maps arguments to loaders, as in {"owner": current_user}.')
        # A loader with an unmarked parameter would take the model's argument of that name, which could then choose the
        # host. With no argument to take, that is an error here. So is a wrong option, and not a warning for each tool.
        Tool.from_schema({"name": "OpenAPI"}, lambda arguments, where=destination: None, timeout=timeout)
        if not callable(approval):
            Tool.from_schema({"name": "OpenAPI"}, approval=approval)
        entries = Entries(Document(document), destination, pin or {}, timeout=timeout, approval=approval)
        declared, pin = entries.of(operations, tags, needs_server=base_url is None), entries.pin
        del entries  # Most of a document describes replies. The garbage collector need not walk that again.
        self._tools = Tool.from_schemas(declared, pin=pin, left_out=warn_left_out)

    def extra_tools(self) -> list[Tool]:
        return list(self._tools)
