"""Faults of OpenNMT-tf that we do not share. Those of checkpoints and of a run's length are
tested in tests/training/test_runs.py."""

import copy

import numpy as np
import pytest

from nmt.optim import learning_rate_schedule
from tests.optim.helpers import BIAS, KERNEL, Fed, close

pytestmark = pytest.mark.filterwarnings("ignore:weight_decay", "ignore:decay_rate")
HALVING = {"decay_type": "ExponentialDecay", "decay_params": {"decay_rate": 0.5, "decay_steps": 1}}


def test_accumulated_gradients_are_clipped_once():
    fed = Fed({"clip_gradients": 1, "gradients_accum": 4})
    for _ in range(4):
        fed(bias=[30, 0, 40])
    close(np.linalg.norm(fed.bias - BIAS), 1)


def test_the_penalty_is_not_divided_by_the_tokens():
    fed = Fed({"regularization": {"type": "l2", "scale": 0.1}})
    fed(count=4096)
    close(fed.kernel, 0.8 * KERNEL)


def test_adafactor_has_weight_decay():
    fed = Fed({"optimizer": "AdafactorOptimizer", "weight_decay": 0.1})
    fed()
    close(fed.kernel, 0.9 * KERNEL)


def test_biases_stay_exempt_under_loss_scaling():
    fed = Fed({"weight_decay": 0.1}, mixed_precision=True)
    fed()
    close(fed.kernel, 0.9 * KERNEL)
    close(fed.bias, BIAS)


def test_lazy_adam_stays_lazy_under_accumulation():
    fed = Fed({"optimizer": "LazyAdam", "gradients_accum": 2})
    fed(1.0, rows=[0]), fed(1.0, rows=[1])
    before = fed.kernel.numpy()
    assert np.all(before != KERNEL)
    fed(1.0, rows=[1]), fed(1.0, rows=[1])
    assert np.array_equal(fed.kernel[0], before[0]) and np.all(fed.kernel[1] != before[1])


def test_a_penalised_matrix_is_dense_to_lazy_adam():
    fed = Fed({"optimizer": "LazyAdam", "regularization": {"type": "l2", "scale": 0.1}})
    fed(1.0, rows=[0])
    assert np.all(fed.kernel[1] != KERNEL[1])


def test_logmax_recovers_from_an_overflow_at_once():
    fed = Fed({"loss_scale": "logmax"}, mixed_precision=True)
    results = [fed(gradient) for gradient in [1.0] * 20 + [np.inf, 1.0, 1.0]]
    assert results[20].retry
    assert results[21].loss_scale == 2**15 and results[22].loss_scale > 2**14


def test_logmax_survives_zero_gradients():
    fed = Fed({"loss_scale": "logmax"}, mixed_precision=True)
    assert [float(fed(gradient).loss_scale) for gradient in (0.0, 2.0, 0.0, 0.0)] == [
        1,
        1,
        2**15,
        2**15,
    ]


def test_a_constant_scale_may_be_an_integer_and_skips_overflows():
    fed = Fed({"loss_scale": 128}, mixed_precision=True)
    assert fed(np.inf).skipped and fed(1.0).loss_scale == 128
    close(fed.kernel, KERNEL - 1)


def test_the_maximum_rate_binds():
    rate = learning_rate_schedule(HALVING | {"learning_rate": 1, "maximum_learning_rate": 0.3})
    close([rate(0), rate(2)], [0.3, 0.25])


def test_the_callers_params_are_left_alone():
    params = HALVING | {"decay_rate": 0.9, "opt_epsilon": 0.1, "optimizer": "Adam"}
    params["optimizer_params"] = {"clipnorm": 1}
    before = copy.deepcopy(params)
    Fed(params)()
    assert params == before


@pytest.mark.parametrize("kind", ["polynomial_decay", "cosine_decay"])
def test_the_flat_form_serves_schedules_without_a_decay_rate(kind):
    params = {"learning_rate": 1, "decay_type": kind, "decay_rate": 0.9, "decay_steps": 100}
    with pytest.warns(UserWarning, match="decay_rate has no effect"):
        close(learning_rate_schedule(params)(50), 0.5, atol=1e-4)


def test_clip_gradients_stays_global_with_a_v2_optimizer():
    fed = Fed({"optimizer": "SGD", "clip_gradients": 1})
    fed([[3, 0, 0], [0, 0, 0]], [4, 0, 0])
    close(fed.bias[0], BIAS[0] - 0.8)


def test_nadam_takes_a_schedule_and_the_rate_reported_is_the_one_used():
    fed = Fed(HALVING | {"optimizer": "Nadam"})
    assert [fed(1.0).learning_rate for _ in range(3)] == [1, 0.5, 0.25]


def test_piecewise_constant_works_under_its_v1_name():
    keys = {"boundaries": [10], "values": [1, 0.5]}
    rate = learning_rate_schedule(
        {"learning_rate": 3, "decay_type": "piecewise_constant", "decay_params": keys}
    )
    assert [rate(10), rate(11)] == [1, 0.5]


def test_numbers_that_yaml_reads_as_text_work():
    close(
        Fed({"learning_rate": "1e-4", "loss_scale": "1e2"}, mixed_precision=True)().learning_rate,
        1e-4,
    )
