"""Metrics that the loss returns beside its value."""

import copy

import numpy as np
import pytest
import tensorflow as tf

from nmt.optim import ParameterError, Result, optimize
from nmt.optim.replica import Replica
from tests.optim.helpers import Fed, close

VALUES = np.float32([1, -2, 3, 6, -3, 7])


def measured(x):
    positive = tf.cast(x > 0, tf.float32)
    metrics = {
        "mean": tf.reduce_mean(x),
        "of_positives": (tf.reduce_sum(x * positive), tf.math.count_nonzero(positive)),
    }
    return tf.size(x), metrics


def op_of(rest=measured, **params):
    weight = tf.Variable(1.0)
    params |= {"optimizer": "SGD", "learning_rate": 0.1}
    return optimize(lambda x: (weight * tf.reduce_sum(x), *rest(x)), params, var_list=[weight])


def numbers(result):
    return {name: float(value) for name, value in result.metrics.items()}


@pytest.mark.parametrize("reduction", ["mean", "v1_sum"])
def test_any_split_gives_the_same(reduction):
    op = op_of(gradient_reduction=reduction)
    for cuts in ([], [1, 2], [0, 2]):  # the last has an empty micro-batch
        for part in np.split(VALUES, cuts):
            op.accumulate(part)
        assert numbers(op.apply()) == {"mean": 2, "of_positives": 4.25}


def test_without_a_count_micro_batches_weigh_alike_as_their_losses_do():
    op = op_of(lambda x: [{"first": x[0]}], gradients_accum=2)
    waiting, applied = op(VALUES[:2]), op(VALUES[2:])
    assert (numbers(waiting), numbers(applied)) == ({"first": 1}, {"first": 2})
    close(applied.loss, 6)


def test_dropped_micro_batches_leave_no_trace():
    op = op_of()
    op.accumulate(VALUES + 1)
    op.reset()
    assert numbers(op(VALUES))["mean"] == 2
    assert op(VALUES * np.nan).skipped
    assert numbers(op(VALUES))["mean"] == 2


def test_a_metric_that_is_not_finite_skips_nothing():
    result = op_of(lambda x: [{"odd": np.inf}])(VALUES)
    assert result.applied and numbers(result) == {"odd": np.inf}


def test_they_come_out_of_a_callers_graph():
    op = op_of(gradients_accum=2)
    step = tf.function(lambda x: op(x))
    results = [step(part) for part in np.split(VALUES, 2) * 2]
    assert [bool(result.applied) for result in results] == [False, True] * 2
    assert numbers(results[1]) == numbers(results[3]) == {"mean": 2, "of_positives": 4.25}


def test_a_replica_hands_them_over():
    op, own = op_of(), tf.Variable(1.0)
    replica = Replica(op.accumulator, lambda x: (own * tf.reduce_sum(x), *measured(x)), [own])
    for shift in (0, 1):
        replica.follow()
        replica.accumulate(VALUES + shift)
        replica.hand_over()
        assert numbers(op.apply())["mean"] == 2 + shift


def test_a_result_unpacks_into_nine_fields():
    plain, full = Fed({})(), op_of()(VALUES)
    assert type(plain) is type(full) is Result and plain.metrics == {}
    for result in (plain, full, copy.copy(full)):
        assert len(result) == len(result._asdict()) == 9
        assert Result(*result).retry is result.retry is result[8]
        assert result._replace(loss=0).metrics == result.metrics
        assert numbers(tf.function(lambda given: given)(result)) == numbers(result)
        assert tf.nest.map_structure(float, result).applied == 1


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (lambda x: [{"each": x}], "the metric 'each' must be a scalar or"),
        (lambda x: [{"three": (1, 2, 3)}], "the metric 'three' must be a scalar or"),
        (lambda x: [1, 2], "then any metrics in a dict"),
        (lambda x: [{f"of_{x.shape[0]}": 1}], r"same metrics; got \['of_6'\], then \['of_2'\]"),
    ],
)
def test_other_forms_are_refused(rest, message):
    op = op_of(rest)
    with pytest.raises(ParameterError, match=message):
        op(VALUES), op(VALUES[:2])
