"""Roughly how long a run takes on this machine's CPU, from its arithmetic."""

import math
import time

import numpy as np

from nmt.planning.plan import Plan

# At this width, all else takes as long as the matrix products. Their share grows with the width.
_EVEN_WIDTH = 128
_START_SECONDS, _VALIDATION_SHARE = 45, 0.1
_TIMED_TOKENS, _TIMINGS = 1024, 5


def expected_seconds(plan: Plan, steps: int) -> float:
    """For that many updates, with the start and the validation."""
    stream, width = plan.stream, plan.layout.config.num_units
    pairs = steps * stream.pairs_per_update / plan.workers
    passes = 2 if plan.config.params.rdrop else 1
    operations = passes * pairs * _operations_per_pair(plan) * (1 + _EVEN_WIDTH / width)
    return _START_SECONDS + (1 + _VALIDATION_SHARE) * operations / _operations_per_second(width)


def _operations_per_pair(plan: Plan) -> float:
    """A weight multiplies and adds once forward, once backward, and once for its own gradient."""
    layout, frozen, mixture = plan.trained_layout, plan.frozen, plan.stream.mixture
    has_frozen_encoder = layout.encoder_names <= frozen
    total = 0.0
    for name, shape in layout.shapes.items():
        if name.startswith("embeddings/") and name != layout.output_matrix:
            continue
        is_encoder = name.startswith("encoder/")
        products = 1 if is_encoder and has_frozen_encoder else 2 + (name not in frozen)
        tokens = mixture.mean_length("source" if is_encoder else "target")
        total += 2 * products * math.prod(shape) * tokens
    return total


def _operations_per_second(width: int) -> float:
    """The best of a few matrix products of the model's size, which take milliseconds."""
    states, kernel = (np.ones((rows, width), np.float32) for rows in (_TIMED_TOKENS, width))
    seconds = []
    for _ in range(_TIMINGS):
        started = time.perf_counter()
        states @ kernel
        seconds.append(time.perf_counter() - started)
    return 2 * _TIMED_TOKENS * width**2 / min(seconds)
