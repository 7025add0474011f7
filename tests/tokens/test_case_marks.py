"""`data.subwords.case_marks`, and the size of a vocabulary that no key gives."""

import random

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt.tokens.case_marks import MARK
from nmt.tokens.subwords import Subwords, learn_subwords
from nmt.tokens.units import Units

LINES = ["the commission meets in july", "собака бежит", "straße ılık éire", "ο σκύλος", "犬が走る"]


@pytest.fixture(scope="module")
def marked():
    return Subwords(learn_subwords(LINES * 20, 500, marks_case=True))


@pytest.mark.parametrize("word", ["commission", "собака", "éire", "σκύλος"])
def test_a_word_with_a_capital_has_the_pieces_of_the_plain_one(marked, word):
    assert marked.texts_of(word.title())[-1:] == marked.texts_of(word) == [f"▁{word}"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("aAcCiIıİsSßẞéÉσςΣсС犬 \t.(1'▁\u0301"))
def test_any_text_comes_back(marked, text):
    assert marked.decode(marked.encode([text])[0]) == text


def test_sentencepiece_alone_writes_and_reads_the_marks(marked):
    processor = sentencepiece.SentencePieceProcessor(model_proto=marked.model)
    pieces = processor.encode("The Commission (July), NATO", out_type=str)
    assert "".join(pieces).count(MARK) == 3
    assert processor.decode(pieces) == "The Commission (July), NATO"


def test_a_rare_letter_gets_no_piece_and_so_is_carried_around_the_model():
    subwords = Subwords(learn_subwords([*LINES * 200, "Łódź"], 500, marks_case=True))
    assert subwords.alphabet.isdisjoint("Łłź") and subwords.alphabet >= set("Éé")


def test_a_mark_before_no_letter_is_not_written(marked):
    mark, digit, word = marked.encode([MARK, "1", "july"])
    assert marked.decode([*word, *mark, *digit, *mark]).split() == ["july", "1"]


def test_a_mark_belongs_to_its_word(marked):
    line = "in July meets"
    ids = marked.encode([line])[0]
    _, start, stop, _ = Units(marked).bounds(line, ids)
    assert marked.decode(ids[start:stop]) == "July"


def test_the_model_names_no_file_and_is_the_same_each_time(marked):
    assert b".tsv" not in marked.model
    assert learn_subwords(LINES * 20, 500, marks_case=True) == marked.model


@pytest.mark.parametrize(("first", "letters", "wanted"), [("a", 26, 1100), ("一", 2000, 3700)])
def test_a_vocabulary_has_the_characters_and_more_by_the_root_of_the_length(first, letters, wanted):
    chance, alphabet = random.Random(0), [chr(ord(first) + n) for n in range(letters)]
    lines = ["".join(chance.choices(alphabet, k=10)) for _ in range(7000)]
    assert Subwords(learn_subwords(lines, None)).size == wanted
