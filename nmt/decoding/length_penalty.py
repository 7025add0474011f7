"""Ranks hypotheses under a length penalty, however large it is.

A score is the log-probability divided by a base to the power `length_penalty`. The base is GNMT's
(5 + length) / 6 (Wu et al., 2016), or with `length_normalization` the length itself. That power can
overflow, and scores then all round to 0, so searches rank by the key -log(-score).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nmt.config.schema import ParamsConfig

# From here on the longer hypothesis always wins, and float64 still tells equal lengths apart.
_DECISIVE_PENALTY = 1e9


def ranking_key(
    log_prob: Any, length: Any, params: ParamsConfig, log: Callable[[Any], Any] = np.log
) -> Any:
    """Higher is better. It takes float64 numbers or arrays, or tensors with TensorFlow's `log`."""
    base = length if params.length_normalization else (5 + length) / 6
    with np.errstate(divide="ignore"):  # a certain hypothesis has an infinite key
        return min(params.length_penalty, _DECISIVE_PENALTY) * log(base) - log(-log_prob)


def score_of(key: float) -> float:
    """The score that a `ranking_key` stands for."""
    return -float(np.exp(-key))


def log_prob_of(score: float, length: int, params: ParamsConfig) -> float:
    """The log-probability that a score stands for. One that has rounded to 0 is taken to be
    float32's smallest, so that a huge penalty makes no hypothesis look certain."""
    key = ranking_key(-1.0, length, params) + np.log(abs(score) or 1e-45)
    return -float(np.exp(min(key, 50)))
