"""Small NumPy idioms for sequences of uneven length that lie one after another in an array."""

import numpy as np


def firsts(lengths: np.ndarray) -> np.ndarray:
    """From `lengths` [sequences], returns where each starts: [2, 3, 1] gives [0, 2, 5]."""
    return lengths.cumsum() - lengths


def runs(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Joins `range(start, start + length)` for each of [sequences], into [sum of lengths]."""
    offsets = (starts - firsts(lengths)).repeat(lengths)
    return offsets + np.arange(len(offsets))


def stable_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of `values` [n], all below 2**32, at the speed of NumPy's unstable sort."""
    keys = values.astype(np.uint64) << np.uint64(32) | np.arange(len(values), dtype=np.uint64)
    keys.sort()
    return keys.astype(np.uint32).astype(np.int64)
