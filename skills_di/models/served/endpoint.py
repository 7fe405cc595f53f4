"""Where a model's requests go, and with which credentials."""

import re
from base64 import b64encode
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from skills_di.errors import ModelError, UsageError
from skills_di.injection.running.supervision import in_context
from skills_di.injection.secrets import Secrets
from skills_di.injection.values import causes_of
from skills_di.models.http.bodies import Receiver, pump
from skills_di.models.http.encoding import decode
from skills_di.models.http.pool import current_pool
from skills_di.models.replies import bill_of, billed
from skills_di.models.served.vendor import Vendor

model_is_scoped: ContextVar[bool] = ContextVar("skills_di.model_is_scoped", default=False)
"""True during the `reply` of a model that a loader gave. Whenever it was made, its URL and key may be a tenant's."""

_ALWAYS = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "skills-di"}
_LONGEST_MESSAGE = 1000


class Endpoint:
    """One path of a vendor's API, on its own server or on a compatible one.

    A scoped URL gets none of the environment's headers. A scoped key goes without those that name an account.
    """

    def __init__(
        self,
        vendor: Vendor,
        path: str,
        base_url: str,
        key: str,
        *,
        client: Any = None,
        scoped_url: bool = False,
        scoped_key: bool = False,
        key_is_given: bool = True,
    ) -> None:
        self._vendor, self._path, self._client, self._key = vendor, path, client, key.strip()
        self._scoped_url, self._scoped_key, self._key_is_given = scoped_url, scoped_key, key_is_given
        base = split_url(base_url, vendor)
        # HTTP libraries log and cache URLs, so a user and password travel in a header instead.
        self._where = base.netloc.rpartition("@")[2]
        root = base.path.rstrip("/")
        # Anthropic's SDK wants a root without the version, and a gateway's docs often give one with it.
        root = root.removesuffix("/v1") if path.startswith("/v1/") else root
        self.url = base._replace(netloc=self._where, path=root + path).geturl()
        user, password = base.username or "", base.password or ""
        self._login = b64encode(unquote(f"{user}:{password}").encode()).decode() if user or password else ""
        self.url_secrets = (password or user, unquote(password or user), self._login)
        self.host, port = address_in(base)
        self.server = f"{self.host}:{port}"

    async def post(self, body: bytes, stream: bool, receive: Receiver) -> None:
        """Send a request and pass its response to `receive`, whose exceptions come out unchanged."""
        if self._client is not None:
            from skills_di.models.http import sdk

            # As a mapping, because some clients (Azure's) route by what the body says.
            await pump(sdk.post(self._client, self._path, stream, body=decode(body)), receive)
            return
        caller = copy_context()
        # Sockets and timers keep the context that they were made in, and shared ones outlive this caller.
        exchange = self._post_pooled(self._headers, body, stream, lambda chunk: caller.run(receive, chunk))
        await in_context(Context(), exchange)

    async def _post_pooled(self, headers: dict[str, str], body: bytes, stream: bool, receive: Receiver) -> None:
        async with (pool := await current_pool()):
            await pool.transport(self.url).post(self.url, headers, body, stream, receive)

    def explain(self, model: str, error: ModelError) -> ModelError:
        """The error as the caller should see it."""
        secrets = Secrets()
        of_client = [getattr(self._client, name, None) for name in ("api_key", "auth_token")]
        sent = [value.split()[-1:] for name, value in self._account.items() if self._vendor.is_credential(name)]
        secrets.add([self._key, self.url_secrets, [each for each in of_client if isinstance(each, str)], sent])
        lacks_key = error.status == 401 and self._scoped_url and not (self._key or self._login)
        advice = f" {self._no_scoped_key}" if lacks_key else ""
        return explained(error, f"model `{model}` at {self._where}", secrets, advice)

    @property
    def _no_scoped_key(self) -> str:
        variable = self._vendor.key_variable
        return f"{variable} is not used where a loader chose the URL or the key: give one with api_key=."

    @cached_property
    def _account(self) -> dict[str, str]:
        """The headers that say who is asking."""
        vendor = self._vendor
        headers = {vendor.key_header: vendor.key_prefix + self._key} if self._key and not self._login else {}
        for name, value in () if self._scoped_url else vendor.environment_headers(with_token=not self._key_is_given):
            if not (self._scoped_key and (vendor.is_credential(name) or name in vendor.account)):
                headers[name] = value
        return headers | {"Authorization": f"Basic {self._login}"} if self._login else headers

    @cached_property
    def _headers(self) -> dict[str, str]:
        vendor = self._vendor
        is_hosted = f".{self.host}".endswith(f".{urlsplit(vendor.hosted_url).hostname}")
        if is_hosted and not any(map(vendor.is_credential, self._account)):
            if self._scoped_url or self._scoped_key:
                raise ModelError(f"there is no API key. {self._no_scoped_key}")
            raise ModelError(
                f"there is no API key. Set {vendor.key_variable}, or {vendor.url_variable} for a server that "
                "needs none."
            )
        for name, value in self._account.items():
            if not (value.isascii() and value.isprintable()):
                raise ModelError(f"the value for the {name} header has a line break or a character outside ASCII.")
        return {**_ALWAYS, **vendor.headers, **self._account}


def explained(error: ModelError, where: str, secrets: Secrets, advice: str = "") -> ModelError:
    """The error with where it happened, on one short line, and with no credentials in it or its causes."""
    message, cause = secrets.hide(str(error)), error.__cause__
    if cause is not None and any(_shows(each, secrets) for each in (cause, *causes_of(cause))):
        cause = None
    message = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", message[:_LONGEST_MESSAGE]).strip()
    cleaned = ModelError(f"{where}: {message}{advice}", error.status)
    cleaned.__cause__ = cause
    bill = bill_of(error)
    return cleaned if bill is None else billed(cleaned, bill.usage, was_silent=bill.was_silent)


def split_url(base_url: str, vendor: Vendor) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    # The URL is left out, since it may hold a password.
    raise UsageError(
        f"base_url (or {vendor.url_variable}) must be an http or https URL, such as http://localhost:8080/v1."
    )


def address_in(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _shows(error: BaseException, secrets: Secrets) -> bool:
    text = f"{error} {error!r}"
    return secrets.hide(text) != text
