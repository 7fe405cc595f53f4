"""`ModelChoice`: an agent's `model=`, as a loader."""

from types import FunctionType
from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.callables.signatures import name_of
from skills_di.injection.plans.uses import Requirements
from skills_di.injection.settings import Setting, is_loader, marker_for
from skills_di.injection.state import Loader, Scope, Variable
from skills_di.models import AnthropicMessages, Model, OpenAIChat, OpenAIResponses
from skills_di.models.default import ChatFirst, default_model
from skills_di.models.fallback import members_of
from skills_di.models.origin import server_of, vendor_of
from skills_di.models.protocol import is_model
from skills_di.models.served.model import settings_of

__all__ = ["ModelChoice", "as_model", "server_of", "vendor_of"]

_CHOICE = "__skills_di_model__"
_BUILT_IN = (OpenAIChat, OpenAIResponses, AnthropicMessages, ChatFirst)


class ModelChoice:
    """`loader` is a new function for each agent, so that overriding one agent's model leaves the others alone."""

    def __init__(self, given: Any) -> None:
        self.fixed: Model | None = None
        """The model, unless a loader chooses it."""
        if given is None or isinstance(given, str):
            given = default_model(given)
        if is_model(given):
            self.fixed, self.loader = given, _giving(given)
        elif is_loader(given):
            self.loader = _choosing(given)
        else:
            raise DeclarationError(
                "model= takes a name, a Model such as skills_di.models.OpenAIChat(name), or a loader of either."
            )
        self._given = given
        setattr(self.loader, _CHOICE, self)
        self.setting = Setting(self.loader, "model")
        self._requirements = Requirements([self.setting.use])
        members = () if self.fixed is None else members_of(self.fixed)
        self.own_settings = tuple(setting for member in members for setting in settings_of(member))
        """What a fixed model, or each model of a fixed `Fallback`, loads for itself: its key and its URL."""
        built_in = bool(members) and all(type(member) in _BUILT_IN for member in members)
        self.reads_scope = bool(self.own_settings) or not built_in
        """False for built-in models with no loaders, which need not run under the session's scope."""
        self._own_uses = [setting.use for setting in self.own_settings]
        self._own_requirements = Requirements(self._own_uses)

    @staticmethod
    def behind(loader: Any) -> "ModelChoice | None":
        """The choice whose `loader` this is, if it is one's. That lets a test put `agent.model` back."""
        choice: ModelChoice | None = vars(loader).get(_CHOICE) if isinstance(loader, FunctionType) else None
        return choice if choice is not None and choice.loader is loader else None

    @property
    def description(self) -> str:
        """For a person: the model's name or, with no loader run, where it comes from."""
        if self.fixed is not None:
            return self.fixed.name
        return f"the model from `{name_of(marker_for(self._given).dependency)}`"

    def implicits(self) -> set[Variable]:
        uses = [self.setting.use] if self.fixed is None else self._own_uses
        return {implicit for use in uses for implicit in use.implicits()}

    def check(self, scope: Scope) -> None:
        """Raise if its loader, or the loader of a fixed model's key or URL, needs what cannot be supplied."""
        if self.fixed is None or self.loader in scope.entries:
            self._requirements.check(scope)
        elif self._own_uses:
            self._own_requirements.check(scope)


def as_model(chosen: Any) -> Model:
    if isinstance(chosen, str) and chosen:
        return default_model(chosen)
    if not is_model(chosen):
        raise DeclarationError(f"the loader of model= gave {_described(chosen)}. It must give a Model or a name.")
    return chosen


def _described(chosen: Any) -> str:
    return "an empty name" if isinstance(chosen, str) else f"a {type(chosen).__name__}"


def _giving(fixed: Model) -> Loader:
    def model() -> Model:
        return fixed

    return model


def _choosing(given: Any) -> Loader:
    marker = marker_for(given)

    def model(chosen: Any = marker) -> Model:
        return as_model(chosen)

    return model
