"""The loss and the scorers' metrics, on validation sets or a test set."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from sacrebleu import sentence_chrf

from nmt.checkpoints.safekeeping import write_beside
from nmt.config.data import DataConfig
from nmt.config.schema import MEAN_SET, EvalConfig
from nmt.corpus.pairs import Pair
from nmt.distributed.team import Team
from nmt.errors import Interrupted
from nmt.evaluation.scorers import PERCENTAGES, CallersScorer, Judge, total
from nmt.inference.opening import OpenedModel
from nmt.inference.pipeline import Pipeline
from nmt.tokens.calibration import Calibration
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.settings import markup_of


class EvalSet(NamedTuple):
    pairs: list[Pair]
    data: DataConfig  # with the set's own languages


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    signatures: dict[str, str]  # how sacreBLEU computed each score
    predictions: list[str]
    calibrations: Mapping[str, Calibration] = {}  # of its direction, as a codec holds them

    def __str__(self) -> str:
        large = ("perplexity", *PERCENTAGES, *self.signatures)  # sacreBLEU's scores are percentages
        return ", ".join(
            f"{name} {value:.{2 if name in large else 4}f}" for name, value in self.metrics.items()
        )

    def record(self, step: int, eval_set: str) -> dict[str, Any]:
        signatures = {f"{name}_signature": text for name, text in self.signatures.items()}
        return {"step": step, "eval_set": eval_set, **self.metrics, **signatures}

    def save_predictions(self, run_folder: Path, eval_set: str, step: int) -> None:
        text = "".join(f"{line}\n" for line in self.predictions)
        write_beside(eval_folder(run_folder, eval_set) / f"predictions.txt.{step}", text.encode())


def from_record(record: dict[str, Any]) -> Evaluation:
    """The scores and signatures of `Evaluation.record`."""
    scores = {key: value for key, value in record.items() if isinstance(value, float)}
    signatures = {key: record[f"{key}_signature"] for key in scores if f"{key}_signature" in record}
    return Evaluation(scores, signatures, [])


def with_mean(config: EvalConfig, results: Mapping[str, Evaluation]) -> dict[str, Evaluation]:
    """The mean of the sets, by its name, if `best_set` asks for it. Their sizes do not count."""
    if config.best_set != MEAN_SET or MEAN_SET in results:
        return {}
    first, *others = results.values()
    scores = [result.metrics for result in results.values()]  # a set without terms lacks that one
    means = {name: fmean(own[name] for own in scores if name in own) for name in chain(*scores)}
    signatures = {
        name: text if all(r.signatures[name] == text for r in others) else "mixed"
        for name, text in first.signatures.items()
    }
    return {MEAN_SET: Evaluation(means, signatures, [])}


def eval_folder(run_folder: Path, eval_set: str) -> Path:
    return run_folder / "eval" / ("" if eval_set == "eval" else eval_set)


def evaluate(
    pipeline: Pipeline,
    pairs: Sequence[Pair],
    markup: Markup,
    callers: Mapping[str, CallersScorer],
    team: Team | None = None,
) -> Evaluation:
    """`markup` has the placeholders and terms to score, and `callers` the user's own scorers.

    Each worker of `team` takes a share of the pairs, and all get the whole result.
    """
    config, team = pipeline.config.eval, team or Team()
    batching = {"batch_size": config.batch_size, "batch_type": config.batch_type}
    pipeline = pipeline.updated("infer", **batching).updated("score", **batching)
    translates = bool(config.all_scorers or callers or config.save_eval_predictions)
    try:
        own = _evaluated_share(pipeline, pairs, team.share(len(pairs)), translates)
    except Interrupted as interruption:  # the other workers must hear of it, or they would wait
        own = _Share([], 0, [], [], interruption.signal_number)
    shares = [_Share(*sent) for sent in team.gather(own)]
    if signal := max(share.signal for share in shares):
        raise Interrupted(signal)

    loss = math.fsum(value for share in shares for value in share.losses)
    loss /= sum(share.tokens for share in shares)
    texts = [text for share in shares for text in share.texts]
    judge = Judge(config.bleu_tokenize, pipeline.config.data.target_language, markup, callers)
    points = [point for share in shares for point in share.calibration_points]
    fits = {pipeline.codec.prefix_tokens: Calibration.fitted(points)} if points else {}
    return scored(config, pairs, loss, texts, judge)._replace(calibrations=fits)


class _Share(NamedTuple):
    """What one worker finds for its share of a set."""

    losses: list[float]  # each pair's sum
    tokens: int
    texts: list[str]
    calibration_points: list[tuple[float, float]]  # a translation's surprisal and its chrF
    signal: int = 0  # that interrupted it


def _evaluated_share(
    pipeline: Pipeline, pairs: Sequence[Pair], places: slice, translates: bool
) -> _Share:
    pairs, first_line = pairs[places], places.start + 1
    losses = pipeline.token_losses(pairs, first_line)
    found = pipeline.best([pair.source for pair in pairs], first_line) if translates else []
    points = [
        (best.surprisal, sentence_chrf(best.text, [pair.target]).score / 100)
        for best, pair in zip(found, pairs, strict=False)
        if 0 < best.surprisal < math.inf  # at either end, a rule gives the confidence
    ]
    sums = [float(row.sum()) for row in losses]
    return _Share(sums, sum(map(len, losses)), [best.text for best in found], points)


def scored(
    config: EvalConfig, pairs: Sequence[Pair], loss: float, texts: list[str], judge: Judge
) -> Evaluation:
    evaluation = Evaluation({"loss": loss, "perplexity": math.exp(min(loss, 700))}, {}, texts)
    for name in (*config.all_scorers, *judge.callers):
        if scorer := judge.sacrebleu(name, pairs):
            score = scorer.corpus_score(texts, [[pair.target for pair in pairs]])
            evaluation.metrics[name] = score.score
            evaluation.signatures[name] = str(scorer.get_signature())
        else:
            for metric, tally in judge.tallies(name, pairs, texts).items():
                evaluation.metrics[metric] = total(tally)
    return evaluation


def evaluate_set(
    model: OpenedModel, eval_set: EvalSet, callers: Mapping[str, CallersScorer]
) -> Evaluation:
    markup = markup_of(model.config.data, model.codec)  # a model need not know terms to be scored
    Judge(markup=markup).check(model.request.config.eval.scorers, eval_set.pairs)
    return evaluate(model.pipeline(eval_set.data), eval_set.pairs, markup, callers)
