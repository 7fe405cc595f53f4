"""`Entries`: a document's operations, as `Tool.from_schemas` takes them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from skills_di import IgnoreDepends, Tool, session_files
from skills_di.errors import DeclarationError
from skillsets._openapi.destination import absolute_url
from skillsets._openapi.document import Document, Unusable, mapping, text
from skillsets._openapi.listing import Listed, chosen, list_operations, warn_left_out
from skillsets._openapi.merging import Schemas
from skillsets._openapi.operations import Operation
from skillsets._openapi.paths import Paths
from skillsets._openapi.pins import PinnedFields, candidates
from skillsets._openapi.requests import Endpoint

Loader = Callable[..., Any]
Entry = tuple[dict[str, Any], Loader, dict[str, Any]]
"""A tool's definition, handler and options."""
Named = TypeVar("Named", Listed, Operation)
Made = TypeVar("Made")
_FILES = IgnoreDepends(session_files)


class Entries:
    def __init__(
        self, document: Document, destination: Any, pin: Mapping[str, Any], *, timeout: Any, approval: Any
    ) -> None:
        """`destination` is the marker through which each handler gets its `Destination`."""
        self.pin = dict(pin)
        """Without the pins of operations that are left out, which are no typos."""
        self._document = document
        self._schemas = Schemas(document)
        self._paths = Paths(
            {text(path): _methods_of(item) for path, item in mapping(document.root.get("paths")).items()}
        )
        self._destination = destination
        self._timeout = timeout
        self._approval = approval

    def of(self, operations: Any, tags: Any, *, needs_server: bool) -> list[Entry]:
        listed = chosen(list_operations(self._document), operations, tags)
        usable = list(self._each(listed, lambda each: Operation(self._document, self._schemas, each)))
        if needs_server and not all(map(absolute_url, {operation.server for operation in usable})):
            raise DeclarationError("the document does not give its server's whole address. Give base_url=.")
        return self._pinned(usable) if self.pin else list(self._each(usable, lambda each: self._entry(each, None)))

    def _each(self, items: Iterable[Named], make: Callable[[Named], Made]) -> Iterator[Made]:
        for item in items:
            try:
                yield make(item)
            except Unusable as reason:
                warn_left_out(item.name, reason)
                if isinstance(self.pin.get(item.name), Mapping):
                    del self.pin[item.name]

    def _pinned(self, operations: list[Operation]) -> list[Entry]:
        """Each operation is first declared with bare names, to learn which of them are pinned. See `pins`."""
        found = dict(self._each(operations, lambda each: (each, candidates(each, self._schemas, self.pin))))
        trials = {each: _trial(each.name, names) for each, names in found.items()}
        settled = Tool.from_schemas(trials.values(), pin=self.pin, left_out=lambda name, error: None)
        free = {tool.description: list(tool.parameters["properties"]) for tool in settled}

        def entry(each: Operation) -> Entry:
            if each.name not in free:
                return trials[each]  # It has a near miss, so it is left out again, this time with the warning.
            pinned = [name for name in found[each] if name not in free[each.name]]
            return self._entry(each, PinnedFields(each, self._schemas, self.pin, pinned, free[each.name]))

        return list(self._each(found.keys(), entry))

    def _entry(self, operation: Operation, pins: PinnedFields | None) -> Entry:
        pinned = pins.names if pins else []
        schema = operation.arguments(self._schemas, pinned)
        schema["properties"] |= {name: {} for name in pinned}
        definition = {"name": operation.name, "description": operation.description, "parameters": schema}
        approval = operation.writes and self._approval
        options = {"timeout": self._timeout, "writes": operation.writes, "approval": approval}
        return definition, _handler(Endpoint(operation, self._paths, pins), self._destination), options


def _methods_of(item: Any) -> set[str]:
    """An item that is only a reference may have any."""
    keys = {text(key).lower() for key in mapping(item)}
    return {"get", "head", "post", "put", "patch", "delete", "options"} if "$ref" in keys else keys


def _handler(endpoint: Endpoint, destination: Any) -> Loader:
    async def call_api(arguments: Any, where: Any = destination) -> Any:
        return await endpoint.call(arguments, where, ())

    async def upload_to_api(arguments: Any, where: Any = destination, files: Any = _FILES) -> Any:
        return await endpoint.call(arguments, where, files)

    body = endpoint.operation.body
    return upload_to_api if body and body.takes_files else call_api


def _trial(name: str, arguments: list[str]) -> Entry:
    """Its description is the operation's name, which a tool's own name may not keep."""
    schema: dict[str, Any] = {"properties": {argument: {} for argument in arguments}}
    return {"name": name, "description": name, "parameters": schema}, _never_called, {}


def _never_called(arguments: Any) -> None:
    raise AssertionError("a trial is never offered")
