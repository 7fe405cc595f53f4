"""Opening Qdrant's client for a location: memory, a folder or a server."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import httpx2
from qdrant_client import QdrantClient

from skills_di.errors import DeclarationError, StoreError

Location = str | os.PathLike[str] | None


def is_server(location: Location) -> bool:
    return isinstance(location, str) and location.lstrip().lower().startswith(("http://", "https://"))


def connect(location: Location, api_key: str | None) -> QdrantClient:
    if is_server(location):
        return _server(str(location), api_key)
    if api_key is not None or re.search(r"://|^[\w.-]{2,}:633[34]/?$", str(location)):
        raise DeclarationError("a Qdrant server's URL starts with http:// or https://, and only a server takes a key.")
    if location is None or location == ":memory:":
        return QdrantClient(":memory:")
    if not location:
        raise DeclarationError("a knowledge base's location is empty. Give a folder or a URL, or None for memory.")
    try:
        return QdrantClient(path=os.fspath(location), force_disable_check_same_thread=True)
    except (RuntimeError, OSError, ValueError) as error:
        raise StoreError(
            f"the knowledge base in {location} cannot be opened: {error} "
            "A folder serves one KnowledgeBase at a time: share that object, or use a server."
        ) from error


def _server(location: str, api_key: str | None) -> QdrantClient:
    try:
        url = httpx2.URL(location.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if not url.host or not 0 < (url.port or 1) < 2**16:
        raise DeclarationError("a Qdrant server's URL has a host and perhaps a port, as in https://host:6333.")
    # A key that was read from a file often ends in a newline.
    key = None if api_key is None else api_key.strip()
    if key and not (key.isascii() and key.isprintable()):
        raise DeclarationError("the Qdrant server's key has characters that no key has.")
    # The client would drop these from the URL.
    login: dict[str, Any] = {"auth": (url.username, url.password)} if url.userinfo else {}
    return QdrantClient(
        url=f"{url.scheme}://{url.netloc.decode()}",
        port=_port(location, url),
        prefix=url.path.rstrip("/").removesuffix("/dashboard"),
        api_key=key or None,
        timeout=30,
        check_compatibility=False,
        **login,
    )


def _port(location: str, url: httpx2.URL) -> int | None:
    """For a URL that names none. Plain HTTP is Qdrant itself, and HTTPS is usually a proxy in front of it."""
    return 6333 if url.scheme == "http" and urlsplit(location.strip()).port is None else None
