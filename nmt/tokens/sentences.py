"""Splits a line into the pieces that are translated one by one, and joins their translations.

Each function returns all of its text. What lies between two sentences is a piece without words.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

import regex
import sentencex

from nmt.corpus.languages import language_of
from nmt.tokens.markup.codes import BREAK, CLOSE, MARKS, OPEN, POINT, WORD, CodedText

_BREAKS = regex.compile(rf"(?<!\s)\s*+(?:{BREAK}\s*+)++")
_LAYOUT = regex.compile(r"(?<!\s) *+[\t-\r\x85\u2028\u2029]\s*+")
_CODE_AFTER_STOP = regex.compile(rf"(?<= {OPEN}*\p{{L}}+{CLOSE}*[.!?]){WORD}(?=\Z|\p{{Lu}})")
_QUOTES = '"“”„«»「」『』()'  # sentencex would keep all the sentences between them together
# What may close a sentence. Chinese opens a quotation with `“`, and German closes one with it.
_AFTER_STOP = regex.compile(rf"(?:[{CLOSE}{POINT}\"'”’»」』)）]|[“«](?!\w))*+(\s*+)")
_NO_SPACES = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff01-\uff60]")
# Where to halve a sentence, best first. The group is what lies between the halves.
_PAUSES = [
    regex.compile(rf"(?:[;:–—][{CLOSE}]*(?=\s)|[；：])(\s*+)"),
    regex.compile(rf"(?:[,،][{CLOSE}\"”]*(?=\s)|[，、])(\s*+)"),
    regex.compile(r"(\s++)"),
    regex.compile(rf"[{WORD}{MARKS}]()"),
    regex.compile(r"(?s).()(?!\p{M})"),
]
_SHOWN = {ord(WORD): "Name"} | {ord(sign): "" for sign in MARKS + _QUOTES}  # to sentencex


def at_breaks(text: CodedText) -> list[CodedText]:
    """Splits at block tags, at emoji that end a statement, and at the `%n` of `Go on.%n`."""
    gaps = [match.span() for match in _BREAKS.finditer(text.text)]
    if next(filter(str.isalpha, text.text), "").isupper():  # else it is a name, as `out.%s` is
        gaps += (match.span() for match in _CODE_AFTER_STOP.finditer(text.text))
    return _apart(text, sorted(gaps))


def sentences(text: CodedText, language: str | None) -> list[CodedText]:
    """Without a language, English abbreviations are known."""
    known = language_of(language or "")
    code = known.language if known and known.language else "en"
    parts = _apart(text, (match.span() for match in _LAYOUT.finditer(text.text)))
    return [piece for part in parts for piece in _apart(part, _sentence_gaps(part.text, code))]


def halves(text: CodedText) -> list[CodedText]:
    """Splits at the strongest pause near the middle. A single character stays whole."""
    length = len(text.text)
    for pause in _PAUSES:
        gaps = [match.span(1) for match in pause.finditer(text.text)]
        margin = 0 if pause is _PAUSES[-1] else length // 5
        gaps = [(start, stop) for start, stop in gaps if margin < start and stop < length - margin]
        if gaps:
            return _apart(text, [min(gaps, key=lambda gap: abs(sum(gap) - length))])
    return [text]


def joined(pieces: Sequence[CodedText], translations: Sequence[str]) -> str:
    """Puts a space between two sentences, or none, as the translation's script does."""
    texts = list(translations)
    for index in range(1, len(pieces) - 1):
        if pieces[index].text in ("", " "):
            if _ends_without_spaces(texts[index - 1]) or not texts[index - 1]:
                texts[index] = ""
            elif _ends_without_spaces(pieces[index - 1].text):
                texts[index] = " "
    return "".join(texts).strip()


def _sentence_gaps(text: str, language: str) -> Iterable[tuple[int, int]]:
    plain = text.translate(_SHOWN)
    found = sentencex.get_sentence_boundaries(language, plain)
    found = [sentence for sentence in found if sentence["text"].strip()]
    if len(found) < 2:
        return
    places = [at for at, sign in enumerate(text) for _ in _SHOWN.get(ord(sign), sign)]
    for sentence, following in pairwise(found):
        # Text that has capitals begins its sentences with them: `"Why?" he asked.`
        if following["text"].lstrip()[0].islower() and not sentence["text"].islower():
            continue
        last = sentence["start_index"] + len(sentence["text"].rstrip()) - 1
        match = _AFTER_STOP.match(text, places[last] + 1)
        # With no space after it, a stop is inside a token, such as `@.@`.
        if match and (match[1] or not plain[last].isascii() or _NO_SPACES.match(text, match.end())):
            yield match.span(1)


def _apart(text: CodedText, gaps: Iterable[tuple[int, int]]) -> list[CodedText]:
    return text.split(list(chain.from_iterable(gaps)))


def _ends_without_spaces(text: str) -> bool:
    """Closing tags and quotes do not count."""
    last = regex.sub(rf"(?:</[^<>]*>|[{CLOSE}{POINT}\"”)])+$", "", text[-200:])[-1:]
    return bool(_NO_SPACES.match(last))
