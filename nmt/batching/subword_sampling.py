"""Subword sampling: pieces fall apart into the two that they were merged from, at random.

It works on the cached ids and draws from a hash, so a resumed run sees the same pieces.
"""

import re

import numpy as np

from nmt.arrays import firsts, runs
from nmt.batching.batch import RowShape, Spans
from nmt.batching.shuffle import random_words
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import TAG

_WHOLE = re.compile(rf"<.+>|{TAG.pattern}")  # control tokens, bytes and tags
_ROUNDS = 3  # a half may split again


class Sampler:
    def __init__(self, codec: Codec, rate: float) -> None:
        self.rate = rate
        self.halves = [_halves(side.tokens()) for side in (codec.source, codec.target)]
        self.prefix_lengths = len(codec.before_source), 1 + len(codec.target_prefix)  # never split

    def sample(self, pairs: Spans, shape: RowShape, *key: int) -> Spans:
        """Returns the pairs with some pieces split. One that would outgrow a row stays as it is."""
        if not len(pairs):
            return pairs
        ids = pairs.ids()
        # Lengths and starts are [side, pairs].
        old = np.array([pairs.sources, pairs.targets + 1])
        pair_starts = firsts(old.sum(0))
        old_starts = np.array([pair_starts, pair_starts + pairs.sources])
        source_ids, sources = self._split(ids[runs(old_starts[0], old[0])], old[0], 0, key)
        target_ids, targets = self._split(ids[runs(old_starts[1], old[1])], old[1], 1, key)
        new = np.array([sources, targets])
        new_starts = len(ids) + firsts(new.ravel()).reshape(new.shape)
        fits = (sources <= shape.source) & (targets - 1 <= shape.target)
        starts, lengths = np.where(fits, new_starts, old_starts), np.where(fits, new, old)
        all_ids = np.concatenate([ids, source_ids, target_ids])
        ids = all_ids[runs(starts.T.ravel(), lengths.T.ravel())]
        return Spans.holding(ids, lengths[0], lengths[1] - 1, pairs.weights)

    def possible_pieces(self, ids: np.ndarray, side: int) -> np.ndarray:
        """These pieces, and all that they may fall apart into."""
        for _ in range(_ROUNDS):
            halves = self.halves[side][ids]
            ids = np.union1d(ids, halves[halves >= 0])
        return ids

    def _split(
        self, ids: np.ndarray, lengths: np.ndarray, side: int, key: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes and returns lines as their joined ids [tokens] and their lengths [lines]."""
        line = np.repeat(np.arange(len(lengths)), lengths)
        may_split = runs(0, lengths) >= self.prefix_lengths[side]
        for number in range(_ROUNDS):
            draws = random_words(len(ids), *key, side, number, 1)
            splits = np.flatnonzero(may_split & (draws < self.rate * 2**32))
            splits = splits[self.halves[side][ids[splits], 0] >= 0]
            left, right = self.halves[side][ids[splits]].T
            ids, line = np.insert(ids, splits, left), np.insert(line, splits, line[splits])
            lefts = splits + np.arange(len(splits))
            ids[lefts + 1] = right
            may_split = np.zeros(len(ids), bool)
            may_split[lefts] = may_split[lefts + 1] = True
        return ids, np.bincount(line)


def _halves(tokens: list[str]) -> np.ndarray:
    """[pieces, 2]: the two commonest that spell a piece, or -1. Commoner ones have lower ids."""
    ids = {token: index for index, token in enumerate(tokens) if not _WHOLE.fullmatch(token)}
    halves = np.full((len(tokens), 2), -1)
    for token, index in ids.items():
        cuts = [(token[:place], token[place:]) for place in range(1, len(token))]
        cuts = [(left, right) for left, right in cuts if left in ids and right in ids]
        if cuts:
            # Single characters count as commonest, whatever their ids.
            best = min(cuts, key=lambda cut: max(ids[half] * (len(half) > 1) for half in cut))
            halves[index] = [ids[half] for half in best]
    return halves
