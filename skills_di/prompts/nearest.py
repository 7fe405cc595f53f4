"""Telling an author which name was probably meant."""

from collections.abc import Iterable


def no_such(kind: str, name: object, known: Iterable[str]) -> str:
    import difflib

    wanted = str(name)[:100]
    nearest = ", ".join(f"`{match[:100]}`" for match in difflib.get_close_matches(wanted, list(known), n=3, cutoff=0))
    return f"there is no {kind} `{wanted}`. {f'The nearest: {nearest}' if nearest else 'There are none'}."
