"""`data.augment`: changes some pairs each time they are drawn, by the seed and their place."""

import random
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from string import digits
from typing import NamedTuple

import numpy as np

from nmt.batching.batch import Example, RowShape, Spans
from nmt.batching.names import Names
from nmt.batching.shuffle import drawn, random_words
from nmt.config.corpora import Augment
from nmt.corpus.placeholder_syntax import MARKERS
from nmt.tokens.casing import in_title_case
from nmt.tokens.codec import Codec
from nmt.tokens.markup.terms import BEGIN
from nmt.tokens.tokenizer import SPACE_MARK
from nmt.tokens.words import Words

_PURPOSE = 2  # sets these draws apart from those of shuffling and sampling
_MARKER = re.compile(f"[{MARKERS}]")
_LETTERS_PER_TYPO = 30
_CASES: dict[str, Callable[[str], str]] = {"upper_case": str.upper, "title_case": in_title_case}
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


class _Ids(NamedTuple):
    """A pair's tokens, without prefixes and without start and end tokens."""

    source: Sequence[int]
    target: Sequence[int]


def with_typos(text: str, chance: random.Random) -> str:
    """A letter is dropped, doubled, swapped with the next, or missed for the key beside it."""
    for _ in range(1 + len(text) // _LETTERS_PER_TYPO):
        places = [n for n in range(len(text) - 1) if text[n : n + 2].isalpha()]
        if not places:
            break
        place = drawn(places, chance)
        letter, following = text[place], text[place + 1]
        row = next((row for row in _KEYBOARD if letter in row), letter)
        beside = row[abs(row.index(letter) - 1) % len(row)]
        slips = following, letter * 2 + following, following + letter, beside + following
        text = text[:place] + drawn(slips, chance) + text[place + 2 :]
    return text


@dataclass(frozen=True)
class Augmenter:
    shares: Augment
    codecs: Sequence[Codec]  # by corpus
    limits: tuple[int, int]  # on a side's tokens
    names: Sequence[Names] = ()  # by corpus, if `shares` has any

    def room(self, longest: int, side: int) -> int:
        """The length that a row needs on that side, if the corpus's longest is `longest`."""
        may_double = self.shares.upper_case or self.shares.join
        grown = longest * 2 if may_double else longest + 8
        return max(longest, min(grown, self.limits[side]))

    def possible_pieces(self, ids: np.ndarray, side: int) -> np.ndarray:
        """All that a side with these pieces may come to have: whatever its letters can spell."""
        has_typos = self.shares.typos and side == 0
        shares = self.shares
        if not (has_typos or shares.upper_case or shares.title_case or shares.names):
            return ids
        tokenizer = (self.codecs[0].source, self.codecs[0].target)[side]
        tokens = tokenizer.tokens()
        text = "".join(tokens[index] for index in ids)
        if isinstance(tokenizer, Words) or "<0x" in text:  # case marks and bytes hide the letters
            return np.arange(len(tokens))
        text += "".join(_KEYBOARD) if has_typos else ""
        letters = _letters(text + SPACE_MARK + (digits if shares.names else ""))
        # Bytes spell any letter that has no piece.
        spelled = [n for n, t in enumerate(tokens) if _letters(t) <= letters or t.startswith("<0x")]
        return np.union1d(ids, [*spelled, tokenizer.unknown_id])

    def augment(self, pairs: Spans, corpora: np.ndarray, shape: RowShape, *key: int) -> Spans:
        """`corpora` [pairs] numbers each pair's corpus. A pair that would outgrow a row stays."""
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
                ids = self._rewritten(_bare(codec, own), corpora[place], kind, int(draws[place]))
            elif after != place and corpora[after] == corpora[place]:
                ids = _joined(codec, _bare(codec, own), _bare(codec, neighbour))
            else:
                continue
            if ids:
                source, target = codec.frame_source(ids.source), codec.frame_target(ids.target)
                if len(source) <= shape.source and len(target) - 1 <= shape.target:
                    new[place] = Example(source, target, own.weight)
        return _replaced(pairs, new)

    def _rewritten(self, ids: _Ids | None, corpus: int, kind: str, draw: int) -> _Ids | None:
        """The pair with typos, with names or in another case. None if it cannot be changed."""
        codec = self.codecs[corpus]
        if not ids or _has_unknowns(codec, ids):
            return None
        source, target = codec.source.decode(ids.source), codec.target.decode(ids.target)
        if kind in _CASES:
            new_source, new_target = map(_CASES[kind], (source, target))
        elif BEGIN in source:  # a term that is given must stay as the target has it
            return None
        elif kind == "typos":
            typed = with_typos(source, random.Random(draw))
            return None if typed == source else _Ids(codec.source.encode([typed])[0], ids.target)
        else:
            chance, marks_case = random.Random(draw), codec.target.marks_case
            new_source, new_target = self.names[corpus].put_into(source, target, chance, marks_case)
        if new_source == source:  # nothing would tell the model to change its output
            return None
        new = _Ids(codec.source.encode([new_source])[0], codec.target.encode([new_target])[0])
        return None if _has_unknowns(codec, new) else new


def texts_of(pairs: Spans, codec: Codec) -> list[tuple[str, str]]:
    """The pairs that may be changed, as the model sees them."""
    found = filter(None, (_bare(codec, example) for example in pairs.examples()))
    return [(codec.source.decode(ids.source), codec.target.decode(ids.target)) for ids in found]


def _letters(text: str) -> set[str]:
    """Without their case, and apart from their accents."""
    return set(unicodedata.normalize("NFKD", text.upper().casefold()))


def _bare(codec: Codec, example: Example) -> _Ids | None:
    """None if the pair has tags of its own, which decoding and encoding would not give back."""
    end = len(example.source) - len(codec.after_source)
    source = example.source[len(codec.before_source) : end]
    tags = codec.source.tags.values()
    if source[0] in tags or codec.moved_tags.intersection(source) or codec.source.end_id in source:
        return None
    return _Ids(source, example.target[1 + len(codec.target_prefix) : -1])


def _joined(codec: Codec, first: _Ids | None, second: _Ids | None) -> _Ids | None:
    if not (first and second):
        return None
    if codec.markup and _MARKER.search(codec.source.decode(second.source)):
        return None  # its markers are numbered from the start of its own line
    return _Ids([*first.source, *second.source], [*first.target, *second.target])


def _has_unknowns(codec: Codec, ids: _Ids) -> bool:
    return codec.source.unknown_id in ids.source or codec.target.unknown_id in ids.target


def _replaced(pairs: Spans, new: dict[int, Example]) -> Spans:
    """Puts `new` pairs in, with their tokens at negative places. The others' stay unread."""
    if not new:
        return pairs
    made, entries = Spans.of(list(new.values())), pairs.entries.copy()
    ids = made.ids()
    entries[list(new)] = made.entries
    entries["start"][list(new)] -= len(ids)

    def read(places: np.ndarray) -> np.ndarray:
        found, is_new = np.empty(len(places), np.int32), places < 0
        found[is_new], found[~is_new] = ids[places[is_new]], pairs.read(places[~is_new])
        return found

    return Spans(entries, read)
