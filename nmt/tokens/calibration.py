"""Turns a translation's surprisal into a confidence: the chrF to expect of it, from 0 to 1.

The surprisal is the negative log-probability for each byte of the output. It ranks translations
better than that for each token does. A calibration changes the scale, and never the order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

_LEAST_SURPRISAL = 1e-3  # in a fit, so that a few certain lines do not decide it
_PRIOR_WEIGHT = 5  # of the default slope: as much as about twenty validation lines
_LEAST_SLOPE = 0.1


@dataclass(frozen=True)
class Calibration:
    """The defaults are t5-small's on validation text. Its domain and its beam barely move them."""

    midpoint: float = 0.11  # the surprisal that gives 0.5
    slope: float = 0.85

    def __post_init__(self) -> None:
        if not (0 < self.midpoint < math.inf and 0 < self.slope < math.inf):
            raise ValueError("a calibration needs a positive midpoint and slope")

    def confidence(self, surprisal: float) -> float:
        """1 / (1 + (surprisal / midpoint) ** slope), in a form that cannot overflow."""
        if not surprisal:
            return 1.0
        return (1 - math.tanh(self.slope * math.log(surprisal / self.midpoint) / 2)) / 2

    @classmethod
    def fitted(cls, lines: Sequence[Sequence[float]]) -> "Calibration":
        """From each line's surprisal and chrF, by one Newton step of a logistic regression."""
        logs = [math.log(max(surprisal, _LEAST_SURPRISAL)) for surprisal, _ in lines]
        scores = [score for _, score in lines]
        centre, mean = fmean(logs), min(max(fmean(scores), 0.01), 0.99)
        offsets = [log - centre for log in logs]
        fall = -math.fsum(x * y for x, y in zip(offsets, scores, strict=True)) / (mean * (1 - mean))
        spread = math.fsum(x * x for x in offsets)
        slope = max((fall + _PRIOR_WEIGHT * cls.slope) / (spread + _PRIOR_WEIGHT), _LEAST_SLOPE)
        return cls(math.exp(centre + math.log(mean / (1 - mean)) / slope), slope)
