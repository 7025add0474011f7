"""A sentence in capitals, for a model that was trained on hardly any."""

from dataclasses import replace

import pytest

from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.splitters import Splitter
from nmt.tokens.subwords import Subwords, learn_subwords
from nmt.tokens.words import SPECIAL, Words
from tests.inference.test_text import ALPHABET, pipeline_of, translated

LINES = [
    "The dog runs to Berlin.",
    "A man from the USA sees the dog.",
    "Собака бежит в парк с мячом.",
    "Bu ılık bir gün.",
    ALPHABET,
]


@pytest.fixture(scope="module")
def codec():
    pieces = Subwords(learn_subwords(LINES * 20, 600))
    return Codec(pieces, pieces, lacks_capitals=True)


@pytest.mark.parametrize(
    ("line", "seen"),
    [
        ("THE DOG RUNS TO BERLIN.", ["The dog runs to Berlin."]),
        ("A MAN FROM THE USA SEES THE DOG.", ["A man from the USA sees the dog."]),
        ("СОБАКА БЕЖИТ В ПАРК.", ["Собака бежит в парк."]),
        ("БЕЖИТ", ["бежит"]),  # the vocabulary has none of these capitals
        ("BU ILIK BİR GÜN.", ["Bu ılık bir gün."]),
        ("THE DOG RUNS! The man sees.", ["The dog runs!", "The man sees."]),
        ("THE <b>DOG</b> SEES %s MAN", ["The dog sees X man"]),
        ("THE DOG SEES B52 MAN", ["The dog sees B52 man"]),
        ("The DOG runs.", ["The DOG runs."]),
        ("USA", ["USA"]),
        ("你好你好你好 HTML", ["你好你好你好 HTML"]),
    ],
)
def test_the_model_sees_the_usual_case_and_the_line_keeps_its_own(codec, line, seen):
    assert translated(codec, line) == (line, seen)


def test_a_model_that_knows_capitals_sees_them(codec):
    codec = replace(codec, lacks_capitals=False)
    assert translated(codec, "THE DOG RUNS.", str.lower) == ("the dog runs.", ["THE DOG RUNS."])


@pytest.mark.parametrize(
    ("language", "written", "wanted"),
    [
        ("de", "die Straße", "DIE STRASSE"),
        ("tr", "bir", "BİR"),
        (None, "bir ılık", "BİR ILIK"),
        ("en", "Yıldız is", "YILDIZ IS"),
        ("el", "ένα σπίτι", "ΕΝΑ ΣΠΙΤΙ"),
    ],
)
def test_capitals_are_those_of_the_target_language(codec, language, written, wanted):
    data = {"target_language": language}
    assert translated(codec, "THE BIG DOG", lambda _: written, data=data)[0] == wanted


def test_a_term_in_capitals_keeps_them(codec):
    markup = Markup(glossary=Glossary([("MAN", "MAN"), ("dog", "dog")]))
    _, seen = translated(replace(codec, markup=markup), "THE MAN SEES THE DOG")
    assert seen == ["The MAN sees the dog"]


def test_alignments_count_the_lines_own_words(codec):
    pipeline = pipeline_of(codec, infer={"with_alignments": "hard"})
    usual, loud = pipeline.translate(["The dog runs to 😀", "THE DOG RUNS TO 😀"])
    assert loud[0].alignment == usual[0].alignment and (0, 0) in loud[0].alignment


def test_a_vocabulary_of_lower_case_words_gets_no_capital():
    words = Words(Splitter(None, None), [*SPECIAL, "the", "dog"])
    line, seen = translated(Codec(words, words, lacks_capitals=True), "THE DOG")
    assert (line, seen) == ("THE DOG", ["the dog"])
