"""The confidence, from the search to the exports of a calibrated run."""

import math
import shutil
from dataclasses import astuple, replace

import numpy as np
import pytest
from sacrebleu import sentence_chrf

import nmt
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.decoding.length_penalty import log_prob_of, ranking_key, score_of
from nmt.inference.engines.base import Hypothesis
from nmt.inference.pipeline import Pipeline
from nmt.tokens.calibration import Calibration
from nmt.tokens.storage import codec_identity, restore_codec, store_codec
from tests.inference import test_pipeline
from tests.inference.test_pipeline import Lookup
from tests.support import make_plan, train_eagerly, write_config, write_lines
from tests.support import run as run_command

codec, model = test_pipeline.codec, test_pipeline.model  # fixtures


class Looping(Lookup):
    def search(self, sources, seeds, codec, config):
        return [[Hypothesis(-0.01, ids * 40)] for ids in sources]


def confidences(codec, lines, engine=None):
    pipeline = Pipeline(engine or Lookup(), codec, RunConfig(), reports_faults=False)
    return [best.confidence for best in pipeline.best(lines)]


@pytest.mark.parametrize("normalization", [False, True])
@pytest.mark.parametrize("penalty", [0, 0.6, 100])
def test_a_score_gives_its_log_probability_back(penalty, normalization):
    params = ParamsConfig(length_penalty=penalty, length_normalization=normalization)
    score = score_of(ranking_key(-3.5, 12, params))
    assert log_prob_of(score, 12, params) == pytest.approx(-3.5)


def test_a_score_that_a_penalty_has_rounded_to_0_does_not_look_certain():
    assert log_prob_of(0.0, 12, ParamsConfig(length_penalty=1e300)) < -1e6
    assert log_prob_of(0.0, 12, ParamsConfig(length_penalty=1)) == pytest.approx(0)


def test_the_confidence_follows_the_log_probability_for_each_byte(codec):
    found = confidences(codec, ["a dog", "a dog\ta cat", "", "%s"])
    wanted = [1 / (1 + (surprisal / 0.11) ** 0.85) for surprisal in (1 / 9, 2 / 20)]
    assert found == pytest.approx([*wanted, 1, 1])


def test_a_loop_has_no_confidence_however_likely(codec):
    assert confidences(codec, ["a dog"], Looping()) == [0]


def test_a_calibration_holds_for_its_own_direction(codec):
    calibrated = replace(codec, calibrations={"": Calibration(1 / 9, 2)})
    keys, files = store_codec(calibrated)
    restored = restore_codec(keys, files.__getitem__)
    assert confidences(restored, ["a dog"]) == pytest.approx([0.5])
    other = restored.with_prefix_ids((), (7,))
    assert confidences(other, ["a dog"]) == confidences(codec, ["a dog"])
    assert codec_identity(calibrated) == codec_identity(codec)  # or a resume would tokenise anew
    keys["calibrations"][""]["slope"] = math.nan
    with pytest.raises(ValueError, match="positive"):
        restore_codec(keys, files.__getitem__)


def test_a_fit_finds_the_curve_that_made_its_scores():
    random, true = np.random.default_rng(1), Calibration(0.4, 1.2)
    surprisals = random.lognormal(-1, 0.5, 2000)
    fit = Calibration.fitted([(s, true.confidence(s) + random.normal(0, 0.1)) for s in surprisals])
    assert max(abs(fit.confidence(s) - true.confidence(s)) for s in (0.15, 0.4, 0.9)) < 0.02


@pytest.mark.parametrize(
    "lines",
    [
        [(0.2, 0.4)],
        [(0.0, 1.0)] * 50,
        [(3.0, 0.0)] * 50,
        [(0.1, 0.1), (0.9, 0.9)] * 50,  # the likelier lines are the worse ones
    ],
)
def test_a_fit_keeps_the_order_and_the_mean_of_any_validation_set(lines):
    fit = Calibration.fitted(lines)
    found = [fit.confidence(surprisal) for surprisal in (0, 0.01, 0.1, 1, math.inf)]
    assert found == sorted(set(found), reverse=True) and (found[0], found[-1]) == (1, 0)
    errors = [fit.confidence(surprisal) - score for surprisal, score in lines]
    assert abs(np.mean(errors)) < 0.02


def test_the_confidence_comes_first_in_a_line(model, tmp_path):
    source, output = write_lines(tmp_path / "in", ["a dog", ""]), tmp_path / "out"
    model.translate_file(source, output, with_confidence=True)
    assert output.read_text() == "0.4979 ||| ein Hund\n1.0000 ||| \n"
    model.translate_file(source, output, with_confidence=True, with_scores=True)
    assert output.read_text().startswith("0.4979 ||| -1.000000 ||| ein Hund\n")


def test_a_run_is_calibrated_on_its_validation_set_and_so_are_its_exports(run, corpus, tmp_path):
    sources, references = ((corpus / f"val.{s}").read_text().splitlines() for s in ("en", "de"))
    found = [best for (best,) in nmt.load(run / "ckpt-120").translate(sources, details=True)]
    judged = zip(found, references, strict=True)
    lines = [(best.surprisal, sentence_chrf(best.text, [ref]).score / 100) for best, ref in judged]
    fit = Calibration.fitted([line for line in lines if line[0] < math.inf])
    wanted = [fit.confidence(best.surprisal) for best in found]
    assert [best.confidence for best in found] == pytest.approx(wanted, abs=1e-4)
    stored = Checkpoint(run / "ckpt-120").codec.calibrations
    assert stored[""] != Calibration()
    assert nmt.load(run / "export/120").opened.codec.calibrations == stored
    flags = ["--checkpoint_path", str(run / "ckpt-120"), "--output_dir", str(tmp_path / "out")]
    assert main(["export", "--format", "checkpoint", *flags]) == 0
    assert Checkpoint(tmp_path / "out").codec.calibrations == stored


def test_a_resumed_run_keeps_its_calibration_and_a_new_one_does_not(run, corpus, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    keys = {"max_step": 122, "save_checkpoints_steps": 1}
    assert train_eagerly(tmp_path, corpus, with_eval=True, train=keys, eval={"steps": 40}) == 0
    saved = (Checkpoint(tmp_path / f"run/ckpt-{step}") for step in (120, 121, 122))
    before, between, after = (own.codec.calibrations for own in saved)
    assert before == between != after
    keys = {"init_from": str(run), "max_step": 1}
    assert train_eagerly(tmp_path / "new", corpus, train=keys, data={"hold_out": 0}) == 0
    assert not Checkpoint(tmp_path / "new/run/ckpt-1").codec.calibrations


def test_a_run_that_goes_on_without_validation_drops_its_calibration(run, corpus, tmp_path):
    resumed = Checkpoint(run / "ckpt-120", for_training=True)
    config = write_config(tmp_path, corpus, train={"max_step": 121}, data={"hold_out": 0})
    assert resumed.progress.calibrations and not make_plan(config, resumed).start.calibrations


@pytest.mark.slow
def test_two_workers_fit_the_calibration_that_one_does(run, corpus, tmp_path):
    pytest.importorskip("horovod")
    fits = []
    for workers in ("1", "2"):
        shutil.copytree(run, tmp_path / workers / "run")
        config = write_config(tmp_path / workers, corpus, with_eval=True, train={"max_step": 121})
        flags = ["--config", config, "--eager_execution"]
        assert run_command("--num_workers", workers, "train", *flags).returncode == 0
        fits.append(astuple(Checkpoint(tmp_path / workers / "run/ckpt-121").codec.calibrations[""]))
    assert fits[1] == pytest.approx(fits[0], rel=1e-3)
