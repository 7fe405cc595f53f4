import re

import pytest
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


def holding(text, words):
    (passage,) = (passage for passage in passages(text) if words in passage)
    return passage


def test_a_passage_starts_with_the_headings_that_it_is_under():
    filler = "Some words here. " * 100
    text = f"Shop\n====\n\n## Returns\n{filler}Thirty days.\n### Sale\nNone.\n## Empty\n## Pets\nDogs only."
    assert holding(text, "Thirty days.").startswith("Shop\n====\n## Returns\nSome words")
    assert passages(text)[-3:] == [
        "Shop\n====\n## Returns\n### Sale\nNone.",
        "Shop\n====\n## Empty",
        "Shop\n====\n## Pets\nDogs only.",
    ]


def test_front_matter_and_comments_in_code_are_not_headings():
    text = "---\ntitle: Guide\n---\n### Setup\n```sh\n# install it\n```\n\n" + "Some words here. " * 60 + "The end."
    assert holding(text, "The end.").startswith("### Setup\nSome words")


@pytest.mark.parametrize("edge", ["|", ""])
def test_every_row_of_a_long_table_is_whole_and_under_its_own_header(edge):
    tables = {
        f"{edge}{kind} | Price{edge}\n{edge}---|--:{edge}": [f"{edge}{kind} no. {n}. | {n}{edge}" for n in range(99)]
        for kind in ("Bolt", "Nut")
    }
    text = "# Prices\n" + "\n\n".join("\n".join([header, *rows]) for header, rows in tables.items())
    found = passages(text)
    for header, rows in tables.items():
        for row in rows:
            (passage,) = (passage for passage in found if row in passage)
            assert passage.startswith("# Prices\n")
            assert passage.index(header) < passage.index(row)


def test_a_row_that_is_too_wide_names_its_first_cell_and_the_column_of_each_value():
    names, values = (" | ".join(f"{word} number {n}." for n in range(80)) for word in ("Column", "Value"))
    passage = holding(f"Part | {names}\n{'---|' * 81}\nBolt | {values}", "Value number 79.")
    assert passage.startswith("Part: Bolt\n")
    assert passage.endswith("Column number 79.: Value number 79.")


def test_a_short_document_is_kept_as_it_was_written():
    assert passages("# Pets\n\nDogs only.\n") == ["# Pets\n\nDogs only."]


@settings(max_examples=50, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["# {}", "### {}", "{}\n---", "{}", "a|{}\n-|-", "b|{}"]), st.integers(1, 150)))
)
def test_no_word_of_any_markdown_is_lost_and_no_passage_is_too_long(lines):
    words = [[f"w{line}x{n}" for n in range(count)] for line, (_, count) in enumerate(lines)]
    found = passages("\n".join(form.format(" ".join(some)) for (form, _), some in zip(lines, words, strict=True)))
    assert all(0 < len(passage) <= PASSAGE_CHARS for passage in found)
    assert {word for some in words for word in some} <= set(re.findall(r"\w+", " ".join(found)))
