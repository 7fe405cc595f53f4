"""A model behind an HTTP API: all that the APIs share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from skills_di.errors import ModelError, UsageError
from skills_di.injection.settings import Setting, is_loader
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models.dialects import Dialect, FullDialect, checked_dialect, dialect_for
from skills_di.models.http.failures import Rejection
from skills_di.models.origin import server_of, vendor_of
from skills_di.models.protocol import Model, OnText
from skills_di.models.served.attempt import Attempt
from skills_di.models.served.destination import Destination, TextOrLoader, takes_no_loader
from skills_di.models.served.endpoint import Endpoint
from skills_di.models.served.reader import ReplyReader
from skills_di.models.served.vendor import Vendor

logger = logging.getLogger("skills_di")

_SET_BY_AGENT = frozenset({"model", "messages", "input", "instructions", "tools", "stream"})
_SET_ON_CLIENT = frozenset({"timeout", "max_retries", "extra_headers", "extra_query", "extra_body"})
_MOST_LEARNED = 256


class ServedModel(ABC):
    _vendor: ClassVar[Vendor]
    _path: ClassVar[str]

    def __init__(
        self,
        name: str,
        *,
        base_url: TextOrLoader = None,
        api_key: TextOrLoader = None,
        client: Any = None,
        settings: Mapping[str, Any] | None = None,
        dialect: Dialect | str | None = None,
    ) -> None:
        """The model connects at its first request, and you do not need to close it.

        Args:
            name: The server's name for the model.
            base_url: The API's root URL, or a loader that gives it for each request. The default is the vendor's
                variable, such as `OPENAI_BASE_URL`, or else the hosted API. Nothing from the environment is sent to a
                URL that a loader gave.
            api_key: The key, or a loader that gives it for each request. The default is the vendor's variable, such as
                `OPENAI_API_KEY`. Only the hosted API requires a key.
            client: An async client of the vendor's SDK, in place of `base_url` and `api_key`. The model uses it
                unchanged, and never closes it.
            settings: Extra fields for each request's body, under the API's own names.
            dialect: A `Dialect` or a vendor's name. By default it is chosen from the host and the model's name.
        """
        if is_loader(name):
            raise takes_no_loader("a model's name")
        if _holds_loader(settings):
            raise takes_no_loader("settings=, like each field in it,")
        if is_loader(dialect):
            raise takes_no_loader("dialect=")
        self._name, self._dialect = name, checked_dialect(dialect)
        self._learned: dict[tuple[str, str], FullDialect] = {}
        """By URL and model's name, the dialects that servers have shown by refusing a request."""
        self._destination = Destination(name, self._vendor, self._path, base_url, api_key, client)
        self._settings = dict(settings or {})
        if refused := sorted(self._settings.keys() & (_SET_BY_AGENT | _SET_ON_CLIENT)):
            raise UsageError(
                f"settings= cannot hold {', '.join(refused)}. It takes fields of the request's body that the agent "
                "does not fill in itself; timeouts, retries and headers belong on a client=."
            )

    @property
    def name(self) -> str:
        """The server's name for the model."""
        return self._name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None] | None = None) -> ModelReply:
        """Ask the model, streaming its text to `on_text` if given. Raises `ModelError` if there is no usable reply."""
        return await self._destination.reach(lambda endpoint: self._ask(endpoint, request, on_text))

    async def _ask(self, endpoint: Endpoint, request: ModelRequest, on_text: OnText | None) -> ModelReply:
        name = request.config.get("model") or self._name
        dialect = self._learned.get((endpoint.url, name)) or dialect_for(endpoint.server, name, self._dialect)
        try:
            return await self._answer(Attempt(endpoint, name, dialect, request, on_text))
        except ModelError as error:
            failure = endpoint.explain(name, error)
        # Outside the handler, so that the uncleaned error does not become the new one's context.
        raise failure

    async def _answer(self, attempt: Attempt) -> ModelReply:
        """The whole reply, for which an API may need several exchanges."""
        return await self._exchange(attempt)

    async def _exchange(self, first: Attempt) -> ModelReply:
        """One reply. A request that the server refuses for a known reason is put to it again in another form."""
        attempt, body = first, self._encoded(first)
        refused: list[bytes] = []
        while True:
            reader = self._reader(attempt)
            try:
                await attempt.endpoint.post(body, attempt.on_text is not None, reader.receive)
                reply = reader.reply()
                break
            except Rejection as rejection:
                if isinstance(chance := reader.second_chance(rejection), ModelReply):
                    return chance
                if reader.spoke:
                    raise
                repeat = chance and body not in refused
                refused.append(body)
                if not repeat:
                    attempt, body = self._revised(attempt, rejection, refused)
        if attempt.dialect is not first.dialect:
            if len(self._learned) >= _MOST_LEARNED:
                self._learned.clear()
            self._learned[attempt.endpoint.url, attempt.name] = attempt.dialect
        return reply

    def _revised(self, attempt: Attempt, rejection: Rejection, refused: list[bytes]) -> tuple[Attempt, bytes]:
        for revision in attempt.revisions(rejection):
            if (body := self._encoded(revision)) not in refused:
                logger.warning("Asking again in another form: %s", attempt.endpoint.explain(attempt.name, rejection))
                return revision, body
        raise rejection

    def _encoded(self, attempt: Attempt) -> bytes:
        request = attempt.request
        fields = {**self._settings, "model": attempt.name}
        if not attempt.dialect.temperature:
            fields.pop("temperature", None)
        elif (temperature := request.config.get("temperature")) is not None:
            fields["temperature"] = temperature
        if attempt.on_text is not None:
            fields["stream"] = True
        if not request.tools:
            # The APIs refuse these when there is no tool to choose.
            fields.pop("tool_choice", None)
            fields.pop("parallel_tool_calls", None)
        return self._body(attempt, fields)

    @abstractmethod
    def _body(self, attempt: Attempt, fields: dict[str, Any]) -> bytes:
        """Add this API's own fields to the shared ones, and encode them."""

    @abstractmethod
    def _reader(self, attempt: Attempt) -> ReplyReader:
        """A reader for the response to this attempt."""


vendor_of.register(ServedModel, lambda model: model._vendor.name)  # noqa: SLF001
server_of.register(ServedModel, lambda model: model._destination.address)  # noqa: SLF001


def settings_of(model: Model) -> tuple[Setting, ...]:
    """What a built-in model loads for each request, so that it can be checked before a turn."""
    setting = model._destination.setting if isinstance(model, ServedModel) else None  # noqa: SLF001
    return () if setting is None else (setting,)


def _holds_loader(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_loader, value.values()))
    return any(map(_holds_loader, value)) if isinstance(value, list | tuple) else is_loader(value)
