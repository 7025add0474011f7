"""Evaluates an opened model on a test set, or on its validation sets."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nmt.config.corpora import TextFiles
from nmt.config.data import DataConfig
from nmt.config.schema import RunConfig
from nmt.corpus.languages import distance
from nmt.corpus.pairs import Pair
from nmt.corpus.validation_sets import read_eval_set, read_eval_sets
from nmt.errors import UserError
from nmt.evaluation.scorers import CallersScorer
from nmt.evaluation.scoring import Evaluation, evaluate, with_mean
from nmt.inference.opening import OpenedModel
from nmt.tokens.markup.settings import markup_of


class EvalSet(NamedTuple):
    pairs: list[Pair]
    data: DataConfig  # with the set's own languages


def chosen_sets(config: RunConfig, files: TextFiles, language: str | None) -> dict[str, EvalSet]:
    """The set in `files`, or else the config's validation sets that are in `language`, if given."""
    if files.paths:
        return {"eval": EvalSet(read_eval_set(files, config.data), config.data)}
    sets = {}
    for name, pairs in read_eval_sets(config).items():
        data = config.data.for_eval_set(name)
        if not language or distance(language, data.target_language or language) is not None:
            sets[name] = EvalSet(pairs, data)
    if not sets:
        raise UserError("nothing to evaluate on; pass --features_file and --labels_file")
    return sets


def evaluate_set(
    model: OpenedModel, eval_set: EvalSet, callers: Mapping[str, CallersScorer]
) -> Evaluation:
    markup = markup_of(model.config.data, model.codec)  # a model need not know terms to be scored
    return evaluate(model.pipeline(eval_set.data), eval_set.pairs, markup, callers)


def eval_records(model: OpenedModel, sets: Mapping[str, EvalSet]) -> Iterator[dict[str, Any]]:
    """Yields each set's record as soon as it is known, and then their mean if that is asked for."""
    config, results = model.config, {}
    for name, eval_set in sets.items():
        results[name] = evaluate_set(model, eval_set, {})
        yield results[name].record(model.step, name)
        if config.eval.save_eval_predictions:
            results[name].save_predictions(Path(config.model_dir or "."), name, model.step)
    if list(results) != ["eval"]:
        for name, mean in with_mean(config.eval, results).items():
            yield mean.record(model.step, name)
