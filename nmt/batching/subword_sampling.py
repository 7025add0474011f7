"""Subword sampling: pieces fall apart into the two that they were merged from, at random.

It works on the cached ids and draws from a hash, so a resumed run sees the same pieces.
"""

import re

import numpy as np

from nmt.arrays import firsts, runs
from nmt.batching.batch import Example, RowShape
from nmt.batching.shuffle import random_words
from nmt.batching.spans import Spans
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import TAG

_WHOLE = re.compile(rf"<.+>|{TAG.pattern}")  # control tokens, bytes and tags
_ROUNDS = 3  # a half may split again


class Sampler:
    def __init__(self, codec: Codec, rate: float) -> None:
        self.rate = rate
        self.halves = [_halves(side.tokens()) for side in (codec.source, codec.target)]
        self.fixed = len(codec.before_source), 1 + len(codec.target_prefix)

    def __call__(self, examples: list[Example], shape: RowShape, *key: int) -> list[Example]:
        """A pair that would outgrow a row stays as it is."""
        sampled = self._sample(Spans.of(examples), shape, *key).examples()
        return [new._replace(weight=old.weight) for old, new in zip(examples, sampled, strict=True)]

    def _sample(self, pairs: Spans, shape: RowShape, *key: int) -> Spans:
        if not len(pairs):
            return pairs
        ids, old = pairs.ids(), np.array([pairs.sources, pairs.targets + 1])
        old_starts = firsts(old.sum(0)) + old[0] * [[0], [1]]
        sides, lengths = zip(
            *(self._split(ids[runs(old_starts[n], old[n])], old[n], n, key) for n in (0, 1)),
            strict=True,
        )
        new = np.array(lengths)
        new_starts = len(ids) + firsts(new.ravel()).reshape(new.shape)
        fits = (new[0] <= shape.source) & (new[1] - 1 <= shape.target)
        starts, kept = np.where(fits, new_starts, old_starts), np.where(fits, new, old)
        ids = np.concatenate([ids, *sides])[runs(starts.T.ravel(), kept.T.ravel())]
        return Spans.holding(ids, kept[0], kept[1] - 1, pairs.weights)

    def _split(
        self, ids: np.ndarray, lengths: np.ndarray, side: int, key: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Takes and returns lines as their joined ids and their lengths."""
        line = np.repeat(np.arange(len(lengths)), lengths)
        is_open = runs(0, lengths) >= self.fixed[side]
        for number in range(_ROUNDS):
            draws = random_words(len(ids), *key, side, number, 1)
            splits = np.flatnonzero(is_open & (draws < self.rate * 2**32))
            splits = splits[self.halves[side][ids[splits], 0] >= 0]
            left, right = self.halves[side][ids[splits]].T
            ids, line = np.insert(ids, splits, left), np.insert(line, splits, line[splits])
            lefts, is_open = splits + np.arange(len(splits)), np.zeros(len(ids), bool)
            ids[lefts + 1], is_open[lefts], is_open[lefts + 1] = right, True, True
        return ids, np.bincount(line)


def _halves(tokens: list[str]) -> np.ndarray:
    """For each piece the two commonest that spell it, or -1. Commoner pieces have lower ids."""
    ids = {token: index for index, token in enumerate(tokens) if not _WHOLE.fullmatch(token)}
    halves = np.full((len(tokens), 2), -1)
    for token, index in ids.items():
        cuts = [(token[:place], token[place:]) for place in range(1, len(token))]
        if cuts := [cut for cut in cuts if cut[0] in ids and cut[1] in ids]:
            best = min(cuts, key=lambda cut: max(ids[half] * (len(half) > 1) for half in cut))
            halves[index] = [ids[half] for half in best]
    return halves
