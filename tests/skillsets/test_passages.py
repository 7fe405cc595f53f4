from hypothesis import given, settings
from hypothesis import strategies as st

from skillsets._knowledge.passages import PASSAGE_CHARS, passages


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(["word ", "x", "An end. ", "\n\n", "語。", " "]), st.integers(1, 400))))
def test_passages_are_bounded_and_lose_only_white_space(runs):
    text = "".join(piece * times for piece, times in runs)
    pieces = list(passages(text))
    assert all(0 < len(piece) <= PASSAGE_CHARS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_a_passage_ends_with_a_paragraph_or_else_a_sentence():
    paragraph = ("Some words here. " * 30).strip()
    assert list(passages(f"{paragraph}\n\n{paragraph}")) == [paragraph, paragraph]
    assert all(piece.endswith("here.") for piece in passages(f"{paragraph} " * 5))
