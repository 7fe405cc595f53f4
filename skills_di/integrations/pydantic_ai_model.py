"""A pydantic-ai model as one of ours, which brings every vendor that pydantic-ai has."""

from collections.abc import Mapping
from typing import Any, cast
from urllib.parse import urlsplit

from skills_di._extras import needs_extra
from skills_di.errors import ModelError, UsageError
from skills_di.injection.secrets import Secrets
from skills_di.integrations.pydantic_ai_messages import messages_for, reply_from
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models import Model
from skills_di.models.origin import server_of, vendor_of
from skills_di.models.protocol import OnText
from skills_di.models.replies import check_not_empty
from skills_di.models.served.endpoint import address_in, explained
from skills_di.plain_arguments import require_values

with needs_extra("Using a model of pydantic-ai", "pydantic-ai"):
    from pydantic_ai import direct, messages, models
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.output import OutputObjectDefinition
    from pydantic_ai.settings import ModelSettings
    from pydantic_ai.tools import ToolDefinition


def as_model(model: "models.Model | str", *, settings: Mapping[str, Any] | None = None) -> Model:
    """Wrap a pydantic-ai model for `SkillsAgent(model=...)`.

    Args:
        model: The model, or its name, such as `"google:gemini-3-flash-preview"`.
        settings: pydantic-ai's `ModelSettings` for each request. A session's `config` wins over them.

    Raises:
        UsageError: pydantic-ai cannot make the model.
    """
    require_values(settings=settings)
    if not isinstance(model, models.Model | str):
        raise UsageError(
            f"as_model takes a pydantic-ai model or its name, not a {type(model).__name__}. To vary it between "
            "tenants, give the agent's `model=` a loader that returns as_model(...)."
        )
    try:
        return _Bridged(models.infer_model(model), dict(settings or {}))
    except UserError as error:
        raise UsageError(f"pydantic-ai cannot make this model: {error}") from error


class _Bridged:
    def __init__(self, model: models.Model, settings: dict[str, Any]) -> None:
        self.model, self._settings = model, settings
        self.name = model.model_name
        self.address = address_in(urlsplit(model.base_url)) if model.base_url else None
        self._author = f"pydantic-ai:{model.system}:{self.name}"

    def __repr__(self) -> str:
        return f"as_model({f'{self.model.system}:{self.name}'!r})"

    async def reply(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        if (name := request.config.get("model") or self.name) != self.name:
            raise UsageError(
                f"this session's config names the model `{name}`, but pydantic-ai's `{self.name}` cannot be renamed. "
                "Give the agent's `model=` a loader that returns as_model(...)."
            )
        history = messages_for(request, self._author)
        speaker = _Speaker(on_text)
        try:
            reply = reply_from(await self._ask(history, request, speaker), self._author)
            check_not_empty(reply)
        # Vendors' SDKs and their HTTP libraries each raise errors of their own, and a fallback must see them all.
        except Exception as error:
            if speaker.is_speaking:
                raise
            failure = self._explained(error)
        else:
            speaker.finish(reply.text)
            return reply
        raise failure

    async def _ask(
        self, history: list[messages.ModelMessage], request: ModelRequest, speaker: "_Speaker"
    ) -> messages.ModelResponse:
        config = {key: value for key in ("temperature", "max_tokens") if (value := request.config.get(key)) is not None}
        options: dict[str, Any] = {
            "model_settings": cast(ModelSettings, self._settings | config),
            "model_request_parameters": self._parameters(request),
        }
        if speaker.on_text is None:
            return await direct.model_request(self.model, history, **options)
        async with direct.model_request_stream(self.model, history, **options) as stream:
            async for event in stream:
                match event:
                    case (
                        messages.PartStartEvent(part=messages.TextPart(content=text))
                        | messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text))
                    ):
                        speaker.say(text)
            return stream.get()

    def _parameters(self, request: ModelRequest) -> models.ModelRequestParameters:
        tools = [
            ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=dict(tool.parameters))
            for tool in request.tools
        ]
        # With a format set, some vendors' models cannot call a tool. There the prompt and validation do the work.
        if request.output_schema is None or tools or not self.model.profile.get("supports_json_schema_output"):
            return models.ModelRequestParameters(function_tools=tools)
        answer = OutputObjectDefinition(json_schema=dict(request.output_schema), name="answer")
        return models.ModelRequestParameters(output_mode="native", output_object=answer)

    def _explained(self, error: Exception) -> ModelError:
        if not isinstance(error, ModelError):
            status = getattr(error, "status_code", None)
            cause, error = (
                error,
                ModelError(f"{type(error).__name__}: {error}", status if type(status) is int else None),
            )
            error.__cause__ = cause
        secrets = Secrets()
        if isinstance(key := getattr(getattr(self.model, "client", None), "api_key", None), str):
            secrets.add(key)
        return explained(error, f"model `{self.name}` of {self.model.system}", secrets)


vendor_of.register(_Bridged, lambda bridged: bridged.model.system)
server_of.register(_Bridged, lambda bridged: bridged.address)


class _Speaker:
    """Passes text on, and tells an error of the caller's `on_text` from one of the model."""

    def __init__(self, on_text: OnText | None) -> None:
        self.on_text, self.is_speaking, self._spoke = on_text, False, False

    def say(self, text: str) -> None:
        if text and self.on_text is not None:
            self.is_speaking = self._spoke = True
            self.on_text(text)
            self.is_speaking = False

    def finish(self, whole: str) -> None:
        if not self._spoke:
            self.say(whole)
