"""A run folder means its best checkpoint. The runs are release 0.4.0's, whose best is not last."""

import json
import shutil
from pathlib import Path

import pytest

import nmt
from nmt.checkpoints.best import Best, copy_checkpoint
from nmt.checkpoints.checkpoint import WEIGHTS_FILE, Checkpoint
from nmt.checkpoints.run_folder import RunFolder, open_checkpoint
from nmt.cli import main
from nmt.corpus.synthetic import _fingerprint
from nmt.errors import RunError
from nmt.interop.sources import located
from tests.support import make_plan, write_lines

BEST, LAST = 20, 23


@pytest.fixture(autouse=True)
def inside_the_release(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("release-0.4.0"), tmp_path / "in"))


@pytest.mark.parametrize(
    "command",
    [
        "export --format checkpoint --checkpoint_path tuned",
        "export --format checkpoint --config tuned.yml",
        "update_vocab --add_tokens Podman --model_dir tuned",
        "import tuned",
    ],
)
def test_each_verb_takes_it_and_says_so(command, capsys):
    assert main([*command.split(), "--output_dir", "out"]) == 0
    assert Checkpoint(Path("out")).step == BEST
    assert f"Using tuned/best (step {BEST})" in capsys.readouterr().err


def test_so_do_load_and_init_from_but_not_resuming():
    assert (nmt.load("tuned").step, nmt.load(f"tuned/ckpt-{LAST}").step) == (BEST, LAST)
    assert make_plan("tuned.yml", None, {"train.init_from": "tuned"}).initial.step == BEST
    assert open_checkpoint("tuned", for_training=True).step == LAST


def test_without_a_whole_one_it_means_the_latest():
    Path("tuned/best", WEIGHTS_FILE).write_bytes(b"")
    with pytest.warns(UserWarning, match="best is damaged.*using the latest"):
        assert open_checkpoint("tuned").step == LAST
    shutil.rmtree("tuned/best")
    assert open_checkpoint("tuned").step == LAST


def test_a_run_that_goes_on_without_validation_means_its_latest():
    off = {"data.hold_out": 0, "eval.early_stopping": None}
    with pytest.warns(UserWarning, match="data differs|without a validation set"):
        plan = make_plan("tuned.yml", open_checkpoint("tuned", for_training=True), off)
        Best(RunFolder("tuned"), plan.best_set, plan.config.eval.metric).mend(plan.start)
    assert open_checkpoint("tuned").step == LAST and Path("tuned/best.earlier").exists()


def test_one_that_a_live_run_replaces_gives_no_mixed_weights():
    best = open_checkpoint("tuned")
    copy_checkpoint(Path(f"tuned/ckpt-{LAST}"), best.path)
    with pytest.raises(RunError, match="replaced while it was being read"):
        best.weights()


def test_the_starting_model_is_best_only_once_it_has_a_rival_and_then_with_a_warning(eager):
    def stop_at(step):
        hook = nmt.Hook()
        hook.on_update = lambda run, _: run.step == step and run.stop()
        # With this rate and no text but the shortest, no evaluation beats the first.
        keys = {"params.learning_rate": 1e-9, "params.maximum_decoding_length": 1, "eval.steps": 2}
        nmt.train("tuned.yml", keys | {"model_dir": "new"}, hooks=[hook])
        assert Checkpoint(Path("new/best")).step == 0

    stop_at(1)
    assert open_checkpoint("new").step == 1
    stop_at(3)
    with pytest.warns(UserWarning, match="has beaten the starting model.*new/ckpt-3"):
        assert open_checkpoint("new").step == 0


def metrics_of(plan):
    evaluation = plan.config.eval
    return evaluation.metric, evaluation.early_stopping and evaluation.early_stopping.metric


def test_a_new_run_follows_chrf_and_a_stored_one_its_own_metric():
    assert metrics_of(make_plan("run.yml")) == ("chrf", None)
    assert metrics_of(make_plan("tuned.yml")) == ("chrf", "chrf")
    for name, wanted in (("run", ("bleu", None)), ("tuned", ("bleu", "bleu"))):
        plan = make_plan(f"{name}.yml", open_checkpoint(name, for_training=True))
        assert (metrics_of(plan), plan.changes) == (wanted, [])


@pytest.mark.slow
def test_a_teachers_side_is_made_again_when_its_folder_means_another_checkpoint(capsys):
    write_lines(Path("news.en"), ["The dog sees a cat."])
    corpora = {"made": {"source_file": "news.en", "distill": "tuned"}}
    data = {"corpora": corpora, "source_language": "en", "target_language": "de"}
    Path("student.yml").write_text(json.dumps({"data": data}))

    def log_of_reading(output):
        assert main(["clean", "--config", "student.yml", "--output_dir", output]) == 0
        return capsys.readouterr().err

    assert "Translating" in log_of_reading("first")
    assert "Translating" not in log_of_reading("unchanged")
    Path("tuned/best", WEIGHTS_FILE).write_bytes(b"")
    assert f"lines of made with tuned/ckpt-{LAST}" in log_of_reading("damaged")


def test_a_teacher_is_known_by_the_weights_that_it_translates_with():
    assert located("tuned") == located(f"tuned/best/{WEIGHTS_FILE}") == "tuned/best"
    assert [located(name) for name in ("export", "t5-small")] == ["export", "t5-small"]
    of_best = _fingerprint(located("tuned"))
    Path("tuned/best", WEIGHTS_FILE).write_bytes(b"")
    with pytest.warns(UserWarning, match="best is damaged"):
        assert _fingerprint(located("tuned")) == _fingerprint(f"tuned/ckpt-{LAST}") != of_best
    Path("saved/variables").mkdir(parents=True)
    before = _fingerprint("saved")
    Path("saved/variables/variables.index").write_bytes(b"other weights")
    assert _fingerprint("saved") != before
