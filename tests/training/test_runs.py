"""Resuming, stopping and starting from a checkpoint."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

from nmt.checkpoints.checkpoint import Checkpoint, NonFiniteWeights, write_checkpoint
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.run_folder import RunFolder
from nmt.cli import main
from nmt.config.schema import EarlyStopping, RunConfig
from nmt.files import recover
from tests.support import (
    load_config,
    make_plan,
    records,
    train,
    train_eagerly,
    weights_of,
    write_config,
    write_lines,
)

TRAIN = {"save_checkpoints_steps": 2, "moving_average_decay": 0.5, "save_summary_steps": 1}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("trained")
    assert train_eagerly(folder, corpus, train=TRAIN) == 0
    return folder


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_a_finished_run_says_so_and_a_larger_max_step_continues_it(copy, corpus, capsys):
    assert train_eagerly(copy, corpus, train=TRAIN) == 0
    log = capsys.readouterr().err
    assert "The run is finished, at step 4" in log and "warning" not in log
    keys = TRAIN | {
        "max_step": 5,
        "effective_batch_size": None,
        "batch_size": 128,
        "keep_checkpoint_max": 2,
    }
    assert train_eagerly(copy, corpus, train=keys) == 0
    log = capsys.readouterr().err
    assert (
        "train.max_step: 4 -> 5" in log and "2 micro-batches of 128 tokens × 1 worker = 256" in log
    )
    assert sorted(path.name for path in copy.glob("run/ckpt-*")) == ["ckpt-4", "ckpt-5"]


def test_a_checkpoint_translates_with_averages_and_keeps_the_raw_weights(trained):
    name = "embeddings/shared"
    first, second = (Checkpoint(trained / "run" / f"ckpt-{step}") for step in (1, 2))
    shape = first.layout.shapes[name]
    expected = 0.25 * first.training_weight(name, shape) + 0.75 * second.training_weight(
        name, shape
    )
    np.testing.assert_allclose(second.weight(name, shape), expected, atol=1e-6)
    assert np.abs(second.weight(name, shape) - second.training_weight(name, shape)).max() > 1e-3


def test_v1s_train_steps_counts_updates_however_they_are_split(copy, corpus):
    assert (
        train_eagerly(
            copy, corpus, train=TRAIN | {"max_step": 6, "train_steps": 6, "batch_size": 64}
        )
        == 0
    )
    assert [record["step"] for record in records(copy / "run")] == [1, 2, 3, 4, 5, 6]


def test_a_damaged_checkpoint_is_set_aside_and_the_one_before_is_used(
    copy, trained, corpus, capsys
):
    path = copy / "run/ckpt-4/optimizer.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    assert train_eagerly(copy, corpus, train=TRAIN) == 0
    assert "ckpt-4 is damaged (optimizer.safetensors does not match" in capsys.readouterr().err
    assert (copy / "run/ckpt-4.damaged/optimizer.safetensors").exists()
    assert path.read_bytes() == (trained / "run/ckpt-4/optimizer.safetensors").read_bytes()
    np.testing.assert_equal(weights_of(path.parent), weights_of(trained / "run/ckpt-4"))
    assert [record["step"] for record in records(copy / "run")] == [1, 2, 3, 4]


def test_a_run_of_damaged_checkpoints_is_not_started_over(copy, corpus, capsys):
    state = copy / "run/ckpt-4/state.json"
    state.write_text(state.read_text().replace('"skipped": 0', '"skipped": 1'))
    (copy / "run/ckpt-2/state.json").write_text("{")
    (copy / "run/ckpt-1/model.safetensors").unlink()
    assert train_eagerly(copy, corpus, train=TRAIN) == 2
    assert "every checkpoint" in capsys.readouterr().err
    assert len(list(copy.glob("run/ckpt-?"))) == 3


def test_a_newer_format_is_refused_and_left_alone(copy, corpus, capsys):
    state = copy / "run/ckpt-4/state.json"
    state.write_text(json.dumps(json.loads(state.read_text()) | {"format": 99}))
    assert train_eagerly(copy, corpus) == 2
    assert "newer nmt (format 99" in capsys.readouterr().err and state.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"num_units": 32}}, "model.num_units is 32, and was 16"),
        ({"data": {"subwords": {"vocab_size": 400}}}, "vocab_size is 400"),
        ({"params": {"optimizer": "SGD"}}, "params.optimizer is SGD, and was Adam"),
        ({"params": {"optimizer_params": {"amsgrad": True}}}, "other state than it had"),
    ],
)
def test_settings_that_cannot_continue_are_refused(copy, corpus, capsys, change, message):
    before = (copy / "run/config.yml").read_bytes()
    assert train_eagerly(copy, corpus, **change) == 2
    error = capsys.readouterr().err
    assert message in error and "init_from" in error
    assert (copy / "run/config.yml").read_bytes() == before


def resumed_plan(folder, corpus, **sections):
    config = load_config([write_config(folder, corpus, **sections)])
    return make_plan(config, Checkpoint(folder / "run/ckpt-4", for_training=True))


@pytest.mark.filterwarnings("ignore:the training data differs")
def test_a_length_in_passes_counts_from_where_the_data_or_the_update_size_changed(copy, corpus):
    other = {"train_features_file": f"{corpus}/val.en", "train_labels_file": f"{corpus}/val.de"}
    for data, size in ((other, 256), ({}, 1024)):
        keys = {"max_step": None, "max_epochs": 20, "effective_batch_size": size}
        plan = resumed_plan(copy, corpus, data=data, train=keys)
        left = len(list(plan.stream.updates(plan.start.cursor)))
        assert plan.last_step == pytest.approx(4 + left, abs=2) and left > 4


def test_a_users_own_config_yml_is_left_alone(copy, corpus):
    (copy / "run/config.yml").write_text("# mine")
    assert train_eagerly(copy, corpus, train=TRAIN | {"max_step": 5}) == 0
    assert (copy / "run/config.yml").read_text() == "# mine"


def test_init_from_takes_the_weights_and_a_frozen_encoder_keeps_them(tmp_path, trained, corpus):
    keys = {"init_from": str(trained / "run"), "max_step": 2}
    model = dict.fromkeys(
        ["num_layers", "num_units", "num_heads", "ffn_inner_dim", "share_embeddings"]
    )
    params = {"optimizer": "Adafactor", "freeze_variables": "encoder"}
    assert (
        train_eagerly(
            tmp_path,
            corpus,
            with_eval=True,
            model=model,
            data={"subwords": None},
            params=params,
            train=keys,
        )
        == 0
    )
    before, after = weights_of(trained / "run/ckpt-4"), weights_of(tmp_path / "run/ckpt-2")
    assert all(
        np.array_equal(before[name], after[name]) == name.startswith("encoder") for name in before
    )
    assert not [
        name
        for name in load_file(tmp_path / "run/ckpt-2/optimizer.safetensors")
        if "encoder" in name
    ]
    assert [record["step"] for record in records(tmp_path / "run") if "bleu" in record] == [0, 2]
    config = load_config([write_config(tmp_path, corpus, with_eval=True, params=params)])
    assert (
        make_plan(config, Checkpoint(tmp_path / "run/ckpt-2")).config.train.init_from
        == keys["init_from"]
    )


def test_divergence_names_a_checkpoint_that_translates_and_resumes_from_it(copy, corpus, capsys):
    """Update 5 leaves weights that are finite, and so are saved, but that nothing comes of."""
    params = {"learning_rate": 1e30, "maximum_learning_rate": 1e30}
    keys = TRAIN | {"max_step": 50, "max_skipped_updates": 3, "save_checkpoints_steps": 1}
    assert train_eagerly(copy, corpus, params=params, train=keys) == 1
    log = capsys.readouterr().err
    assert log.count("Skipped an update") == 3 and "3 updates in a row were not finite" in log
    assert f"The last good checkpoint is {copy}/run/ckpt-4" in log
    assert RunFolder(copy / "run").steps() == [1, 2, 4] and (copy / "run/ckpt-5.ruined").exists()


def test_a_finished_run_names_the_changes_that_it_ignores(copy, corpus, capsys):
    assert train_eagerly(copy, corpus, params={"learning_rate": 0.5}, train=TRAIN) == 0
    log = capsys.readouterr().err
    assert "train.max_step is reached" in log and "params.learning_rate: 0.01 -> 0.5" in log


def test_non_finite_weights_are_never_saved(tmp_path, trained):
    checkpoint = Checkpoint(trained / "run/ckpt-4")
    with pytest.raises(NonFiniteWeights):
        weights = {"w": np.float32([1, np.nan])}
        write_checkpoint(
            tmp_path / "c", RunConfig(), checkpoint.architecture, checkpoint.codec, weights, {}, {}
        )
    assert not list(tmp_path.iterdir())


def test_early_stopping_saves_by_time_and_follows_the_chosen_set(tmp_path, corpus, capsys):
    """The second set's references are wrong, so its loss soon rises."""
    wrong = {
        "features_file": f"{corpus}/val.en",
        "labels_file": write_lines(tmp_path / "wrong", ["§¶±"] * 12),
    }
    evaluation = {
        "steps": 2,
        "best_set": "wrong",
        "early_stopping": {"metric": "loss", "steps": 2},
        "save_eval_predictions": True,
    }
    sections = {"data": {"eval_sets": {"wrong": wrong}}, "eval": evaluation}
    sections["train"] = {"max_step": 99, "save_checkpoints_secs": 1e-9}
    assert train_eagerly(tmp_path, corpus, with_eval=True, **sections) == 0
    assert "loss has not improved for 2 evaluations" in capsys.readouterr().err
    losses = {
        r["step"]: r["loss"] for r in records(tmp_path / "run") if r.get("eval_set") == "wrong"
    }
    best = min(losses, key=losses.get)
    assert Checkpoint(tmp_path / "run/best").step == best == max(losses) - 4
    assert (tmp_path / f"run/ckpt-{best + 3}").exists()
    assert (tmp_path / f"run/eval/wrong/predictions.txt.{best}").read_text().count("\n") == 12


def test_small_gains_do_not_reset_the_patience():
    def progress(*scores):
        rows = ({"step": n, "eval_set": "e", "bleu": score} for n, score in enumerate(scores))
        return Progress("", evaluations=tuple(rows))

    rule = EarlyStopping(metric="bleu", min_improvement=0.5, steps=2)
    assert progress(10, 10.2, 10.4).has_stalled("e", rule) and progress(10, 10.2, 10.4).is_best(
        "e", "bleu"
    )
    assert not progress(10, 10.2, 10.6).has_stalled("e", rule)


@pytest.mark.slow
def test_lbfgs_trains_on_the_whole_set_and_resumes_exactly(tmp_path, corpus):
    data = {"train_features_file": f"{corpus}/val.en", "train_labels_file": f"{corpus}/val.de"}
    params = {
        "optimizer": "L-BFGS",
        "learning_rate": None,
        "optimizer_params": {"maxcor": 5, "maxiter": 12},
    }
    for folder, max_step in (("whole", 99), ("parts", 5), ("parts", 99)):
        keys = {"max_step": max_step, "effective_batch_size": None, "save_summary_steps": 1}
        assert train(tmp_path / folder, corpus, data=data, params=params, train=keys) == 0
    whole, parts = (records(tmp_path / folder / "run") for folder in ("whole", "parts"))
    assert [record["loss"] for record in whole] == [record["loss"] for record in parts]
    assert len(whole) < 99 and whole[-1]["loss"] < 0.7 * whole[0]["loss"]
    assert len({record["target_tokens"] for record in whole}) == 1


@pytest.mark.slow
def test_low_precision_ends_near_float32_after_real_overflows(tmp_path, corpus):
    last = {}
    for precision in ("float32", "bfloat16", "float16"):
        params = {"loss_scale": "backoff"} if precision == "float16" else {}
        keys = {"precision": precision, "max_step": 150}
        assert (
            train(
                tmp_path / precision,
                corpus,
                with_eval=True,
                params=params,
                train=keys,
                eval={"scorers": []},
            )
            == 0
        )
        first, *_, summary, last[precision] = records(tmp_path / precision / "run")
        assert last[precision]["loss"] < 0.45 * first["loss"]
        assert (summary["skipped_updates"] > 0) == (precision == "float16")
    assert len({record["loss"] for record in last.values()}) == 3
    for record in last.values():
        assert record["loss"] == pytest.approx(last["float32"]["loss"], rel=0.03)


def test_an_interrupted_replacement_is_undone(tmp_path):
    for name in (".best.previous", ".best.partial", "avg", ".avg.previous"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "from").write_text(name)
    recover(tmp_path)
    assert {p.name: (p / "from").read_text() for p in tmp_path.iterdir()} == {
        "best": ".best.previous",
        "avg": "avg",
    }


def test_a_folder_that_cannot_be_written_is_refused(tmp_path, corpus, capsys):
    (tmp_path / "file").touch()
    assert (
        main(
            ["train", "--config", write_config(tmp_path, corpus, model_dir=f"{tmp_path}/file/run")]
        )
        == 2
    )
    assert "model_dir: cannot write in" in capsys.readouterr().err
