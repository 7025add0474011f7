"""BLEU, chrF and TER from counts that add up over sentences. sacreBLEU keeps chrF's private."""

import re
import string
from collections import Counter
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

_MARK = f"[{re.escape(string.punctuation)}]"
_ONE_MARK = re.compile(rf"(?<!\S)(?:(\S+)({_MARK})|({_MARK})(\S+))(?!\S)")  # is split off a word


def counts_of(metric: Any, text: str, reference: str) -> list[float]:
    if isinstance(metric, CHRF):
        orders = zip(_ngrams(metric, text), _ngrams(metric, reference), strict=True)
        return [n for a, b in orders for n in (a.total() if b else 0, b.total(), (a & b).total())]
    own = metric.corpus_score([text], [[reference]])
    if isinstance(metric, TER):
        return [own.num_edits, own.ref_length]
    return [own.sys_len, own.ref_len, *own.counts, *own.totals]


def score_of(metric: Any, sums: Any) -> float:
    if isinstance(metric, TER):
        return 100 * (sums[0] / sums[1] if sums[1] else min(sums[0], 1))
    if isinstance(metric, BLEU):
        return BLEU.compute_bleu(sums[2:6], sums[6:], int(sums[0]), int(sums[1]), "exp").score
    given, wanted, right = np.reshape(sums, (-1, 3)).T  # each is [orders]
    used = given > 0  # the orders that both sides have
    orders = int(used.sum()) or 1
    precision, recall = (sum(right[used] / own[used]) / orders for own in (given, wanted))
    return 100 * (5 * precision * recall / (4 * precision + recall)) if precision else 0.0


def _ngrams(metric: CHRF, text: str) -> list[Counter[Any]]:
    letters, words = "".join(text.split()), tuple(_ONE_MARK.sub(r"\1\3 \2\4", text).split())
    return [
        Counter(units[start : start + size] for start in range(len(units) - size + 1))
        for units, order in ((letters, metric.char_order), (words, metric.word_order))
        for size in range(1, order + 1)
    ]
