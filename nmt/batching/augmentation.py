"""`data.augment`: changes some pairs each time they are drawn, by the seed and their place."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from nmt.arrays import firsts
from nmt.batching.batch import Example, RowShape
from nmt.batching.shuffle import random_words
from nmt.batching.spans import Spans
from nmt.config.corpora import Augment
from nmt.corpus.placeholder_syntax import MARKERS
from nmt.tokens.casing import in_title_case
from nmt.tokens.codec import Codec
from nmt.tokens.markup.terms import BEGIN
from nmt.tokens.pieces import Pieces

Ids = tuple[Sequence[int], Sequence[int]]

_PURPOSE = 2  # sets these draws apart from those of shuffling and sampling
_MARKER = re.compile(f"[{MARKERS}]")
_LETTERS_PER_TYPO = 30
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def with_typos(text: str, chance: random.Random) -> str:
    """A letter is dropped, doubled, swapped with the next, or missed for the key beside it."""
    for _ in range(1 + len(text) // _LETTERS_PER_TYPO):
        if not (places := [n for n in range(len(text) - 1) if text[n : n + 2].isalpha()]):
            break
        place = places[int(chance.random() * len(places))]
        letter, following = text[place], text[place + 1]
        row = next((row for row in _KEYBOARD if letter in row), letter)
        beside = row[abs(row.index(letter) - 1) % len(row)]
        slips = following, letter * 2 + following, following + letter, beside + following
        text = text[:place] + slips[int(chance.random() * len(slips))] + text[place + 2 :]
    return text


@dataclass(frozen=True)
class Augmenter:
    shares: Augment
    codecs: Sequence[Codec]  # by corpus
    limits: tuple[int, int]  # on a side's tokens

    def room(self, longest: int, side: int) -> int:
        """What a row must hold, for a corpus with this longest side."""
        is_growing = self.shares.upper_case or self.shares.join
        return max(longest, min(longest * 2 if is_growing else longest + 8, self.limits[side]))

    def changed(self, pairs: Spans, corpora: np.ndarray, shape: RowShape, *key: int) -> Spans:
        """`corpora` has each pair's. One that would outgrow a row stays as it is."""
        kinds, shares = zip(*self.shares, strict=True)
        draws = random_words(len(pairs), *key, _PURPOSE, 0, 0)
        chosen = np.searchsorted([share * 2**32 for share in accumulate(shares)], draws, "right")
        places = np.flatnonzero(chosen < len(kinds))
        nexts = np.minimum(places + 1, len(pairs) - 1)
        new: dict[int, Example] = {}
        both = zip(pairs.take(places).examples(), pairs.take(nexts).examples(), strict=True)
        for place, after, (own, neighbour) in zip(places.tolist(), nexts, both, strict=True):
            codec, kind = self.codecs[corpora[place]], kinds[chosen[place]]
            if kind != "join":
                ids = _rewritten(codec, _bare(codec, own), kind, int(draws[place]))
            elif after != place and corpora[after] == corpora[place]:
                ids = _joined(codec, _bare(codec, own), _bare(codec, neighbour))
            else:
                continue
            if ids:
                source, target = codec.frame_source(ids[0]), codec.frame_target(ids[1])
                if len(source) <= shape.source and len(target) - 1 <= shape.target:
                    new[place] = Example(source, target, own.weight)
        return _replaced(pairs, new)


def _bare(codec: Codec, example: Example) -> Ids | None:
    """Without its frames. None if it has tags of its own, which no text would give back."""
    source = example.source[
        len(codec.before_source) : len(example.source) - len(codec.after_source)
    ]
    tags = codec.source.tags.values() if isinstance(codec.source, Pieces) else ()
    if source[0] in tags or codec.moved_tags.intersection(source) or codec.source.end_id in source:
        return None
    return source, example.target[1 + len(codec.target_prefix) : -1]


def _rewritten(codec: Codec, ids: Ids | None, kind: str, draw: int) -> Ids | None:
    if not ids or _has_unknowns(codec, ids):
        return None
    source, target = codec.source.decode(ids[0]), codec.target.decode(ids[1])
    if kind == "typos":  # a term that is given must stay as the target has it
        texts = source if BEGIN in source else with_typos(source, random.Random(draw)), target
    else:
        change: Callable[[str], str] = str.upper if kind == "upper_case" else in_title_case
        texts = change(source), change(target)
    if texts[0] == source:  # nothing would tell the model to change its output
        return None
    new_target = ids[1] if kind == "typos" else codec.target.encode([texts[1]])[0]
    new = codec.source.encode([texts[0]])[0], new_target
    return None if kind != "typos" and _has_unknowns(codec, new) else new


def _joined(codec: Codec, first: Ids | None, second: Ids | None) -> Ids | None:
    if not (first and second):
        return None
    if codec.markup and _MARKER.search(codec.source.decode(second[0])):
        return None  # its markers are numbered from the start of its own line
    return [*first[0], *second[0]], [*first[1], *second[1]]


def _has_unknowns(codec: Codec, ids: Ids) -> bool:
    return codec.source.unknown_id in ids[0] or codec.target.unknown_id in ids[1]


def _replaced(pairs: Spans, new: dict[int, Example]) -> Spans:
    """The other pairs' tokens stay unread. The new ones lie at negative places."""
    if not new:
        return pairs
    made, entries = Spans.of(list(new.values())), pairs.entries.copy()
    ids = made.ids()
    entries[list(new)] = made.entries
    entries["start"][list(new)] = firsts(made.sources + made.targets + 1) - len(ids)

    def read(places: np.ndarray) -> np.ndarray:
        found, is_new = np.empty(len(places), np.int32), places < 0
        found[is_new], found[~is_new] = ids[places[is_new]], pairs.read(places[~is_new])
        return found

    return Spans(entries, read)
