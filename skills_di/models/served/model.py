"""A model behind an OpenAI-compatible server: all that the two APIs share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from skills_di.errors import ModelError, UsageError
from skills_di.injection.settings import Setting, is_loader
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models.protocol import Model
from skills_di.models.served.destination import Destination, TextOrLoader, takes_no_loader
from skills_di.models.served.endpoint import Endpoint
from skills_di.models.served.reader import ReplyReader

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_SET_BY_AGENT = frozenset({"model", "messages", "input", "instructions", "tools", "stream"})
_SET_ON_CLIENT = frozenset({"timeout", "max_retries", "extra_headers", "extra_query", "extra_body"})


class ServedModel(ABC):
    _path: ClassVar[str]

    def __init__(
        self,
        name: str,
        *,
        base_url: TextOrLoader = None,
        api_key: TextOrLoader = None,
        client: "AsyncOpenAI | None" = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Describe a model. Nothing is connected until its first request, and there is nothing to close.

        `base_url` and `api_key` default to `OPENAI_BASE_URL` and `OPENAI_API_KEY`; only the hosted API needs a key.
        Each may be a loader, which runs for each request under the scope in effect. Nothing from the environment goes
        to a URL that a loader gave. Or give a `client`, which is used as it is and never closed. `settings` are further
        fields of each request's body, under the API's own names.
        """
        if is_loader(name):
            raise takes_no_loader("a model's name")
        if _holds_loader(settings):
            raise takes_no_loader("settings=, like each field in it,")
        self._name = name
        self._destination = Destination(name, self._path, base_url, api_key, client)
        self._settings = dict(settings or {})
        if refused := sorted(self._settings.keys() & (_SET_BY_AGENT | _SET_ON_CLIENT)):
            raise UsageError(
                f"settings= cannot hold {', '.join(refused)}. It takes fields of the request's body that the agent "
                "does not fill in itself; timeouts, retries and headers belong on a client=."
            )

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    async def reply(self, request: ModelRequest, on_text: Callable[[str], None] | None = None) -> ModelReply:
        """Ask the model, streaming its text to `on_text` if given. Raises `ModelError` if there is no usable reply."""
        return await self._destination.reach(lambda endpoint: self._ask(endpoint, request, on_text))

    async def _ask(
        self, endpoint: Endpoint, request: ModelRequest, on_text: Callable[[str], None] | None
    ) -> ModelReply:
        name = request.config.get("model") or self._name
        fields = {**self._settings, "model": name}
        if (temperature := request.config.get("temperature")) is not None:
            fields["temperature"] = temperature
        if on_text is not None:
            fields["stream"] = True
        if not request.tools:
            # The API refuses these when there is no tool to choose.
            fields.pop("tool_choice", None)
            fields.pop("parallel_tool_calls", None)
        body, reader = self._body(endpoint, request, fields), self._reader(endpoint, fields, on_text)
        try:
            await endpoint.post(body, on_text is not None, reader.receive)
            return reader.reply()
        except ModelError as error:
            failure = endpoint.explain(name, error)
        # Outside the handler, so that the uncleaned error does not become the new one's context.
        raise failure

    @abstractmethod
    def _body(self, endpoint: Endpoint, request: ModelRequest, fields: dict[str, Any]) -> bytes:
        """Add this API's own fields to the shared ones, and encode them."""

    @abstractmethod
    def _reader(self, endpoint: Endpoint, fields: dict[str, Any], on_text: Callable[[str], None] | None) -> ReplyReader:
        """A reader for the response to a request with these fields."""


def settings_of(model: Model) -> tuple[Setting, ...]:
    """What a built-in model loads for each request, so that it can be checked before a turn."""
    setting = model._destination.setting if isinstance(model, ServedModel) else None  # noqa: SLF001
    return () if setting is None else (setting,)


def address_of(model: Model) -> tuple[str, int] | None:
    return model._destination.address if isinstance(model, ServedModel) else None  # noqa: SLF001


def _holds_loader(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_loader, value.values()))
    return any(map(_holds_loader, value)) if isinstance(value, list | tuple) else is_loader(value)
