"""Decoding a text file, with no guess between the code pages that only its author can tell apart."""

import json
import re

# In other code pages than the Western one, text read as cp1252 has runs of accents, or symbols inside its words.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{3}|[^\0-\x7f\xa0‘’“”„«»…–—•·]{4}|Ã[\x80-¿]|[a-z][ƒ†‡ˆ‰Ÿ¡£¥§³¹¾¿][a-zà-ÿ]"  # noqa: RUF001
)


def decoded(data: bytes) -> str | None:
    """Its text in any Unicode encoding, or else in cp1252 if that looks Western European. Otherwise None."""
    encoding = json.detect_encoding(data)  # By its byte order mark, or the zeros in its first bytes.
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            return None
    text = data.decode("cp1252", errors="replace")
    return None if "\ufffd" in text or _NOT_WESTERN.search(text) else text
