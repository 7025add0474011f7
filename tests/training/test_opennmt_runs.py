"""Runs with OpenNMT-tf's model files, scorers and exporters."""

from pathlib import Path

import numpy as np
import pytest

import nmt
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.safekeeping import make_way_for_a_new_run
from nmt.cli import main
from nmt.evaluation.word_scores import WORD_SCORERS
from tests.support import make_plan, records, train, weights_of, write_config, write_lines

CASE = Path(__file__).parents[1] / "interop/opennmt-tf/case"
EXPORTING = {"steps": 1, "scorers": [], "export_format": "checkpoint"}

pytestmark = pytest.mark.usefixtures("eager")


class Stop(nmt.Hook):
    def on_update(self, run, metrics):
        run.stop()


def exports(run):
    found = (path.parent for path in (run / "export").rglob("state.json"))
    return {path.relative_to(run / "export").as_posix() for path in found}


@pytest.fixture
def real_config(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in (("train", 40), ("val", 2)):
        for side, language in (("src", "en"), ("tgt", "de")):
            lines = (corpus / f"{name}.{language}").read_text().splitlines()[:count]
            write_lines(tmp_path / f"{name}.{side}", lines)
    write_lines(tmp_path / "train.align", ["0-0 1-1"] * 40)
    Path("run.yml").write_text((CASE / "run.yml").read_text())


def test_a_real_config_is_planned_with_its_model_file(real_config):
    plan = make_plan(["run.yml", CASE / "model.py"])
    assert (plan.layout.config.num_units, plan.layout.config.share_embeddings) == (96, "all")
    assert (plan.config.eval.all_scorers, plan.config.eval.exporters) == (
        ["bleu", "wer", "prf"],
        ("last",),
    )


@pytest.mark.slow
def test_a_real_config_trains_with_its_model_file(real_config, tmp_path):
    keys = ["train.max_step=1", "train.effective_batch_size=64", "params.maximum_decoding_length=3"]
    command = ["train", "--config", "run.yml", "--set=eval.export_format=checkpoint"]
    assert main([*command, *(f"--set={key}" for key in keys), "--model", f"{CASE}/model.py"]) == 0
    assert main([*command, "--set=train.max_step=2"]) == 0  # the run remembers its model
    shape = Checkpoint(tmp_path / "run/ckpt-2").architecture
    assert (shape.encoder_layers, shape.decoder_layers, shape.share_embeddings) == (3, 1, "all")
    assert (shape.dropout, shape.embedding_dropout, shape.num_heads) == (0.2, 0.1, 6)
    assert records("run")[-1].keys() >= {"bleu", "wer", "precision", "recall", "fmeasure"}
    assert exports(tmp_path / "run") >= {"1", "latest/1", "latest/2"}


def test_best_early_stopping_and_exporters_follow_their_metrics(corpus, tmp_path, monkeypatch):
    rates = iter([0.9, 0.5, 0.6, 0.7])
    monkeypatch.setitem(WORD_SCORERS, "wer", lambda *_: {"wer": [(next(rates), 1)]})
    keys = {"early_stopping": {"metric": "wer", "steps": 2}, "export_on_best": "wer"}
    keys |= {"exporters": ["last", "Best", "final"], "max_exports_to_keep": 3}
    sections = {"train": {"max_step": 9, "effective_batch_size": 1}, "eval": EXPORTING | keys}
    config = write_config(tmp_path, corpus, True, params={"maximum_decoding_length": 1}, **sections)
    assert exports(nmt.train(config, hooks=[Stop()]).folder) == {"1", "latest/1", "best/1"}
    run = nmt.train(config)
    assert (run.step, Checkpoint(run.best).step) == (4, 2)
    losses = [row["loss"] for row in run.metrics if "eval_set" in row]
    gains = [n for n, loss in enumerate(losses, 1) if loss == min(losses[:n])]
    expected = {"1", "2", "latest/2", "latest/3", "latest/4", "final/4"}
    assert exports(run.folder) == expected | {f"best/{step}" for step in gains[-3:]}
    final, last = (weights_of(run.folder / name) for name in ("export/final/4", "ckpt-4"))
    np.testing.assert_equal(final, last)


def test_a_new_run_spares_the_exports_of_an_earlier_one(tmp_path):
    for name in ("final/2", "latest/2", "best/1", "mine/1"):
        (tmp_path / "export" / name).mkdir(parents=True)
        (tmp_path / "export" / name / "state.json").touch()
    make_way_for_a_new_run(tmp_path, [])
    assert exports(tmp_path / "earlier") == {"final/2", "latest/2", "best/1"}
    assert exports(tmp_path) == {"mine/1"}


@pytest.mark.parametrize(
    ("with_eval", "keys", "message"),
    [
        (False, {"exporters": "last"}, "eval.exporters needs a validation set"),
        (True, {"exporters": "first"}, "'last', 'final' or 'best'"),
        (True, {"exporters": "last", "export_format": "huggingface"}, "models that came from"),
    ],
)
def test_an_impossible_export_is_refused_at_once(
    corpus, tmp_path, capsys, with_eval, keys, message
):
    assert train(tmp_path, corpus, with_eval=with_eval, eval=keys) == 2
    assert message in capsys.readouterr().err
