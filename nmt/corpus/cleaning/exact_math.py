"""Logarithms and quantiles that every machine agrees on.

NumPy's logarithms differ in the last place between processors, which could move a pair across a
threshold. These are multiples of 1/256, so their sums are exact in any order too. All other
arithmetic in this package is what IEEE 754 fixes to the bit, with sums taken by `bincount`.
"""

import math

import numpy as np

_STEPS = 256
_TABLE = np.array([round(math.log2(1 + n / _STEPS) * _STEPS) / _STEPS for n in range(_STEPS)])


def log2(values: np.ndarray) -> np.ndarray:
    """Returns log2 of positive numbers, to within 0.01."""
    fractions, exponents = np.frexp(values)
    return exponents - 1 + _TABLE[(fractions * 2 * _STEPS).astype(np.intp) - _STEPS]


def quantile(values: np.ndarray, share: float) -> float:
    """Returns one of the values, so that nothing is rounded."""
    return float(np.sort(values)[int(share * (len(values) - 1))]) if len(values) else 0.0
