"""A sentence in capitals, for a model that was trained on hardly any.

The model is shown the sentence in its usual case, and its translation is put into capitals.
"""

import re
from itertools import groupby

import regex

from nmt.corpus.languages import base_of
from nmt.tokens.codec import Codec
from nmt.tokens.markup.codes import CodedText
from nmt.tokens.markup.masking import Items
from nmt.tokens.markup.terms import Hit
from nmt.tokens.words import UNKNOWN

_WORD = regex.compile(r"(?<!\w)[\p{L}\p{M}]++(?:['’][\p{L}\p{M}]++)*+(?!\w)")
_NO_WORD = re.compile(rf"(&#?\w+;|{UNKNOWN})")
_LONGEST_ABBREVIATION = 3
_DOTTED_I_LANGUAGES = ("tr", "az")
_WITHOUT_TONOS = str.maketrans("ΆΈΉΊΌΎΏ", "ΑΕΗΙΟΥΩ")  # Greek in capitals has no accents


def is_in_capitals(text: str) -> bool:
    """False for a short abbreviation, and for a text that is mostly in a script without case."""
    words = _WORD.findall(text) if text.isupper() else []
    letters = "".join(words)
    is_cased = 2 * sum(map(str.isupper, letters)) > len(letters)
    return is_cased and len(letters) > _LONGEST_ABBREVIATION


def readable(sentence: CodedText, codec: Codec) -> CodedText:
    """Words that became codes only for a capital that the model lacks are words again."""

    def is_readable(code: str) -> bool:
        is_carried = re.fullmatch(codec.carried, code) and code.isupper()
        return bool(is_carried) and not re.search(codec.carried, _lower_cases(code)[0])

    return sentence.keeping({code for code in sentence.codes if not is_readable(code)})


def in_usual_case(sentence: CodedText, codec: Codec) -> CodedText:
    """Each word gets the case that takes the fewest tokens, and then the commonest."""
    sentence, tokenizer = readable(sentence, codec), codec.source
    first, terms = _WORD.search(sentence.text), _terms_in_capitals(sentence.text, codec)

    def recased(match: regex.Match[str]) -> str:
        if any(hit.start <= match.start() < hit.stop for hit in terms):
            return match[0]
        word, lowers = match[0], _lower_cases(match[0])
        needs_capital = first and match.start() == first.start() and word[0] in tokenizer.alphabet
        forms = [*lowers, *(word[0] + lower[1:] for lower in lowers), word]
        costs = [
            (ids.count(tokenizer.unknown_id), needs_capital and form in lowers, len(ids), sum(ids))
            for form, ids in zip(forms, tokenizer.encode(forms), strict=True)
        ]
        return forms[costs.index(min(costs))]

    return sentence.rewritten(lambda text: _WORD.sub(recased, text))


def in_capitals(translation: Items, language: str | None) -> Items:
    """Codes, entities and `<unk>` stay as they are."""
    has_dotted_i = base_of(language) in _DOTTED_I_LANGUAGES if language else "ı" in translation
    changed: Items = []
    for is_text, items in groupby(translation, lambda item: isinstance(item, str)):
        if not is_text:
            changed += items
            continue
        for place, part in enumerate(_NO_WORD.split("".join(map(str, items)))):
            words = part.replace("i", "İ") if has_dotted_i else part
            changed += part if place % 2 else words.upper().translate(_WITHOUT_TONOS)
    return changed


def _terms_in_capitals(text: str, codec: Codec) -> list[Hit]:
    """The glossary's terms that would match in no other case, as `IT` would not."""
    if (glossary := codec.markup.glossary) is None:
        return []
    hits = glossary.hits(text)
    return [hit for hit in hits if not any(glossary.hits(text[hit.start : hit.stop].lower()))]


def _lower_cases(text: str) -> tuple[str, str]:
    """As most languages have it, and as Turkish has it."""
    text = text.replace("İ", "i")
    return text.lower(), text.replace("I", "ı").lower()
