"""`data.augment.names`: a word and its translation become a name.

Both give way to the same made-up name or number, so a model learns to copy what it does not know.
With case marks, they may get a capital instead, so it also learns to translate a word in any case.
Without marks, that teaches less than it costs.
"""

import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from nmt.batching.shuffle import drawn
from nmt.tokens.markup.terms import WORD, linked_words

_SPELLED = regex.compile(r"[\p{L}\p{M}]{2,}")
_COPYING_PAIRS = 0.001  # the share that must copy a letter, for names to have it
# Names made from any words resemble the source's compounds, which the model then copies too.
# Those made from copied words do not, but fewer than this give too little variety.
_ENOUGH_COPIED = 1000
_LINKS_PER_NAME = 6  # a long pair gets several names
_CAPITALISED = 1 / 3  # of the chosen links; the others are replaced
# The chances that a made-up word is a number, is in capitals, or has no capital.
_NUMBER, _ABBREVIATION, _LOWER_CASE = 0.15, 0.1, 0.25
_ANOTHER_WORD = 0.4


@dataclass(frozen=True)
class Names:
    translations: dict[str, list[str]]  # of the corpus's source words, all case-folded
    words: list[str]  # that names are made from

    @classmethod
    def of(cls, pairs: Sequence[tuple[str, str]]) -> "Names":
        """Names get only letters that the corpus copies, so that none is of the wrong script."""
        translations = defaultdict[str, set[str]](set)
        for source, target in linked_words(pairs):
            translations[source].add(target.casefold())
        words, copied, copies = set[str](), set[str](), Counter[str]()
        for pair in pairs:
            sources, targets = (set(WORD.findall(text)) for text in pair)
            words |= sources | targets
            copied |= sources & targets
            copies.update({*"".join(word for word in sources & targets if len(word) > 1).lower()})
        letters = {letter for letter in copies if copies[letter] > _COPYING_PAIRS * len(pairs)}
        usable = _spelled(copied)
        if len(usable) < _ENOUGH_COPIED:
            usable = _spelled(words)
        return cls(
            {source: sorted(targets) for source, targets in translations.items()},
            sorted(filter(letters.issuperset, usable)),
        )

    def put_into(
        self, source: str, target: str, chance: random.Random, marks_case: bool
    ) -> tuple[str, str]:
        """A pair without capitals gets none, since its corpus may be lower-cased."""
        links, has_capitals = self._links(source, target), target != target.lower()
        changes: tuple[dict[str, str], dict[str, str]] = {}, {}
        for _ in range(min(len(links), 1 + len(links) // _LINKS_PER_NAME)):
            link = links.pop(int(chance.random() * len(links)))
            if marks_case and has_capitals and link[0].islower() and chance.random() < _CAPITALISED:
                new = [word[0].title() + word[1:] for word in link]
            elif link[0].isdecimal():  # it may be a part of `3.5`
                new = [_number(chance)] * 2
            else:
                new = [self._made_up(chance, has_capitals)] * 2
            for side, word in enumerate(link):
                changes[side][word] = new[side]
        return _replaced(source, changes[0]), _replaced(target, changes[1])

    def _links(self, source: str, target: str) -> list[tuple[str, str]]:
        """Each word of the source that has one translation or copy in the target, with that."""
        targets, links = _single_words(target), []
        for key, word in _single_words(source).items():
            found = [own for own in {key, *self.translations.get(key, ())} if own in targets]
            if len(found) == 1 and (len(word) > 1 or word.isdecimal()):
                links.append((word, targets.pop(found[0])))
        return links

    def _made_up(self, chance: random.Random, has_capitals: bool) -> str:
        """The start of one word and the end of another are spelled as an unknown word would be."""
        if not self.words or chance.random() < _NUMBER:
            word = _number(chance)
        else:
            first, second = drawn(self.words, chance), drawn(self.words, chance)
            second = second if _script(second) == _script(first) else first
            end, start = (int(chance.random() * len(word)) for word in (first, second))
            word, case = first[: end + 1] + second[start:], chance.random()
            if has_capitals and case >= _LOWER_CASE:
                word = word[:5].upper() if case > 1 - _ABBREVIATION else word.capitalize()
        goes_on = chance.random() < _ANOTHER_WORD
        return f"{word} {self._made_up(chance, has_capitals)}" if goes_on else word


def _spelled(words: set[str]) -> set[str]:
    return {word.lower() for word in words if _SPELLED.fullmatch(word)}


def _number(chance: random.Random) -> str:
    return str(int(chance.random() * drawn([10, 100, 1000, 10_000], chance)))


def _script(word: str) -> str:
    """A letter's name begins with its script, as in `LATIN SMALL LETTER A`."""
    return unicodedata.name(word[0], "").partition(" ")[0]


def _single_words(text: str) -> dict[str, str]:
    """The words that occur once, case-folded and as written."""
    words = WORD.findall(text)
    counts = Counter(word.casefold() for word in words)
    return {word.casefold(): word for word in words if counts[word.casefold()] == 1}


def _replaced(text: str, changes: dict[str, str]) -> str:
    return WORD.sub(lambda word: changes.get(word[0], word[0]), text)
