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
    records: list[Record] = [{"system": system.name} for system in systems]
    for scorer in scorers:
        for name, results, signature in _results(scorer, systems, pairs, judge):
            for index, (record, result) in enumerate(zip(records, results, strict=True)):
                low, high = result.mean - result.margin, result.mean + result.margin
                high = min(high, 100) if name in ("bleu", "chrf", "chrf++", *PERCENTAGES) else high
                interval = [min(max(low, 0), result.score), max(high, result.score)]
                record |= {name: result.score, f"{name}_interval": list(map(float, interval))}
                if index:  # sacreBLEU's test takes no difference at all for the surest one
                    record[f"{name}_p"] = 1.0 if result.score == results[0].score else result.p
                record |= {f"{name}_signature": signature} if signature else {}
    return records


def _results(
    scorer: str, systems: Sequence[System], pairs: Sequence[Pair], judge: Judge
) -> Iterator[tuple[str, list[_Result], str]]:
    if metric := judge.sacrebleu(scorer, pairs):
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
    """For scorers that are not sacreBLEU's. The test is its other one, approximate randomization:
    the bootstrap would call a difference sure that rests on one sentence with a term."""
    chance, size = np.random.default_rng(_SEED), len(tallies[0])
    draws = chance.multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    swaps, first = chance.integers(2, size=draws.shape), np.array(tallies[0], float)

    def scores(sums: np.ndarray, empty: float) -> np.ndarray:
        return np.where(sums[:, 1] > 0, sums[:, 0] / np.maximum(sums[:, 1], 1), empty)

    results, base = [], total(name, tallies[0])
    for tally in tallies:
        own, score, empty = np.array(tally, float), total(name, tally), total(name, [(0, 0)])
        moved = swaps @ (own - first)
        gaps = scores(own.sum(0) - moved, empty) - scores(first.sum(0) + moved, empty)
        as_far = np.count_nonzero(np.abs(gaps) >= abs(score - base) * (1 - 1e-9))
        mean, margin = estimate_ci(scores(draws @ own, score))
        results.append(_Result(score, mean, margin, float(as_far + 1) / (_RESAMPLES + 1)))
    return results
