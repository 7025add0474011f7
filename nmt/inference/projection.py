"""Puts tags, emoji and left-out placeholders into a translation that was made without them.

The model scores its translation twice for each pair of tags: given only the words that the pair
wraps, and given only the others. The pair goes around the words that the first explains better.
This needs no training, and no attention head that aligns.

A code that wraps nothing is treated as the end of a pair around all that comes before it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import regex

from nmt.config.schema import Batching
from nmt.corpus.placeholder_syntax import MARKERS, Span
from nmt.inference.engines.base import Engine
from nmt.inference.lines import known_form
from nmt.tokens.codec import Codec
from nmt.tokens.markup import terms
from nmt.tokens.markup.codes import CLOSE, KIND, OPEN, POINT, WORD
from nmt.tokens.markup.masking import LATIN, LETTERS, Items, Masked

# A choice of words is scored in nats. These were chosen on the benchmark's validation pages.
_WORD_COST = 3  # of each word in a short pair; it falls to 0 for one around half the sentence
_SIGN_COST = 8  # of an edge that is a punctuation mark where the source has a word, or the reverse
_LENGTH_COST = 0.2  # of each character more or less than the source's share
_OFFSET_COST = 0.02  # of each character between its place and the source's
_PAUSE_GAIN = 3  # of an edge that is at a comma or a stop as the source's is
_CERTAIN = 100
_WORD = regex.compile(rf"(?V1)__|&&|{terms.LETTER}+|\S")  # a label doubles these signs
_SIGNS = re.compile(rf"[^\w{MARKERS}]*")
_IN_COMPOUND = re.compile(r"(?<=\w)['\u2019-]\w|(?<=\w['\u2019-])\w")
_HAS_WORD = re.compile(rf"[\w{MARKERS}]").search
_PAUSES = frozenset(["", *'.,;:!?()…，。、；：！？"“”„«»'])


@dataclass
class _Pair:
    start: int  # in the source
    stop: int
    opening: int | None  # a code's number; None for the pair that a single code ends
    closing: int
    inner: list["_Pair"] = field(default_factory=list)


class Projection:
    def __init__(self, masked: Masked, items: Items, prefix: str = "") -> None:
        """`items` is the translation, with the codes that the model has written."""
        self._masked, self._items, self.prefix = masked, items, prefix
        self.source, self.target = masked.text, masked.shown(items)
        self._pairs = _nested(masked, written={item for item in items if isinstance(item, int)})
        # Words and punctuation marks. Cut N is the place before word N.
        words = _WORD.finditer(self.target) if self._pairs else ()
        self._words = np.reshape([word.span() for word in words], (-1, 2)).astype(int)

    def questions(self) -> dict[Span, tuple[str, str]]:
        """For each span of the source that the model must place: its words, and the others."""
        asked, source = {}, self.source
        for pair in _all_of(self._pairs):
            if self._evident(pair) is None:
                before, after = source[: pair.start], source[pair.stop :]
                words = source[pair.start : pair.stop]
                own = f"{'... ' if before else ''}{words}{' ...' if after else ''}"
                # A letter keeps the sentence whole, so that words such as prepositions stay likely.
                letter = "" if pair.opening is None else min(LETTERS, key=source.count)
                asked[pair.start, pair.stop] = own, (before + letter + after).strip()
        return asked

    def placed(self, answers: Mapping[Span, np.ndarray]) -> Items:
        """The translation with all codes. An answer has a number for each character of `target`:
        how much likelier the span's own words make it than the others do. Without an answer, a
        code goes as far into the translation as it is in the source."""
        if not self._pairs:
            return self._items
        codes: list[list[int]] = [[] for _ in range(len(self._words) + 1)]
        for cut, number in self._cuts(self._pairs, 0, len(self._words), answers):
            codes[cut].append(number)
        items: Items = []
        done, end = 0, (len(self.target), len(self.target))
        for cut, (start, stop) in enumerate([*self._words, end]):
            items += self._spaced(codes[cut], done, start)
            items += self._items[start:stop]
            done = stop
        return items

    def _cuts(
        self, pairs: Sequence[_Pair], first: int, last: int, answers: Mapping[Span, np.ndarray]
    ) -> Iterator[tuple[int, int]]:
        """Yields a cut from `first` to `last` for each code, in the order of the translation."""
        starts, stops = np.ogrid[: len(self._words) + 1, : len(self._words) + 1]
        is_free = (first <= starts) & (starts <= stops) & (stops <= last)
        chosen = []
        for pair in pairs:
            scores = self._scores(pair, answers.get((pair.start, pair.stop)))
            if pair.opening is None:
                scores = np.where(starts == first, scores, -np.inf)
            else:
                scores = scores - _CERTAIN**2 * (starts == stops)  # empty only if no word is left
            best = np.where(is_free, scores, -np.inf).argmax()
            start, stop = map(int, np.unravel_index(best, scores.shape))
            is_free = is_free & ((stops <= start) | (stop <= starts))
            chosen.append((start, stop, pair))
        for start, stop, pair in sorted(chosen, key=lambda choice: choice[:2]):
            if pair.opening is not None:
                yield start, pair.opening
            yield from self._cuts(pair.inner, start, stop, answers)
            yield stop, pair.closing

    def _scores(self, pair: _Pair, answer: np.ndarray | None) -> np.ndarray:
        """[start cut, stop cut]: how well the words between them translate the pair's."""
        (begins, ends), length = self._words.T, len(self.target)
        share = (pair.stop - pair.start) / max(len(self.source), 1)
        is_word = np.array([bool(_HAS_WORD(self.target[at])) for at in begins], bool)
        gains = np.zeros(len(self._words))
        if evident := self._evident(pair):
            gains = np.where((evident[0] < ends) & (begins < evident[1]), _CERTAIN, -_CERTAIN)
        elif answer is not None:
            gains = np.diff(np.append(0, answer.cumsum())[np.append(0, ends)])
            gains = np.where(is_word, gains - _WORD_COST * (1 - 2 * share), 0)
        totals = np.append(0, gains.cumsum())
        lefts, rights = np.append(begins, length), np.append(0, ends)
        offsets = lefts - length * pair.start / max(len(self.source), 1)
        at_start = self._edge_gains(pair.start) - totals - _OFFSET_COST * np.abs(offsets)
        at_stop = self._edge_gains(pair.stop) + totals
        if pair.opening is not None:
            words = self.source[pair.start : pair.stop].strip()
            at_start[:-1] -= _SIGN_COST * (is_word != bool(_HAS_WORD(words[0])))
            at_stop[1:] -= _SIGN_COST * (is_word != bool(_HAS_WORD(words[-1])))
        excess = np.abs(rights[None, :] - lefts[:, None] - share * length)
        return at_start[:, None] + at_stop[None, :] - _LENGTH_COST * excess

    def _edge_gains(self, place: int) -> np.ndarray:
        """[cuts]: a gain for each side with a pause, if that place in the source has one there."""
        wanted, gains = _pauses_at(self.source, place), []
        for cut in [*self._words[:, 0], len(self.target)]:
            matches = len(wanted & _pauses_at(self.target, cut))
            gains.append(_PAUSE_GAIN * (matches - bool(_IN_COMPOUND.match(self.target, cut))))
        return np.array(gains)

    def _evident(self, pair: _Pair) -> Span | None:
        """The pair's span in the translation, if it is empty, is all of it, or was copied."""
        if self.target == self.source:
            return pair.start, pair.stop
        words = self.source[pair.start : pair.stop].strip()
        before, after = self.source[: pair.start], self.source[pair.stop :]
        if not _HAS_WORD(words) and pair.opening is None:
            return 0, len(words) if self.target.startswith(words) else 0
        if not _HAS_WORD(before + after):  # the rest is punctuation, which the model mostly keeps
            head = _SIGNS.match(self.target, 0, len(before.strip()))
            tail = _SIGNS.match(self.target[::-1], 0, len(after.strip()))
            assert head and tail
            return head.end(), len(self.target) - tail.end()
        copies = list(re.finditer(f"(?<!{LATIN}){re.escape(words)}(?!{LATIN})", self.target))
        return copies[0].span() if len(copies) == 1 == self.source.count(words) else None

    def _spaced(self, numbers: list[int], start: int, stop: int) -> Items:
        """The gap between two words, with its codes. Tags touch their words, and other codes keep
        their own spaces."""
        if not numbers:
            return self._items[start:stop]
        previous, following = self.target[:start][-1:], self.target[stop : stop + 1]
        texts, kinds = KIND.split(self._masked.sentence.text), self._masked.kinds
        empty = (n for n in numbers if kinds[n : n + 2] == [OPEN, CLOSE] and not texts[n + 1])
        icons = {n + offset for n in empty for offset in (0, 1)}  # as `<i class="x"></i>` is
        items: Items = []
        for number in numbers:
            before, after = texts[number].endswith(" "), texts[number + 1].startswith(" ")
            after &= following not in (",", ".")
            if kinds[number] == WORD:  # it must not run into a word
                before, after = before or previous.isalnum(), after or following.isalnum()
            elif kinds[number] in (OPEN, CLOSE) and number not in icons:
                before = after = False
            if before and items[-1:] != [" "]:
                items.append(" ")
            items += [number, " "] if after else [number]
        first = numbers[0]
        is_between_words = texts[first][-1:].isalnum() and texts[first + 1][:1].isalnum()
        if " " not in items and not (kinds[first] == POINT and is_between_words):  # `one<br/>two`
            closers = max((i + 1 for i, n in enumerate(numbers) if kinds[n] == CLOSE), default=0)
            items[closers:closers] = self._items[start:stop]
        return items


def answers_to(
    projections: Sequence[Projection], engine: Engine, codec: Codec, batching: Batching
) -> list[dict[Span, np.ndarray]]:
    """Has the model score all their questions at once."""
    questions = [own.questions() if engine.can_score and own.target else {} for own in projections]
    targets, pairs = [], []
    for projection, asked in zip(projections, questions, strict=True):
        targets.append(codec.target.encode([projection.target])[0] if asked else [])
        texts = [projection.prefix + text for both in asked.values() for text in both]
        pairs += [(known_form(text, codec)[1], targets[-1]) for text in texts]
    losses = iter(engine.token_losses(pairs, codec, batching) if pairs else ())

    answers: list[dict[Span, np.ndarray]] = [{} for _ in projections]
    for projection, ids, asked, own in zip(projections, targets, questions, answers, strict=True):
        length = len(projection.target)
        ends = [len(codec.target.decode(ids[: count + 1])) for count in range(len(ids))]
        last_characters = np.clip(np.array(ends, int) - 1, 0, length - 1)
        for span in asked:
            given_own, given_others = next(losses)[:-1], next(losses)[:-1]
            own[span] = np.bincount(last_characters, given_others - given_own, length)
    return answers


def _nested(masked: Masked, written: set[int]) -> list[_Pair]:
    """The outermost pairs for the codes that are not yet `written`."""
    partners, waiting = {}, []
    for number, kind in enumerate(masked.kinds):
        if kind == OPEN:
            waiting.append(number)
        elif kind == CLOSE and waiting:
            opening = waiting.pop()
            if masked.text[masked.places[opening] : masked.places[number]].strip():
                partners[opening] = number

    whole = _Pair(0, len(masked.text), None, -1)
    stack = [whole]
    for number, place in enumerate(masked.places):
        outer = stack[-1]
        if number in partners:
            stack.append(_Pair(place, masked.places[partners[number]], number, partners[number]))
            outer.inner.append(stack[-1])
        elif number == outer.closing:
            stack.pop()
        elif number not in written:
            outer.inner = [_Pair(outer.start, place, None, number, outer.inner)]
    return whole.inner


def _all_of(pairs: Sequence[_Pair]) -> Iterator[_Pair]:
    for pair in pairs:
        yield pair
        yield from _all_of(pair.inner)


def _pauses_at(text: str, place: int) -> set[str]:
    beside = {"before": text[:place].rstrip()[-1:], "after": text[place:].lstrip()[:1]}
    return {side for side, sign in beside.items() if sign in _PAUSES}
