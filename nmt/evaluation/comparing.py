"""Scores several systems on one test set, and tests each against every other."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sacrebleu.significance import Result, estimate_ci

from nmt.config.resolver import ResolvedConfig
from nmt.config.schema import EvalConfig
from nmt.console import warn
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.evaluation.counts import counts_of, score_of
from nmt.evaluation.scorers import PERCENTAGES, Judge, total
from nmt.evaluation.scoring import EvalSet
from nmt.inference.opening import open_any
from nmt.runtime.process import Process
from nmt.text import read_lines
from nmt.tokens.directions import LANGUAGE_KEYS, has_own_tags
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.settings import markup_of

Record = dict[str, Any]

_RESAMPLES, _SEED = 1000, 12345  # as sacreBLEU's
_SEARCH_KEYS = {"beam_width", "length_penalty", "length_normalization"}


class System(NamedTuple):
    name: str
    texts: list[str]


def compared(
    systems: Sequence[System], pairs: Sequence[Pair], scorers: Sequence[str], judge: Judge
) -> list[Record]:
    """A record for each system, with each score, its interval, and its p-values."""
    records: list[Record] = [{"system": system.name} for system in systems]
    for scorer in scorers:
        for name, results, signature in _results(scorer, systems, pairs, judge):
            for index, (record, result) in enumerate(zip(records, results, strict=True)):
                record |= {name: result.score, f"{name}_interval": _interval(name, result)}
                if index:
                    record[f"{name}_p"] = result.p_value[0]
                record[f"{name}_p_values"] = result.p_value
                if signature:
                    record[f"{name}_signature"] = signature
    return records


def _interval(name: str, result: Result) -> list[float]:
    """Within the metric's range, and wide enough to hold the score itself."""
    low, high = max(result.mean - result.ci, 0), result.mean + result.ci
    if name not in ("ter", "wer"):  # an output can have any number of errors
        high = min(high, 100 if name in ("bleu", "chrf", "chrf++", *PERCENTAGES) else 1)
    return [float(min(low, result.score)), float(max(high, result.score))]


def _results(
    scorer: str, systems: Sequence[System], pairs: Sequence[Pair], judge: Judge
) -> Iterator[tuple[str, list[Result], str]]:
    """Yields each metric of the scorer: its name, a result for each system, and its signature."""
    if metric := judge.sacrebleu(scorer, pairs):
        results = _bootstrapped(metric, systems, [pair.target for pair in pairs])
        metric.corpus_score(["a"], [["a"]])  # which tells it the number of references
        signature = metric.get_signature()
        signature.update("seed", _SEED)
        signature.update("bs", _RESAMPLES)
        yield scorer, results, str(signature)
        return
    tallies = [judge.tallies(scorer, pairs, system.texts) for system in systems]
    for name in tallies[0]:
        yield name, _tested([tally[name] for tally in tallies]), ""


def _bootstrapped(metric: Any, systems: Sequence[System], references: list[str]) -> list[Result]:
    """sacreBLEU's paired bootstrap, to the digit. Its own holds all resamples in memory at once."""
    scores, resampled, size = [], [], len(references)
    for system in systems:
        rows = np.array([counts_of(metric, *p) for p in zip(system.texts, references, strict=True)])
        scores.append(float(score_of(metric, rows.sum(0).tolist())))
        table, random = rows.astype(np.float32), np.random.default_rng(_SEED)
        totals = (table[random.choice(size, size)].sum(0) for _ in range(_RESAMPLES))
        resampled.append(np.array([score_of(metric, own) for own in totals]))
    results = []
    for score, own in zip(scores, resampled, strict=True):
        gaps = np.abs(own - resampled).T  # [resamples, systems]
        is_as_far = gaps - gaps.mean(0) > np.abs(np.subtract(score, scores))
        results.append(_result(score, scores, is_as_far, own))
    return results


def _tested(tallies: Sequence[Sequence[tuple[float, float]]]) -> list[Result]:
    """Tests a metric that is not sacreBLEU's, from each system's sum and count for each sentence.

    The test is approximate randomization: the bootstrap would call a difference sure that rests on
    one sentence with a term.
    """
    random, size = np.random.default_rng(_SEED), len(tallies[0])
    tables, chances = np.array(tallies, float), np.full(size, 1 / size)  # [systems, sentences, 2]
    scores, totals = list(map(total, tallies)), tables.sum(1, keepdims=True)
    # Both are [systems, resamples, 2], and made one resample at a time.
    drawn = np.stack([random.multinomial(size, chances) @ tables for _ in range(_RESAMPLES)], 1)
    swapped = np.stack([random.integers(2, size=size) @ tables for _ in range(_RESAMPLES)], 1)

    def ratios(table: np.ndarray, empty: float = 0) -> np.ndarray:
        sums, counts = table.T
        return np.where(counts > 0, sums / np.maximum(counts, 1), empty)

    results = []
    for one, score in enumerate(scores):
        moved = swapped[one] - swapped
        gaps = ratios(totals[one] - moved) - ratios(totals + moved)  # [resamples, systems]
        is_as_far = np.abs(gaps) >= np.abs(np.subtract(score, scores)) * (1 - 1e-9)
        results.append(_result(score, scores, is_as_far, ratios(drawn[one], score)))
    return results


def _result(score: float, scores: list[float], is_as_far: np.ndarray, drawn: np.ndarray) -> Result:
    """Has a p-value against each system. For a tie, sacreBLEU's test would give its smallest."""
    p_values = np.where(np.equal(score, scores), 1, (is_as_far.sum(0) + 1) / (_RESAMPLES + 1))
    return Result(score, p_values.tolist(), *estimate_ci(drawn))


def compare_systems(
    paths: Sequence[str], test: EvalSet, config: EvalConfig, keys: ResolvedConfig, process: Process
) -> tuple[list[System], list[Record], Judge]:
    """Each path is a file of translations or a model. `keys` apply to every model."""
    pairs, data = test
    texts = {path: _read(path, len(pairs)) for path in paths if _is_text(path)}
    translations, markup = _translated([p for p in paths if p not in texts], test, keys, process)
    texts |= translations
    tokenizer = config.bleu_tokenize if "bleu_tokenize" in config.model_fields_set else "auto"
    judge = Judge(tokenizer, data.target_language, markup)
    systems = [System(path, texts[path]) for path in paths]
    judge.check([*keys.config.eval.scorers, *(["terms"] if data.glossary else [])], pairs)
    applicable = [name for name in PERCENTAGES if judge.can_score(name, pairs)]
    scorers = list(dict.fromkeys([*config.scorers, *applicable]))
    return systems, compared(systems, pairs, scorers, judge), judge


def _translated(
    paths: Sequence[str], test: EvalSet, keys: ResolvedConfig, process: Process
) -> tuple[dict[str, list[str]], Markup]:
    """Returns each model's translations, and the placeholders and terms to score them by."""
    pairs, data = test
    texts, markup, beams = {}, markup_of(data), {}
    models = {path: open_any(keys, path, process) for path in paths}
    searches = [model.config.params for model in models.values() if "params" in model.settings]
    for path in list(models):
        model = models.pop(path)
        if searches and "params" not in model.settings:  # a pretrained model has no search
            model = model.with_keywords(searches[0].model_dump(include=_SEARCH_KEYS))
        if model.codec.directions or has_own_tags(model.codec):
            model = model.with_keywords(data.model_dump(include=set(LANGUAGE_KEYS)))
        texts[path] = model.pipeline().best_texts([pair.source for pair in pairs])
        own = model.codec.markup
        markup = Markup(markup.patterns or own.patterns, markup.glossary or own.glossary)
        beams[path] = model.config.params.beam_width
        del model  # the weights of one at a time are in memory
    if len(set(beams.values())) > 1:
        warn(
            f"the beams differ ({', '.join(f'{n} for {path}' for path, n in beams.items())}), "
            "which is part of any gain; --set params.beam_width=1 searches alike with all"
        )
    return texts, markup


def _is_text(path: str) -> bool:
    """A model is a folder, or a name on the hub."""
    if not os.path.exists(path) and Path(path).suffix[1:].isalpha() and "/" not in path:
        raise UserError(f"{path}: no such file; give a file of translations, or a model")
    return os.path.exists(path) and not os.path.isdir(path)


def _read(path: str, count: int) -> list[str]:
    lines = [line.strip() for line in read_lines(path)]
    if len(lines) < count or any(lines[count:]):
        raise UserError(
            f"{path}: has {len(lines):,} lines, and there are {count:,} sentences; "
            "give one translation on each line"
        )
    return lines[:count]
