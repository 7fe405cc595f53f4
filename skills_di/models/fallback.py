"""`Fallback`: several models that stand in for one another."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from skills_di.errors import DeclarationError, ModelError
from skills_di.injection.settings import is_loader
from skills_di.messages import ModelReply, ModelRequest
from skills_di.models.default import default_model
from skills_di.models.origin import server_of, vendor_of
from skills_di.models.protocol import Model, OnText, is_model

Ask = Callable[[Model, ModelRequest, OnText | None], Awaitable[ModelReply]]

# These speak of the account or of the moment, so another vendor may well accept the same request.
_NOT_ABOUT_THE_REQUEST = frozenset({401, 402, 403, 407, 408, 409, 423, 424, 425, 429, 498, 499})


class Fallback:
    """A model that asks each of `models` in turn, until one replies. Every request starts again at the first.

    After a `ModelError` it tries the next model, unless the status blames the request (such as 400) or some text has
    already been streamed. `session.configure(model=...)` renames only the first model, since a name means nothing to
    another vendor.
    """

    def __init__(self, *models: Model | str) -> None:
        if not models:
            raise DeclarationError("Fallback(...) takes the models to try, in order, and was given none.")
        self.models = tuple(member for given in models for member in members_of(_as_member(given)))
        """In the order in which they are asked, with those of a nested `Fallback` in its place."""

    @property
    def name(self) -> str:
        """The first model's name."""
        return self.models[0].name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.models))})"

    async def reply(self, request: ModelRequest, on_text: OnText | None = None) -> ModelReply:
        """Return the first reply that a model gives.

        Raises:
            ModelError: No model replied. If all were tried, the error has each one's cause and the last one's status.
        """
        return await _first_reply(self.models, request, on_text, lambda model, *given: model.reply(*given))


vendor_of.register(Fallback, lambda model: vendor_of(model.models[0]))
server_of.register(Fallback, lambda model: server_of(model.models[0]))


def members_of(model: Model) -> tuple[Model, ...]:
    """The models that make this one's requests. A subclass with its own `reply` makes them itself."""
    return model.models if isinstance(model, Fallback) and type(model).reply is Fallback.reply else (model,)


async def reply_through(model: Model, request: ModelRequest, on_text: OnText | None, ask: Ask) -> ModelReply:
    """The model's reply, with `ask(member, request, on_text)` in place of each member's `reply`."""
    return await _first_reply(members_of(model), request, on_text, ask)


async def _first_reply(
    models: tuple[Model, ...], request: ModelRequest, on_text: OnText | None, ask: Ask
) -> ModelReply:
    if len(models) == 1:
        return await ask(models[0], request, on_text)
    spoke = False

    def watch(text: str) -> None:
        nonlocal spoke
        spoke = spoke or bool(text)
        assert on_text is not None
        on_text(text)

    failures: list[ModelError] = []
    for model in models:
        try:
            return await ask(model, request, None if on_text is None else watch)
        except ModelError as error:
            if spoke or _blames_the_request(error):
                for earlier in failures:
                    error.add_note(f"Asked because an earlier model failed: {earlier}")
                raise
            failures.append(error)
        request = replace(request, config={key: value for key, value in request.config.items() if key != "model"})
    causes = " ".join(f"({number}) {error}" for number, error in enumerate(failures, 1))
    raise ModelError(f"all {len(failures)} models failed. {causes}", failures[-1].status) from failures[-1]


def _blames_the_request(error: ModelError) -> bool:
    return error.status is not None and 400 <= error.status < 500 and error.status not in _NOT_ABOUT_THE_REQUEST


def _as_member(given: object) -> Model:
    if isinstance(given, str) and given:
        return default_model(given)
    if is_model(given):
        return given
    if is_loader(given):
        raise DeclarationError(
            "Fallback(...) takes models or names, not loaders. To vary them between tenants, give the agent's "
            "`model=` a loader that returns the Fallback."
        )
    found = "an empty name" if isinstance(given, str) else f"a {type(given).__name__}"
    raise DeclarationError(f"Fallback(...) takes models or names, each as an argument of its own, and got {found}.")
