"""A GPU's ways to fail, on the CPU."""

import numpy as np
import pytest
import tensorflow as tf

import nmt
from nmt.cli import main
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.optim.optimizer import RuleOptimizer
from nmt.optim.train_op import TrainOp
from nmt.training.learner import Learner
from tests.interop.hub_models import build as build_hub_model
from tests.support import weights_of, write_config

AUTOTUNING = "Autotuning failed for HLO: %gemm_fusion with error:"
FORMS = [
    tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor"),
    tf.errors.InternalError(None, None, "Failed copying input: Dst tensor is not initialized."),
    tf.errors.InternalError(None, None, f"{AUTOTUNING} Out of memory while trying to allocate"),
    MemoryError(),
]
SECTIONS = {
    "with_eval": True,
    "params": {"optimizer": "Momentum", "learning_rate": 0.5},
    "train": {"max_step": 3, "moving_average_decay": 0.5},
    "eval": {"scorers": []},
}


@pytest.fixture(scope="module")
def calm(tmp_path_factory, corpus, eager):
    run = nmt.train(write_config(tmp_path_factory.mktemp("calm"), corpus, **SECTIONS))
    return weights_of(run.folder / "ckpt-3"), run.metrics, run.folder


def fail(monkeypatch, owner, method, calls, error):
    """Raises `error` once each of these `calls` has done its work."""
    original, count = getattr(owner, method), 0

    def failing(*arguments):
        nonlocal count
        result = original(*arguments)
        if (count := count + 1) in calls:
            raise error
        return result

    monkeypatch.setattr(owner, method, failing)


STAGES = {
    "micro-batch": (TrainOp, "accumulate", 2),
    "inspection": (TrainOp, "_inspect", 2),
    "half the weights": (RuleOptimizer, "_advance", 60),
    "after the step": (TrainOp, "_update", 2),
    "swapping averages": (TrainOp, "_swap_averages", 1),
    "scoring": (CheckpointEngine, "token_losses", 1),
    "saving": (Learner, "tensors", 2),
}
# By default each stage meets one form; the slow tests have the rest.
CASES = [
    pytest.param(stage, form, marks=() if place % len(FORMS) == form else pytest.mark.slow)
    for place, stage in enumerate(STAGES)
    for form in range(len(FORMS))
]


@pytest.mark.parametrize(("stage", "form"), CASES)
def test_each_update_is_applied_once(calm, tmp_path, corpus, monkeypatch, stage, form):
    owner, method, call = STAGES[stage]
    fail(monkeypatch, owner, method, [call], FORMS[form])
    with pytest.warns(UserWarning, match="out of memory"):
        run = nmt.train(write_config(tmp_path, corpus, **SECTIONS))
    for name, values in weights_of(run.folder / "ckpt-3").items():
        np.testing.assert_allclose(values, calm[0][name], atol=1e-5, rtol=0, err_msg=name)
    assert [row["step"] for row in run.metrics] == [row["step"] for row in calm[1]]


@pytest.mark.filterwarnings("ignore:out of memory")
def test_a_lasting_shortage_ends_the_run_and_saves_nothing(eager, tmp_path, corpus, monkeypatch):
    fail(monkeypatch, TrainOp, "_update", range(2, 99), FORMS[0])
    with pytest.raises(nmt.errors.RunError, match="after step 1.*checkpoint is .*ckpt-1; free"):
        nmt.train(write_config(tmp_path, corpus, **SECTIONS))
    assert [path.name for path in tmp_path.glob("run/ckpt-*")] == ["ckpt-1"]


def test_another_failure_is_not_taken_for_a_lack_of_memory(eager, tmp_path, corpus, monkeypatch):
    fail(
        monkeypatch, TrainOp, "accumulate", [1], tf.errors.InternalError(None, None, "bad address")
    )
    with pytest.raises(tf.errors.InternalError):
        nmt.train(write_config(tmp_path, corpus, **SECTIONS))


def test_a_failure_of_autotuning_keeps_xlas_message(eager, tmp_path, corpus, monkeypatch):
    error = tf.errors.InternalError(None, None, f"{AUTOTUNING} NOT_FOUND: No valid config found!")
    fail(monkeypatch, TrainOp, "accumulate", [1], error)
    with pytest.raises(nmt.errors.RunError, match="%gemm_fusion .* No valid config found!"):
        nmt.train(write_config(tmp_path, corpus, **SECTIONS))


@pytest.mark.parametrize("stored", ["float32", None])
def test_compare_settles_auto_precision(calm, tmp_path, corpus, monkeypatch, stored):
    seen, build = [], CheckpointEngine.__init__

    def noting(self, model, precision, *rest):
        seen.append(precision)
        build(self, model, precision, *rest)

    monkeypatch.setattr(CheckpointEngine, "__init__", noting)
    monkeypatch.setattr("nmt.inference.opening.best_precision", lambda *_: "float16")
    config = write_config(tmp_path, corpus, **SECTIONS | {"train": {"precision": "auto"}})
    model = calm[2] if stored else build_hub_model("marian-apart", tmp_path / "hub")
    assert main(["compare", str(model), f"{corpus}/val.de", "--config", config]) == 0
    assert seen == [stored or "float16"]


def test_a_gpu_that_is_asked_for_and_missing_is_an_error(tmp_path, corpus, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert main(["train", "--config", write_config(tmp_path, corpus), "--num_gpus", "4"]) == 2
    assert "but TensorFlow can use none\n  TensorFlow: " in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_float32_means_float32(eager, tmp_path, corpus):
    settings, seen = tf.config.experimental, []

    class Look(nmt.Hook):
        def between_updates(self, run):
            seen.append(settings.tensor_float_32_execution_enabled())
            run.stop()

    settings.enable_tensor_float_32_execution(True)
    nmt.train(config := write_config(tmp_path, corpus), hooks=[Look()])
    assert seen == [False] and settings.tensor_float_32_execution_enabled()
    assert main(["check", "--config", config, "--eager_execution"]) == 0
    assert not settings.tensor_float_32_execution_enabled()
