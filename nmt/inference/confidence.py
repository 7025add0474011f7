"""A translation's confidence, from 0 to 1, from the search that made it."""

import math
from collections.abc import Sequence

from nmt.inference.searching import Output


def confidence(outputs: Sequence[Output]) -> float:
    """The geometric mean of the probabilities of a line's tokens, and of its sentences' ends."""
    tokens = sum(len(output.tokens) + 1 for output in outputs)
    return math.exp(math.fsum(output.log_prob for output in outputs) / max(tokens, 1))
