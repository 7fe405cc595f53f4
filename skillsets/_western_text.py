"""Telling Western European text in cp1252 from text in another code page, which only its author could name."""

import re

# Western text has few accents in a row, no symbols inside words, and no byte pairs that spell an accent in UTF-8.
# Runs of quotes, dashes and dots are common in it, and so do not count.
_NOT_WESTERN = re.compile(
    rb"[^\x00-\x7f\x84\x85\x91-\x97\xa0\xab\xb7\xbb]{4}|[\xc0-\xff]{3}|[\x81\x8d\x8f\x90\x9d]|\xc3[\x80-\xbf]"
    rb"|[a-z][\x83\x86-\x89\x9f\xa1\xa3\xa5\xa7\xb3\xb9\xbe\xbf][a-z\xe0-\xff]"
)


def looks_western(data: bytes) -> bool:
    return data.isascii() or _NOT_WESTERN.search(data) is None
