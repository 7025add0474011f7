"""The loss on each corpus of a mixture, for the metrics."""

import math

import numpy as np

from nmt.inference.batching import Batcher
from nmt.inference.translator import Translator
from nmt.planning.plan import Plan

_PAIRS = 64  # of each corpus


def corpus_losses(plan: Plan, translator: Translator, batcher: Batcher) -> dict[str, float]:
    """On the same pairs each time, without dropout or smoothing: an update may hold few of a small
    corpus, and none of one that its stage leaves out."""
    losses = {}
    for text, corpus in zip(plan.texts, plan.stream.mixture.corpora, strict=True):
        count = min(len(corpus), _PAIRS)
        examples = corpus.examples(np.arange(count) * len(corpus) // count)
        rows = translator._fed(translator._log_probs, examples, batcher)
        total = math.fsum(float(row.sum()) for row in rows)
        losses[f"loss/{text.label}"] = -total / sum(map(len, rows))
    return losses
