"""A Keras `LearningRateSchedule`, or any function of the step, as the rate."""

import keras
import pytest
import tensorflow as tf

from nmt.config.schema import ParamsConfig
from nmt.optim import (
    ParameterError,
    get_optimizer_class,
    learning_rate_decay_fn,
    learning_rate_decay_fn_v2,
    learning_rate_schedule,
)
from tests.optim.helpers import BIAS, Fed, close

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

schedules = keras.optimizers.schedules
HALVING = schedules.ExponentialDecay(1.0, 1, 0.5)


class Branching(schedules.LearningRateSchedule):
    def __call__(self, step):
        if step < 1:
            return 1.0
        return 0.5 ** tf.cast(step, tf.float32)


@pytest.mark.parametrize("name", ["SGD", "Lion"])
@pytest.mark.parametrize("schedule", [HALVING, Branching()])
@pytest.mark.parametrize("as_instance", [False, True])
def test_it_sets_each_updates_rate(name, schedule, as_instance):
    params = {"optimizer": name, "learning_rate": schedule}
    if as_instance:
        params = {"optimizer": get_optimizer_class(name)(schedule), "learning_rate": None}
    fed = Fed(params | {"minimum_learning_rate": 0.3})
    close([fed(bias=1.0).learning_rate for _ in range(3)], [1, 0.5, 0.3])
    close(fed.bias, BIAS - 1.8)


def test_a_keras_optimizer_follows_its_own():
    fed = Fed({"optimizer": keras.optimizers.SGD(HALVING), "learning_rate": None})
    close([fed(bias=1.0).learning_rate for _ in range(2)], [1, 0.5])
    close(fed.bias, BIAS - 1.5)


@pytest.mark.parametrize(
    "schedule",
    [
        schedules.CosineDecay(0.0, 6, warmup_target=0.1, warmup_steps=2),
        schedules.CosineDecayRestarts(0.1, 3),
        schedules.PiecewiseConstantDecay([1, 4], [0.3, 0.2, 0.1]),
        schedules.PolynomialDecay(0.1, 3, cycle=True),
    ],
)
def test_the_rate_is_the_schedules_own(schedule):
    rate = learning_rate_schedule({"learning_rate": schedule})
    for function in (rate, tf.function(rate)):
        rates = [float(function(tf.constant(step))) for step in range(8)]
        close(rates, [float(schedule(step)) for step in range(8)], atol=1e-8)


def test_the_keys_that_shift_a_schedule_apply():
    params = {"learning_rate": HALVING, "start_decay_steps": 1, "decay_step_duration": 2}
    rate = learning_rate_schedule(params)
    close([rate(step) for step in range(6)], [1, 1, 1, 0.5, 0.5, 0.25])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"decay_type": "CosineDecay", "decay_steps": 5}, "^decay_type: contradicts the schedule"),
        ({"optimizer": keras.optimizers.SGD(HALVING)}, "has its own schedule; keep one"),
        ({"optimizer": get_optimizer_class("SGD")(HALVING)}, "has its own; keep one"),
        ({"learning_rate": schedules.CosineDecay}, "learning_rate: should be a valid number"),
    ],
)
def test_contradictions_are_refused(params, message):
    with pytest.raises(ParameterError, match=message):
        Fed({"learning_rate": HALVING} | params)


def test_where_it_cannot_be_used_it_is_not_passed_over():
    with pytest.raises(ParameterError, match="learning_rate: should be a valid number"):
        ParamsConfig.parse({"learning_rate": HALVING})
    with pytest.raises(ParameterError, match="is a schedule already"):
        learning_rate_decay_fn("exponential_decay", 0.5, 1)(HALVING, 0)
    with pytest.warns(UserWarning, match="decay_params has no effect"):
        Fed({"learning_rate": HALVING, "decay_params": {"decay_steps": 5}})


def test_a_decay_function_can_be_made_inside_a_graph():
    @tf.function
    def rates(step):
        flat = learning_rate_decay_fn("exponential_decay", 0.5, 10)
        nested = learning_rate_decay_fn_v2("RsqrtDecay", {"warmup_steps": 16})
        return flat(1, step), nested(1, step)

    close(rates(tf.constant(10)), [0.5, 0.25])
