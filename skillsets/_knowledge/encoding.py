"""Decoding a text file, with no guess between the code pages that only its author can tell apart."""

import json

from skillsets._western_text import looks_western


def decoded(data: bytes) -> str | None:
    """Its text in any Unicode encoding, or else in cp1252 if that looks Western European. Otherwise None."""
    encoding = json.detect_encoding(data)  # By its byte order mark, or the zeros in its first bytes.
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            return None
    return data.decode("cp1252") if looks_western(data) else None
