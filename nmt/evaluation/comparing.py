"""Scores several systems on one test set, and tests each against the first."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.significance import PairedTest, estimate_ci

from nmt.corpus.pairs import Pair
from nmt.evaluation.scorers import PERCENTAGES, Judge, total

Record = dict[str, Any]

_RESAMPLES, _SEED = 1000, 12345  # as sacreBLEU's


class System(NamedTuple):
    name: str
    texts: list[str]


class _Result(NamedTuple):
    score: float
    mean: float  # of the resamples
    margin: float  # half of the 95% interval
    p: float | None


def compared(
    systems: Sequence[System], pairs: Sequence[Pair], scorers: Sequence[str], judge: Judge
) -> list[Record]:
    """A record for each system, with each score, its interval, and its p-value."""
    records: list[Record] = [{"system": system.name} for system in systems]
    for scorer in scorers:
        for name, results, signature in _results(scorer, systems, pairs, judge):
            for index, (record, result) in enumerate(zip(records, results, strict=True)):
                record |= {name: result.score, f"{name}_interval": _interval(name, result)}
                if index:  # for equal scores, sacreBLEU's test would give its smallest p-value
                    record[f"{name}_p"] = 1.0 if result.score == results[0].score else result.p
                if signature:
                    record[f"{name}_signature"] = signature
    return records


def _interval(name: str, result: _Result) -> list[float]:
    """Within the metric's range, and wide enough to hold the score itself."""
    low, high = max(result.mean - result.margin, 0), result.mean + result.margin
    if name in ("bleu", "chrf", "chrf++", *PERCENTAGES):
        high = min(high, 100)
    return [float(min(low, result.score)), float(max(high, result.score))]


def _results(
    scorer: str, systems: Sequence[System], pairs: Sequence[Pair], judge: Judge
) -> Iterator[tuple[str, list[_Result], str]]:
    """Yields each metric of the scorer: its name, a result for each system, and its signature."""
    metric = judge.sacrebleu(scorer, pairs)
    if metric:
        references = [[pair.target for pair in pairs]]
        logging.getLogger("sacrebleu").setLevel(logging.WARNING)
        signatures, columns = PairedTest(systems, {scorer: metric}, references, "bs", _RESAMPLES)()
        ((name, signature),) = signatures.items()
        results = [_Result(r.score, r.mean, r.ci, r.p_value) for r in columns[name]]
        yield scorer, results, str(signature)
        return
    tallies = [judge.tallies(scorer, pairs, system.texts) for system in systems]
    for name in tallies[0]:
        yield name, _tested(name, [tally[name] for tally in tallies]), ""


def _tested(name: str, tallies: Sequence[Sequence[tuple[float, float]]]) -> list[_Result]:
    """Tests a metric that is not sacreBLEU's, from each system's sum and count for each sentence.

    The test is approximate randomization: the bootstrap would call a difference sure that rests on
    one sentence with a term.
    """
    random, size = np.random.default_rng(_SEED), len(tallies[0])
    draws = random.multinomial(size, np.full(size, 1 / size), _RESAMPLES)  # [resamples, sentences]
    swaps, first = random.integers(2, size=draws.shape), np.array(tallies[0], float)

    def scores(totals: np.ndarray, empty: float) -> np.ndarray:
        sums, counts = totals.T
        return np.where(counts > 0, sums / np.maximum(counts, 1), empty)

    results, base = [], total(name, tallies[0])
    for tally in tallies:
        own, score, empty = np.array(tally, float), total(name, tally), total(name, [(0, 0)])
        moved = swaps @ (own - first)
        gaps = scores(own.sum(0) - moved, empty) - scores(first.sum(0) + moved, empty)
        as_far = np.count_nonzero(np.abs(gaps) >= abs(score - base) * (1 - 1e-9))
        mean, margin = estimate_ci(scores(draws @ own, score))
        results.append(_Result(score, mean, margin, float(as_far + 1) / (_RESAMPLES + 1)))
    return results
