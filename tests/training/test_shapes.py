"""Training on rows of several shapes, and in micro-batches that shrink when memory runs out."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.updates import Cursor
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.errors import RunError
from nmt.training.learner import Learner
from tests.support import (
    long_tailed_corpus,
    make_plan,
    plan_of,
    records,
    train_eagerly,
    weights_of,
    write_config,
)
from tests.training.test_splits import SGD, flat_weights, learn, uneven_corpus


def tailed_plan(folder, params=SGD, **train):
    return plan_of(folder, folder, data=long_tailed_corpus(folder), params=params, train=train)


def with_every_shape(stream):
    updates = stream.updates(Cursor())
    return next(u for u in updates if u.shape_indices.max() == len(stream.shapes) - 1)


def watch(learner, fails=lambda shape: False):
    """Returns a list that gets the shape of each micro-batch."""
    accumulate, shapes = learner.train_op.accumulate, []

    def watched(batch):
        shapes.append(batch.weights.shape)
        if fails(shapes[-1]):
            raise tf.errors.ResourceExhaustedError(None, None, "out of memory")
        return accumulate(batch)

    learner.train_op.accumulate = watched
    return shapes


@pytest.mark.parametrize(
    ("kind", "size"), [("tokens", 900), pytest.param("examples", 60, marks=pytest.mark.slow)]
)
def test_any_split_gives_the_same_update_also_after_running_out_of_memory(
    tmp_path, eager, kind, size
):
    plan = tailed_plan(tmp_path, batch_type=kind, effective_batch_size=size)
    update = with_every_shape(plan.stream)
    calm, starved = Learner(plan, 16), Learner(plan, 16)
    before, shapes = flat_weights(calm), watch(calm)
    watch(starved, lambda shape: shape[0] > 1 and shape[1] > 64)
    learn(calm, update)
    with pytest.warns(UserWarning, match="out of memory"):
        learn(starved, update)
    assert {length for _, length in shapes} == {shape.target for shape in plan.stream.shapes}
    assert np.abs(flat_weights(calm) - before).max() > 1e-2
    np.testing.assert_allclose(flat_weights(starved), flat_weights(calm), atol=1e-5, rtol=0)


def test_running_out_of_memory_mid_update_changes_nothing(tmp_path, eager):
    params = SGD | {"optimizer_params": {"momentum": 0.9}}
    plan = plan_of(
        tmp_path,
        tmp_path,
        data=uneven_corpus(tmp_path),
        params=params,
        train={"effective_batch_size": 500},
    )
    calm, starved = Learner(plan, 4), Learner(plan, 4)
    accumulate, calls = starved.train_op.accumulate, []

    def crowded(batch):
        calls.append(len(batch.weights))
        if len(calls) > 3 and calls[-1] > room:  # from the second update's second micro-batch
            raise tf.errors.ResourceExhaustedError(None, None, "another program took the card")
        return accumulate(batch)

    starved.train_op.accumulate, room = crowded, 2
    updates = list(islice(plan.stream.updates(Cursor()), 3))
    with pytest.warns(UserWarning, match="out of memory") as warned:
        for update in updates:
            learn(calm, update), learn(starved, update)
    assert len(warned) == 1 and calls == [4] * 4 + [2] * 8
    np.testing.assert_allclose(flat_weights(starved), flat_weights(calm), atol=1e-5, rtol=0)

    room = 0
    with pytest.warns(UserWarning), pytest.raises(RunError, match="micro-batch of one row"):
        learn(starved, updates[0])


def test_one_long_row_that_does_not_fit_is_an_error_at_once(tmp_path, eager):
    learner = Learner(tailed_plan(tmp_path), 4)
    watch(learner, lambda shape: shape[1] > 200)
    with pytest.raises(RunError, match="micro-batch of one row"):
        learn(learner, with_every_shape(learner.plan.stream))
    assert learner.micro_batcher.rows == 4


def test_lbfgs_gets_the_same_gradient_from_one_shape_of_row(tmp_path, eager):
    params = {"optimizer": "L-BFGS", "learning_rate": None}
    plan = tailed_plan(tmp_path, params, batch_type=None, effective_batch_size=None)
    first = replace(plan, stream=replace(plan.stream, one_shape=True))
    assert [len(p.stream.shapes) for p in (plan, first)] == [3, 1]
    new, old = (learn(Learner(p, 70), next(p.stream.updates(Cursor()))) for p in (plan, first))
    np.testing.assert_allclose(
        [new.loss, new.gradient_norm], [old.loss, old.gradient_norm], rtol=1e-4
    )


def test_a_run_resumes_exactly_within_a_window_of_several_shapes(tmp_path):
    data = long_tailed_corpus(tmp_path)

    def train(name, steps):
        keys = {"max_step": steps, "effective_batch_size": 400, "save_summary_steps": 1}
        assert train_eagerly(tmp_path / name, tmp_path, data=data, params=SGD, train=keys) == 0

    train("whole", 3), train("parts", 1)
    train("parts", 3)
    whole, parts = (tmp_path / name / "run" for name in ("whole", "parts"))
    assert [r["loss"] for r in records(parts)] == [r["loss"] for r in records(whole)]
    np.testing.assert_equal(weights_of(parts / "ckpt-3"), weights_of(whole / "ckpt-3"))


def test_resuming_never_follows_a_cursor_into_other_rows(tmp_path):
    data = long_tailed_corpus(tmp_path)
    assert train_eagerly(tmp_path, tmp_path, data=data, train={"max_step": 1}) == 0
    config, stored = (
        write_config(tmp_path, tmp_path, data=data),
        Checkpoint(tmp_path / "run/ckpt-1"),
    )
    assert make_plan(config, stored).start.cursor.row

    summing = {"params.gradient_reduction": "v1_sum", "train.batch_size": 256}
    with pytest.warns(UserWarning, match="pairs are read again"):
        plan = make_plan(config, stored, summing)
    assert plan.start.cursor == Cursor() and plan.stream.shapes == (plan.stream.mixture.row_shape,)
