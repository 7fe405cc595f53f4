"""From a model's `base_url=`, `api_key=` and `client=` to the endpoint of one request."""

import inspect
import os
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import cached_property
from typing import Any, TypeAlias

from fast_depends.dependencies import Dependant
from pydantic import SecretStr

from skills_di.errors import DeclarationError, UsageError
from skills_di.injection.secrets import Secrets
from skills_di.injection.settings import Setting, is_loader, marker_for
from skills_di.injection.state import Loader, current_scope
from skills_di.messages import ModelReply
from skills_di.models.served.endpoint import Endpoint, address_in, model_is_scoped, split_url
from skills_di.models.served.vendor import Vendor

TextOrLoader: TypeAlias = str | SecretStr | Loader | Dependant | None
Ask = Callable[[Endpoint], Awaitable[ModelReply]]


class Destination:
    """A URL or a key is *scoped* if it may be a tenant's: a loader gave it, or gave the model that holds it.

    The defaults for what the arguments leave out are read from the environment at once.
    """

    def __init__(
        self, model: str, vendor: Vendor, path: str, base_url: TextOrLoader, api_key: TextOrLoader, client: Any
    ) -> None:
        self._subject, self._vendor, self._path = f"model `{model}`", vendor, path
        self._default_url = os.environ.get(vendor.url_variable) or vendor.hosted_url
        self._default_key = os.environ.get(vendor.key_variable, "")
        self._loads_url, self._loads_key = is_loader(base_url), is_loader(api_key)
        self._url = None if base_url is None or self._loads_url else self._text("base_url", base_url)
        self._key = None if api_key is None or self._loads_key else self._text("api_key", api_key)
        self._client = client
        if client is not None:
            _check_client(client, vendor)
            if base_url is not None or api_key is not None:
                raise UsageError("client= is used as it is: set base_url and api_key on the client.")
        elif not self._loads_url:
            split_url(self._url or self._default_url, vendor)
        self.setting = _one_setting(self._subject, base_url, api_key) if self._loads_url or self._loads_key else None

    async def reach(self, ask: Ask) -> ModelReply:
        """Ask the endpoint for the scope in effect. Generator loaders stay open until the reply is whole."""
        if self.setting is None:
            return await ask(self._when_scoped if model_is_scoped.get() else self._fixed)
        of_scope = current_scope.get().secrets
        secrets = Secrets() if of_scope is None else of_scope

        async def ask_loaded(loaded: tuple[object, object]) -> ModelReply:
            url, key = self._url, self._key
            if self._loads_key:
                secrets.add(key := self._text("api_key", loaded[1]))
            if self._loads_url:
                url = self._text("base_url", loaded[0])
            endpoint = self._endpoint(url, key, model_is_scoped.get())
            if self._loads_url:
                secrets.add(endpoint.url_secrets)
            return await ask(endpoint)

        try:
            reply: ModelReply = await self.setting.load(copy_context(), ask_loaded)
        except Exception as error:
            secrets.keep_out_of(error)  # A loader's clean-up may quote what it gave.
            raise
        return reply

    @cached_property
    def address(self) -> tuple[str, int] | None:
        """The server's host and port, unless a loader chooses them."""
        if self._loads_url:
            return None
        url = str(self._client.base_url) if self._client else self._url or self._default_url
        return address_in(split_url(url, self._vendor))

    @cached_property
    def _fixed(self) -> Endpoint:
        return self._endpoint(self._url, self._key, from_loader=False)

    @cached_property
    def _when_scoped(self) -> Endpoint:
        return self._endpoint(self._url, self._key, from_loader=True)

    def _endpoint(self, url: str | None, key: str | None, from_loader: bool) -> Endpoint:
        if self._client is not None:
            return Endpoint(self._vendor, self._path, str(self._client.base_url), "", client=self._client)
        other_url = url is not None and url.rstrip("/") != self._default_url.rstrip("/")
        scoped_url = self._loads_url or (from_loader and other_url)
        scoped_key = self._loads_key or (from_loader and key not in (None, self._default_key))
        if scoped_url and not url:
            raise UsageError(
                f"the base_url of {self._subject} is empty in this scope. It never falls back on "
                f"{self._vendor.url_variable} or the hosted API: have the loader give a whole URL, or raise."
            )
        return Endpoint(
            self._vendor,
            self._path,
            url or self._default_url,
            ("" if scoped_url else self._default_key) if key is None else key,
            scoped_url=scoped_url,
            scoped_key=scoped_key,
            key_is_given=key is not None,
        )

    def _text(self, argument: str, value: object) -> str:
        if isinstance(value, SecretStr):
            return value.get_secret_value()
        if isinstance(value, str):
            return value
        found = "None" if value is None else f"a value of type {type(value).__name__}"
        hint = ' For a server that needs no key, give "".' if argument == "api_key" else ""
        raise UsageError(
            f"the {argument} of {self._subject} must be a str or a SecretStr, but is {found}. "
            f"The environment's is not used in its place.{hint}"
        )


def _one_setting(subject: str, base_url: Any, api_key: Any) -> Setting:
    """One plan loads both. A loader that they share then runs once, so the key belongs to the URL."""
    url, key = (marker_for(given) if is_loader(given) else None for given in (base_url, api_key))

    def endpoint(base_url: Any = url, api_key: Any = key) -> tuple[object, object]:
        return base_url, api_key

    return Setting(endpoint, "model", subject)


def _check_client(client: object, vendor: Vendor) -> None:
    if inspect.iscoroutinefunction(getattr(client, "post", None)):
        return
    if is_loader(client):
        raise takes_no_loader("client=")
    raise UsageError(f"client= takes an {vendor.client}, not a {type(client).__name__}.")


def takes_no_loader(argument: str) -> DeclarationError:
    return DeclarationError(
        f"{argument} takes a value, not a loader. To vary it between tenants, give the agent's `model=` a loader "
        "that returns the model."
    )
