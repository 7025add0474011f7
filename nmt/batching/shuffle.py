"""A shuffle without an index: where any place leads is computed from a key."""

import random
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

_Choice = TypeVar("_Choice")


def random_words(count: int, *key: int) -> np.ndarray:
    """32-bit words that depend on `key` alone. Asking for more extends the same sequence."""
    return np.random.SeedSequence([len(key), *key]).generate_state(count)


def drawn(choices: Sequence[_Choice], chance: random.Random) -> _Choice:
    """Only `random()` is promised to give the same numbers in every version of Python."""
    return choices[int(chance.random() * len(choices))]


def permute(places: np.ndarray, size: int, *key: int) -> np.ndarray:
    """Looks `places` up in the permutation of range(size) that `key` selects.

    A Feistel network permutes a power of four; what lands beyond `size` goes through it again.
    """
    half = np.uint64(max(1, ((size - 1).bit_length() + 1) // 2))
    mask = np.uint64(2 ** int(half) - 1)
    round_keys = random_words(6, *key).astype(np.uint64)
    values = places.astype(np.uint64)
    pending = np.ones(len(values), bool)
    while pending.any():
        left, right = values[pending] >> half, values[pending] & mask
        for round_key in round_keys:
            left, right = right, left ^ (_mix(right + (round_key << np.uint64(32))) & mask)
        values[pending] = left << half | right
        pending = values >= size
    return values.astype(np.int64)


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
