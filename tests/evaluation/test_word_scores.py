import sys

import pytest

from nmt.checkpoints.progress import Progress
from nmt.config.schema import EarlyStopping, EvalConfig
from nmt.corpus.pairs import Pair
from nmt.errors import UserError
from nmt.evaluation.scorers import Judge
from nmt.evaluation.scoring import from_record, scored
from tests.support import load_config

OUTPUTS = ["Ein Hund läuft schnell .", "Zwei Katzen O schlafen. Sie träumen", "der der der"]
REFERENCES = [
    "Ein Hund rennt schnell .",
    "Zwei Katzen O schlafen gern. Sie träumen nie",
    "Heute bellt der Hund",
]


def score(outputs, references, **keys):
    config = EvalConfig.parse(keys or {"scorers": ["WER", "prfmeasure", "ROUGE"]})
    return scored(config, [Pair("", line) for line in references], 0.0, outputs, Judge())


def test_the_numbers_are_those_of_opennmt_tf():
    """From the scorers of its release 2.32, on the same lines."""
    expected = {"loss": 0, "perplexity": 1, "wer": 0.44166667}
    expected |= {"precision": 0.53846154, "recall": 0.7, "fmeasure": 0.60869565}
    expected |= {"rouge-1": 0.66904761, "rouge-2": 0.33333333, "rouge-l": 0.66904761}
    assert score(OUTPUTS, REFERENCES).metrics == pytest.approx(expected)


@pytest.mark.parametrize("nothing", ["", "..."])
def test_an_empty_output_is_wrong_and_no_fault(nothing):
    metrics = score(["a b", nothing], ["a b", "c d"]).metrics
    assert [metrics[name] for name in ("wer", "rouge-1", "rouge-l")] == pytest.approx([0.5] * 3)
    none = score([nothing], ["c d"]).metrics
    assert (none["wer"], none["fmeasure"], none["rouge-2"]) == (1, 0, 0)
    assert all(type(value) is float for value in none.values())


def test_a_very_long_line_is_scored():
    limit = sys.getrecursionlimit()
    metrics = score(["a"], ["a" + " b" * limit], scorers="rouge").metrics
    assert metrics["rouge-l"] == pytest.approx(2 / 3) and sys.getrecursionlimit() == limit


def test_a_metric_that_is_followed_brings_its_scorer():
    keys = {"best_metric": "ROUGE-L", "export_on_best": "recall", "scorers": ["chrf"]}
    evaluation = score(OUTPUTS, OUTPUTS, early_stopping={"metric": "wer", "steps": 1}, **keys)
    shown = str(from_record(evaluation.record(1, "eval")))
    for part in ("chrf 100.00,", "wer 0.0000", "recall 1.0000", "rouge-l 1.0000"):
        assert part in shown


def test_a_scorer_of_several_metrics_is_not_one():
    with pytest.raises(UserError, match="best_metric.*fmeasure"):
        load_config([], {"eval.best_metric": "prf"})


@pytest.mark.parametrize(("metric", "is_gain"), [("wer", True), ("fmeasure", False)])
def test_only_a_falling_error_rate_is_a_gain(metric, is_gain):
    records = ({"step": n, "eval_set": "eval", metric: v} for n, v in enumerate([0.9, 0.5, 0.4]))
    progress = Progress("", evaluations=tuple(records))
    assert progress.is_best("eval", metric) == is_gain
    assert progress.has_stalled("eval", EarlyStopping(metric=metric, steps=2)) != is_gain
