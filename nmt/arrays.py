"""Small NumPy idioms for sequences of uneven length."""

import numpy as np


def firsts(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, if they lie one after the other."""
    return lengths.cumsum() - lengths


def runs(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """range(start, start + length) for each, joined."""
    offsets = (starts - firsts(lengths)).repeat(lengths)
    return offsets + np.arange(len(offsets))


def stable_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of numbers below 2**32, at the speed of NumPy's unstable sort."""
    keys = values.astype(np.uint64) << np.uint64(32) | np.arange(len(values), dtype=np.uint64)
    keys.sort()
    return keys.astype(np.uint32).astype(np.int64)
