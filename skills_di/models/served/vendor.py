"""`Vendor`: where an API is hosted, how it takes a key, and what the environment says of both."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Vendor(NamedTuple):
    name: str
    """In lower case. In upper case, it begins the names of the environment's variables."""
    hosted_url: str
    client: str
    """The class that `client=` takes."""
    key_header: str
    key_prefix: str = ""
    headers: Mapping[str, str] = {}
    """What every request has."""
    account: Mapping[str, str] = {}
    """The variable behind each header that names the operator's account."""
    token_variable: str = ""
    """The variable with a bearer token, which stands beside the environment's key."""

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    def is_credential(self, header: str) -> bool:
        return header in ("Authorization", self.key_header)

    def environment_headers(self, *, with_token: bool) -> Iterator[tuple[str, str]]:
        """Their names are in title case, and a later one replaces an earlier one, as in the vendor's SDK."""
        if with_token and self.token_variable and (token := os.environ.get(self.token_variable, "").strip()):
            yield "Authorization", f"Bearer {token}"
        for name, variable in self.account.items():
            if value := os.environ.get(variable):
                yield name, value
        for line in os.environ.get(f"{self.name.upper()}_CUSTOM_HEADERS", "").splitlines():
            name, colon, value = line.partition(":")
            if colon:
                yield name.strip().title(), value.strip()
