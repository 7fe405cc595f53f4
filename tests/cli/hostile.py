"""Text that tries to control a terminal."""

ACTIVE = "\x1b\x07\x08\r\x7f\x85\x9b\x9d\u202e\u2066\u200f\u2028\U000e0041"
MARKUP = "[red]x[/] [link=file:///]y[/nope] :smile:"
TEXT = f"{MARKUP}\x1b[2J\x1b]52;c;aGk=\x07\x9b1A{ACTIVE}"


def assert_inert(shown):
    assert not set(shown) & set(ACTIVE)
    assert MARKUP in shown
    assert r"\u202e" in shown
