"""The loss on each corpus of a mixture, for the metrics."""

import math

import numpy as np

from nmt.inference.engines.batcher import Batcher
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.planning.plan import Plan

_PAIRS = 64  # of each corpus


def corpus_losses(plan: Plan, engine: CheckpointEngine, batcher: Batcher) -> dict[str, float]:
    """On the same pairs each time, without dropout or smoothing: an update may hold few of a small
    corpus, and none of one that its stage leaves out."""
    losses = {}
    for text, corpus in zip(plan.texts, plan.stream.mixture.corpora, strict=True):
        count = min(len(corpus), _PAIRS)
        examples = corpus.examples(np.arange(count) * len(corpus) // count)
        rows = engine.log_probs(examples, plan.config.eval, batcher)
        total = math.fsum(float(row.sum()) for row in rows)
        losses[f"loss/{text.label}"] = -total / sum(map(len, rows))
    return losses
