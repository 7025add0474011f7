"""Finds a glossary's terms in a sentence, gives their translations, and mines terms."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import regex

from nmt.corpus.placeholder_syntax import OPTION

TERM_MARKERS = BEGIN, END = "\U000f0030", "\U000f0031"  # around a translation that is given
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}\u30fc]]"  # nor Japanese's long vowel
_CASED = rf"[{LETTER}--[\p{{Lo}}\u0640]]"  # what continues a Latin word; no particle or tatweel
# The conjunctions, prepositions and articles that Arabic and Hebrew join to the next word.
_CLITICS = "(?:[وف]?[بكل]?(?:ا?ل)?|[ובכלמשה]{0,3})"
# Hebrew's final letters change before an ending, and Arabic's vowel signs are optional.
_PLAIN = str.maketrans("ךםןףץ", "כמנפצ", "".join(map(chr, range(0x64B, 0x653))))
WORD = regex.compile(rf"(?V1){LETTER}+|\S")  # in a script without spaces, each character is one
_IDENTIFIER = regex.compile(rf"(?a){OPTION}|\b[^\W_]++(?:(?:_++|\.(?=[a-z]))[^\W_]++)+")
_SHORT_WORD = 3  # letters; such a word is found inside too many others
# Limits for mining.
_MAX_WORD_PAIRS = 1_000_000  # in the sample, which bounds time and memory
_MAX_CHARACTERS = 1000  # of a side; one long pair must not use up the whole sample
_MIN_DICE, _MIN_LETTERS = Fraction(1, 5), 4


class Hit(NamedTuple):
    """A term at `line[start:stop]`."""

    start: int
    stop: int
    translations: Sequence[str]
    ending: str  # "s" for a plural whose singular is in the glossary

    @property
    def preferred(self) -> str:
        return self.translations[0]

    def is_used_in(self, translation: str) -> bool:
        return any(uses(translation, term) for term in self.translations)

    def overlaps(self, start: int, stop: int) -> bool:
        return start < self.stop and self.start < stop


class Glossary:
    """A source term is matched by whole words, in any case unless it is in capitals, such as IT."""

    def __init__(self, terms: Iterable[Sequence[str]] = ()) -> None:
        self.terms = list(dict.fromkeys((source, target) for source, target in terms))

    def overridden_by(self, newer: "Glossary") -> "Glossary":
        kept = [(s, t) for s, t in self.terms if _key(s) not in newer._translations]
        return Glossary([*newer.terms, *kept])

    def hits(self, line: str) -> Iterator[Hit]:
        """From left to right, the longest first. A part of a name, as in `file_name`, is none."""
        names = _IDENTIFIER.finditer(line)
        inside_names = {at for name in names for at in range(name.start() + 1, name.end())}
        words, index = list(WORD.finditer(line)), 0
        while index < len(words):
            for length in self._lengths.get(words[index][0].casefold()[:_SHORT_WORD], ()):
                span = words[index : index + length]
                start, stop = span[0].start(), span[-1].end()
                translations, ending = self._look_up([word[0] for word in span])
                if translations and inside_names.isdisjoint((start, stop)):
                    yield Hit(start, stop, translations, ending)
                    index += len(span) - 1
                    break
            index += 1

    def _look_up(self, words: list[str]) -> tuple[list[str], str]:
        """The translations and the ending. It tries the words as written, folded, and singular."""
        *first, last = folded = [word.casefold() for word in words]
        forms = [(words, ""), (folded, "")]
        for ending in ("s", "es"):
            if last.endswith(ending) and len(last) - len(ending) >= _SHORT_WORD:
                forms.append(([*first, last.removesuffix(ending)], "s"))
        for form, ending in forms:
            if translations := self._translations.get(tuple(form)):
                return translations, ending
        return [], ""

    @cached_property
    def _translations(self) -> dict[tuple[str, ...], list[str]]:
        found: dict[tuple[str, ...], list[str]] = {}
        for source, target in self.terms:
            found.setdefault(_key(source), []).append(target)
        return found

    @cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """How many words the terms have, the most first, by the letters that a plural shares."""
        found: dict[str, set[int]] = {}
        for key in filter(None, self._translations):
            found.setdefault(key[0].casefold()[:_SHORT_WORD], set()).add(len(key))
        return {initials: sorted(lengths, reverse=True) for initials, lengths in found.items()}


def _key(term: str) -> tuple[str, ...]:
    return tuple(WORD.findall(term if term.isupper() else term.casefold()))


def uses(translation: str, term: str) -> bool:
    """True if the term is there in any case, in a compound, inflected or with an access key."""
    text, term = (own.casefold().translate(_PLAIN) for own in (translation, term))
    without_keys = regex.sub("[_&]", "", text)
    words = WORD.findall(term)
    if words and words[0] not in without_keys:  # the common case, which needs no pattern
        return words[0] in "_&" and term in text
    pattern = _term_pattern(*words)
    return bool(pattern.search(text) or pattern.search(without_keys))


@lru_cache(2**14)
def _term_pattern(*words: str) -> "regex.Pattern[str]":
    ending = f"{LETTER}{{0,3}}"
    body = rf"{ending}\s*{_CLITICS}".join(map(regex.escape, words))
    if len(words) == 1 and len(words[0]) <= _SHORT_WORD:
        if regex.match(f"(?V1){_CASED}", body):
            body = f"(?<!{_CASED}){body}(?!{_CASED})"
        elif regex.match(rf"(?V1)[{LETTER}--\p{{Hangul}}]", body):  # a Korean letter is a syllable
            body = f"(?<!{LETTER}){_CLITICS}{body}{ending}(?!{LETTER})"
    return regex.compile(f"(?V1){body}")


def annotated(line: str, hits: Iterable[Hit]) -> str:
    """Replaces each term by its translation between markers, as in Dinu et al.'s `replace`.
    Shown the source term too, a model often translates it anew."""
    parts, done = [], 0
    for hit in sorted(hits):
        # The space keeps the word in the pieces that it has elsewhere.
        parts.append(f"{line[done : hit.start]}{BEGIN} {hit.preferred}{END}{hit.ending}")
        done = hit.stop
    return "".join(parts) + line[done:]


def linked_words(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Links two words of a pair if each is the other's best match there, by Dice's coefficient."""
    sample, word_pairs = [], 0
    for pair in pairs:
        if max(map(len, pair)) <= _MAX_CHARACTERS:
            sources, targets = map(_long_words, pair)
            sample.append((sources, targets))
            word_pairs += len(sources) * len(targets) + 1
            if word_pairs > _MAX_WORD_PAIRS:
                break
    source_counts = Counter(word for sources, _ in sample for word in sources)
    target_counts = Counter(word for _, targets in sample for word in targets)
    together = Counter(both for sources, targets in sample for both in product(sources, targets))
    for sources, targets in filter(all, sample):
        dice = {
            (s, t): 2 * together[s, t] / (source_counts[s] + target_counts[t])
            for s, t in product(sources, targets)
        }
        for source in sources:
            best, target = max((dice[source, t], t) for t in targets)
            rivals = [dice[source, t] for t in targets if t != target]
            rivals += [dice[s, target] for s in sources if s != source]
            if best >= _MIN_DICE and all(rival < best for rival in rivals):
                yield source, targets[target]


def _long_words(line: str) -> dict[str, str]:
    """Each word case-folded, and as it is written."""
    words = WORD.findall(line)
    return {w.casefold(): w for w in words if len(w) >= _MIN_LETTERS and not w.isdigit()}
