"""The same update, however it is cut."""

import os
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

from nmt.batching.updates import Cursor
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.training.learner import Learner
from tests.support import plan_of, weights_of, write_config, write_lines

SGD = {
    "optimizer": "SGD",
    "learning_rate": 0.5,
    "dropout": 0.3,
    "label_smoothing": 0.1,
    "clip_gradients": 0.5,
    "regularization": {"type": "l2", "scale": 1e-3},
}


def uneven_corpus(folder, seed=0):
    random = np.random.default_rng(seed)
    for language in ("en", "de"):
        lengths = random.geometric(0.08, 150).clip(max=60)
        write_lines(
            folder / f"train.{language}",
            [" ".join(map(str, random.integers(0, 40, n))) for n in lengths],
        )
    weights = write_lines(folder / "weights", random.choice([0, 0.5, 1, 3], 150))
    return {"subwords": None, "vocabulary_size": 99, "example_weights": weights}


def flat_weights(learner):
    return np.concatenate([weight.numpy().ravel() for weight in learner.model.weights.values()])


def learn(learner, update):
    return learner.learn(learner.shard(update), lambda: None)


@pytest.mark.parametrize(
    ("batch_type", "size", "splits"),
    [
        ("examples", 25, [3]),
        pytest.param("examples", 25, [2, 9], marks=pytest.mark.slow),
        pytest.param("tokens", 400, [2, 3, 9], marks=pytest.mark.slow),
    ],
)
def test_any_micro_batch_gives_the_same_update(tmp_path, batch_type, size, splits):
    train = {"batch_type": batch_type, "effective_batch_size": size, "single_pass": True}
    plan = plan_of(tmp_path, tmp_path, data=uneven_corpus(tmp_path), params=SGD, train=train)
    learner = Learner(plan, 1)
    before = flat_weights(learner)
    start = {name: weight.numpy() for name, weight in learner.model.weights.items()}

    def outcome(update, rows):
        learner.micro_batcher.rows = rows
        result, weights = learn(learner, update), flat_weights(learner)
        for name, weight in learner.model.weights.items():
            weight.assign(start[name])
        return result, weights

    updates = list(plan.stream.updates(Cursor()))
    for update in (*updates[:4], updates[-1]):  # the last one may be short
        one, one_weights = outcome(update, 1)
        assert np.abs(one_weights - before).max() > 1e-2 and one.gradient_norm > 0.5
        for rows in splits:
            many, many_weights = outcome(update, rows)
            np.testing.assert_allclose(many_weights, one_weights, atol=1e-5, rtol=0)
            np.testing.assert_allclose(
                [many.gradient_norm, many.loss], [one.gradient_norm, one.loss], rtol=1e-5
            )
    op = learner.train_op  # each size of micro-batch is traced once
    assert op.compiled_accumulate.function.experimental_get_tracing_count() == 1 + len(splits)
    assert op.compiled_update.function.experimental_get_tracing_count() == 1


def test_the_default_optimizer_gives_the_same_update_on_any_split(tmp_path):
    """In a process of its own, so that XLA optimises as it does for a user."""
    params = {"optimizer": None, "learning_rate": None, "dropout": 0.3}
    keys = {"effective_batch_size": 400, "max_step": 3, "save_checkpoints_steps": 1}
    config = write_config(
        tmp_path, tmp_path, data=uneven_corpus(tmp_path), params=params, train=keys
    )
    script = f"""import nmt
for size in 64, 400:
    nmt.train({config!r}, {{"model_dir": str(size), "train.batch_size": size}})"""
    environment = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert Checkpoint(tmp_path / "64/ckpt-3").settings["params"]["optimizer"] == "Muon"
    start, one, many = (weights_of(tmp_path / c) for c in ("64/ckpt-1", "64/ckpt-3", "400/ckpt-3"))
    for name in start:
        assert np.abs(one[name] - start[name]).max() > 1e-3
        np.testing.assert_allclose(many[name], one[name], atol=2e-5, rtol=0, err_msg=name)


def test_lazy_adam_moves_only_the_rows_of_real_tokens(tmp_path, corpus):
    model, params = (
        {"share_embeddings": "none"},
        {"optimizer": "LazyAdam", "freeze_variables": "encoder"},
    )
    learner = Learner(plan_of(tmp_path, corpus, model=model, params=params), 3)
    table = learner.model.weights["embeddings/source"]
    for update in islice(learner.plan.stream.updates(Cursor()), 2):
        before = table.numpy()
        learn(learner, update)
        batch = update.batch()
        real = batch.source_ids[batch.source_segments > 0]
        assert set(np.flatnonzero((table.numpy() != before).any(1))) == set(real)
    assert not [variable for variable in learner.train_op.state if "encoder" in variable.name]
