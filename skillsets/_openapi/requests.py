"""`Endpoint`: turning the arguments of one operation's call into a request."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import httpx2

from skills_di import File, ToolError, current_call
from skillsets._openapi.bodies import Kind, is_plain_json
from skillsets._openapi.destination import Destination, checked_headers, checked_url, header_secrets, keep_secret
from skillsets._openapi.operations import BODY, Operation, Parameter
from skillsets._openapi.paths import Paths
from skillsets._openapi.pins import PinnedFields, folded, pinned_value, refuse_keys
from skillsets._openapi.replies import exchange
from skillsets._openapi.styles import as_text, joined, pairs, path_text

_CONNECT_SECONDS = 10
_LONGEST_ADDRESS = 32_000
_HEADERS = {"Accept-Encoding": "gzip", "User-Agent": "skills-di"}


@dataclass(frozen=True, slots=True)
class Endpoint:
    operation: Operation
    paths: Paths
    pins: PinnedFields | None

    async def call(self, arguments: Mapping[str, Any], destination: Destination, files: Sequence[File]) -> Any:
        keep_secret(list(self._pinned_secrets(arguments)))
        request = self._request(arguments, destination, files)
        return await exchange(destination.connections, request, writes=self.operation.writes)

    def _pinned_secrets(self, arguments: Mapping[str, Any]) -> Iterator[str]:
        """A security scheme's key, and any header or cookie but the tenant's own id, which its data is full of."""
        for each in (each for each in self.operation.parameters if self._is_pinned(each.name)):
            said, is_key = as_text(arguments[each.name]), each.name in self.operation.credentials
            if is_key:
                yield said
            if each.place in ("header", "cookie") and (is_key or not _is_own_id(said)):
                yield from header_secrets({each.name: said})

    def _request(self, arguments: Mapping[str, Any], destination: Destination, files: Sequence[File]) -> httpx2.Request:
        operation, base = self.operation, self._base(destination.url)
        values = [(each, self._value(each, arguments)) for each in operation.parameters]
        values = [(each, value) for each, value in values if value is not None or each.place == "path"]
        fixed = "&".join(filter(None, (base.query.decode(), quote(operation.query, safe="%&=+,/:"))))
        taken = [*operation.reserved, *(name for name, _ in parse_qsl(fixed, keep_blank_values=True))]
        headers = httpx2.Headers(_HEADERS | {"Accept": operation.accept}, encoding="utf-8")
        for name, said in checked_headers(operation.usual_headers).items():
            headers[name] = said
        content = None
        if (body := operation.body) is not None and (value := self._body(arguments, taken)) is not None:
            headers["Content-Type"], content = body.encode(value, files)
        for name, said in (destination.headers | _pinned_headers(values, destination.headers)).items():
            # One type for every request can only be meant for plain JSON.
            if name.lower() != "content-type" or body is None or is_plain_json(body.media_type):
                headers[name] = said
        in_path = {each.name: _in_path(each, value) for each, value in values if each.place == "path"}
        path = base.raw_path.decode().partition("?")[0].rstrip("/") + self.paths.fill(
            operation.method, operation.path, in_path
        )
        query = "&".join(filter(None, (fixed, self._query(values, taken))))
        if len(path) + len(query) > _LONGEST_ADDRESS:
            raise ToolError(f"These arguments make an address of more than {_LONGEST_ADDRESS:,} characters.")
        url = base.copy_with(raw_path=(f"{path}?{query}" if query else path).encode())
        timeouts = {"timeout": {"connect": _CONNECT_SECONDS}}  # The tool's own timeout covers the rest.
        return httpx2.Request(operation.method, url, headers=headers, content=content, extensions=timeouts)

    def _base(self, given: httpx2.URL | None) -> httpx2.URL:
        server = self.operation.server
        if given is None:
            return checked_url(server)
        if given.path == "/" and server.startswith("/") and not server.startswith("//"):
            return given.copy_with(path=quote(server, safe="%/"))  # The document's address is relative to its host.
        return given

    def _is_pinned(self, name: str) -> bool:
        return self.pins is not None and name in self.pins.names

    def _value(self, parameter: Parameter, arguments: Mapping[str, Any]) -> Any:
        if self._is_pinned(parameter.name):
            return pinned_value(arguments, parameter.name)
        if parameter.argument is None:
            return None
        value = arguments.get(parameter.argument)
        return self.pins.filled(value, parameter.schema, arguments) if self.pins else value

    def _body(self, arguments: Mapping[str, Any], taken: list[str]) -> Any:
        body, value = self.operation.body, arguments.get(BODY)
        assert body is not None
        if self._is_pinned(BODY):
            return value
        if body.has_fields and isinstance(value, dict):
            # Many servers look for a parameter in the form before the query.
            spread = [key for name, item in value.items() if body.spreads(name, item) for key in item]
            _refuse_reserved([*value, *spread], taken)
        return self.pins.filled(value, body.schema, arguments, is_json=body.kind is Kind.JSON) if self.pins else value

    def _query(self, values: list[tuple[Parameter, Any]], taken: list[str]) -> str:
        fields = []
        for each, value in values:
            if each.place != "query":
                continue
            written = list(pairs(each.name, value, each.style))
            if not self._is_pinned(each.name):
                if each.name in taken:  # The base URL or the path has settled it, though the document may require it.
                    continue
                # The keys of an exploded object become parameters of their own.
                _refuse_reserved([name for name, _ in written if name != each.name], taken)
            fields += written
        return joined(fields)


def _is_own_id(said: str) -> bool:
    return said in map(as_text, current_call().identity.values())


def _refuse_reserved(names: list[str], taken: list[str]) -> None:
    # No server takes `project[key]` or `project__key` for its own `key`.
    heads = [name.partition("[")[0] if "]" in name else name for name in names]
    refuse_keys(heads, set(map(folded, taken)), at_start=True)
    # Rails, Laravel and Express take it for the request's method. PHP drops leading spaces, and reads a dot as `_`.
    if any(name.lstrip(" ") in ("_method", ".method") for name in names):
        refuse_keys(["_method"], ["method"])


def _in_path(parameter: Parameter, value: Any) -> str:
    if value in (None, "", [], {}):
        raise ToolError(f"`{parameter.argument}` cannot be empty.")
    return path_text(parameter.name, value, parameter.style)


def _pinned_headers(values: list[tuple[Parameter, Any]], given: Mapping[str, str]) -> dict[str, str]:
    headers = {
        each.name: unquote(path_text(each.name, value, each.style)) for each, value in values if each.place == "header"
    }
    cookies = [pair for each, value in values if each.place == "cookie" for pair in pairs(each.name, value, each.style)]
    if cookies:
        others = [said for name, said in given.items() if name.lower() == "cookie"]
        headers["cookie"] = "; ".join([*(joined([pair]) for pair in cookies), *others])
    return checked_headers(headers)
