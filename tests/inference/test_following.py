from nmt.config.schema import ParamsConfig
from nmt.inference.reranking import Candidate
from nmt.inference.terms import following_terms
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary

GLOSSARY = Glossary([("dog", "Hund"), ("cat", "Katze"), ("cow", "Kuh")])
UNAIDED = {"a dog": "ein Hund", "a cat": "eine Mieze", "a cow": "ein Rind", "a hen": "ein Huhn"}
AIDED = {"a cat": "eine Katze", "a cow": "ein Ochse"}


def followed(lines, glossary=GLOSSARY):
    calls = []

    def translate(lines, codec):
        calls.append(list(lines))
        is_aided = (codec.markup.source(line) != line for line in lines)
        pairs = zip(lines, is_aided, strict=True)
        return [[Candidate(0, (AIDED if a else UNAIDED).get(line, ""))] for line, a in pairs]

    codec = Codec(None, None, markup=Markup(None, glossary))
    found = following_terms(lines, codec, ParamsConfig(), translate)
    return [best.text for (best,) in found], calls


def test_only_a_line_that_misses_a_term_is_given_it_and_only_a_gain_is_kept():
    texts, calls = followed(list(UNAIDED))
    assert texts == ["ein Hund", "eine Katze", "ein Rind", "ein Huhn"]
    assert calls == [list(UNAIDED), ["", "a cat", "a cow", ""]]


def test_nothing_is_translated_twice_without_need():
    assert followed(["a dog", "a hen"]) == (["ein Hund", "ein Huhn"], [["a dog", "a hen"]])
    assert followed(["a cat"], None) == (["eine Mieze"], [["a cat"]])
