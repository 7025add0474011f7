"""The steps around the rule: accumulation, clipping, decay, loss scales, averages, summaries."""

import re
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from nmt.optim import optimize_loss, regularization_penalty
from nmt.optim.rules import RULES, Rule
from nmt.optim.settings import Settings
from tests.optim.helpers import BIAS, KERNEL, Fed, close

pytestmark = pytest.mark.filterwarnings("ignore:weight_decay .* is not multiplied")


def test_accumulation_weighs_micro_batches_by_their_counts():
    fed = Fed({"gradients_accum": 2})
    first = fed(6.0, count=1)
    assert not first.applied and not first.skipped
    close(fed.kernel, KERNEL)
    assert fed(2.0, count=3).applied
    close(fed.kernel, KERNEL - 2)


@pytest.mark.parametrize(
    "params", [{"gradients_accum": 3}, {"horovod": {"backward_passes_per_step": 3}}]
)
def test_either_key_sets_the_number_of_micro_batches(params):
    settings = Settings.from_params(params)
    assert settings.micro_batches == 3


def test_reset_drops_the_partial_sums_and_an_empty_apply_does_nothing():
    fed = Fed({"gradients_accum": 2, "weight_decay": 0.1})
    fed(100.0)
    fed.op.reset()
    assert not fed.op.apply().applied
    fed(1.0), fed(3.0)
    close(fed.kernel, 0.9 * KERNEL - 2)


def test_v1_sum_clips_each_micro_batch_and_sums():
    fed = Fed({"gradients_accum": 2, "gradient_reduction": "v1_sum", "clip_gradients": 1})
    fed(bias=[30, 0, 40], count=2), fed(bias=[0, 2, 0], count=4)
    close(fed.bias, BIAS - [0.6, 0.5, 0.8])


def test_v1_sum_does_not_let_clipping_hide_an_overflow():
    weight = tf.Variable([0.0])
    params = {
        "optimizer": "SGD",
        "learning_rate": 1,
        "gradient_reduction": "v1_sum",
        "clipvalue": 1,
    }
    train_op, _ = optimize_loss(lambda: tf.sqrt(weight[0]), params, var_list=[weight])
    assert train_op().skipped


@pytest.mark.parametrize(
    ("params", "kernel", "bias"),
    [
        ({"clip_gradients": 2.5}, 1.5, 2),
        ({"optimizer_params": {"global_clipnorm": 2.5}}, 1.5, 2),
        ({"optimizer_params": {"clipnorm": 3.5}}, 3, 3.5),
        ({"optimizer_params": {"clipvalue": 3.25}}, 3, 3.25),
    ],
)
def test_clipping_sees_unscaled_gradients(params, kernel, bias):
    fed = Fed(params | {"loss_scale": 1024}, mixed_precision=True)
    result = fed([[3, 0, 0], [0, 0, 0]], [4, 0, 0])
    close([KERNEL[0, 0] - fed.kernel[0, 0], BIAS[0] - fed.bias[0]], [kernel, bias])
    close([result.gradient_norm, result.clipped_gradient_norm], [5, np.hypot(kernel, bias)])


@pytest.mark.parametrize(
    ("kind", "scale", "l1", "l2"),
    [("l1", 0.1, 0.1, 0), ("L2", 0.2, 0, 0.2), ("l1_l2", [0.1, 0.2], 0.1, 0.2)],
)
def test_penalties_spare_biases(kind, scale, l1, l2):
    fed = Fed({"regularization": {"type": kind, "scale": scale}})
    penalty = l1 * np.abs(KERNEL).sum() + l2 * np.square(KERNEL).sum()
    close(regularization_penalty(kind, scale, [fed.kernel, fed.bias]), penalty)
    close(fed().penalty, penalty)
    close(fed.kernel, KERNEL - l1 * np.sign(KERNEL) - 2 * l2 * KERNEL)
    close(fed.bias, BIAS)


@pytest.mark.parametrize(
    ("params", "kernel", "bias"),
    [
        ({"weight_decay": 0.1}, 0.9, 1),
        ({"weight_decay": 0.1, "scale_weight_decay": True}, 0.95, 1),
        ({"optimizer_params": {"weight_decay": 0.1}}, 0.9, 0.9),
        (
            {"optimizer_params": {"weight_decay": 0.1, "exclude_from_weight_decay": ["kern"]}},
            1,
            0.9,
        ),
        ({"weight_decay": 0.1, "groups": [{"variables": ".*bias", "weight_decay": 0.2}]}, 0.9, 0.8),
        ({"optimizer": "Lion", "weight_decay": 0.1}, 0.9, 1),
    ],
)
def test_weight_decay_conventions(params, kernel, bias):
    fed = Fed(params | {"learning_rate": 0.5})
    fed()
    close(fed.kernel, kernel * KERNEL)
    close(fed.bias, bias * BIAS)


def test_weight_decay_of_a_sparse_gradient_stays_in_its_rows():
    fed = Fed({"weight_decay": 0.1})
    fed(rows=[1])
    close(fed.kernel, KERNEL * [[1], [0.9]])


def test_only_a_harmful_weight_decay_earns_the_warning():
    with pytest.warns(UserWarning, match="scale_weight_decay"):
        Fed({"weight_decay": 0.001})
    with warnings.catch_warnings(action="error"):
        Fed({"weight_decay": 0.0005}), Fed({"weight_decay": 0.1, "scale_weight_decay": True})


@pytest.mark.parametrize("name", ["SGD", "Lion"])
def test_groups_scale_the_rate(name):
    fed = Fed(
        {"optimizer": name, "groups": [{"variables": "dense/k", "learning_rate_scale": 0.25}]}
    )
    fed(1.0, 1.0)
    close(fed.kernel, KERNEL - 0.25)
    close(fed.bias, BIAS - 1)


def scales(fed, gradients):
    return [float(fed(gradient).loss_scale) for gradient in gradients]


def test_backoff_and_dynamic_scales():
    keys = {"scale_min": 2, "scale_max": 32, "step_factor": 4, "step_window": 2}
    fed = Fed({"loss_scale": "BACKOFF", "loss_scale_params": keys}, mixed_precision=True)
    assert scales(fed, [np.inf, 0, np.inf, 0, 0, 0, 0, 0, 0, 0]) == [
        32,
        8,
        8,
        2,
        2,
        8,
        8,
        32,
        32,
        32,
    ]
    assert [bool(fed(np.inf).retry) for _ in range(3)] == [True, True, False]
    assert scales(Fed({}, mixed_precision=True), [0, np.nan, 0]) == [2**15, 2**15, 2**14]


def test_logmax_follows_the_largest_gradient():
    fed = Fed({"loss_scale": "logmax"}, mixed_precision=True)
    mean = (0.99 * 0.01 * 2 + 0.01 * 4) / (1 - 0.99**2)
    deviation = np.sqrt(np.cov([2, 4], aweights=[0.999, 1], bias=True))
    close(scales(fed, [4, -16, 0]), [1, 2**14, 2 ** (16 - mean - 3.09 * deviation)])


def test_one_bad_micro_batch_skips_the_whole_update():
    fed = Fed({"gradients_accum": 3})
    result = [fed(gradient) for gradient in (1.0, np.inf, 1.0)][-1]
    assert result.skipped and not result.retry and fed.op.step == 0
    assert [fed(2.0) for _ in range(3)][-1].applied
    close(fed.kernel, KERNEL - 2)


@pytest.mark.parametrize(
    ("params", "options", "decays"),
    [
        ({}, {"moving_average_decay": 0.3}, [0, 3 / 12, 0.3]),
        ({"use_avg_model_params": True, "average_decay": 0.9}, {}, [0.9] * 3),
    ],
)
def test_moving_averages(params, options, decays):
    fed, expected = Fed(params, **options), KERNEL
    for step, decay in enumerate(decays, 1):
        fed(1.0)
        expected = decay * expected + (1 - decay) * (KERNEL - step)
    with fed.op.averaged():
        close(fed.kernel, expected)
    close(fed.kernel, KERNEL - 3)


def test_summaries_are_written_only_when_recording(tmp_path):
    wanted = ["loss", "learning_rate", "global_gradient_norm", "gradient_norm", "gradients"]
    fed = Fed({"summaries": wanted, "clip_gradients": 1})
    with (writer := tf.summary.create_file_writer(str(tmp_path))).as_default():
        for record in (False, True):
            with tf.summary.record_if(record):
                fed(bias=[3, 0, 4])
    writer.close()
    events = list(EventFileLoader(str(next(tmp_path.iterdir()))).Load())
    written = {v.tag: tf.make_ndarray(v.tensor) for e in events for v in e.summary.value}
    assert {event.step for event in events if event.summary.value} == {2}
    assert set(written) == {"loss", "optim/learning_rate"} | {
        f"optim/global_norm/{kind}gradient_norm" for kind in ("", "clipped_")
    } | {f"{kind}/dense/{name}_0" for kind in wanted[3:] for name in ("kernel", "bias")}
    close(written["gradient_norm/dense/bias_0"], 5)
    close(written["optim/global_norm/clipped_gradient_norm"], 1)


@pytest.mark.parametrize("instance", [False, True])
def test_a_keras_model_trains_and_its_batch_statistics_move(instance):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(8, name="first"), keras.layers.BatchNormalization(momentum=0.5)]
    model = keras.Sequential([keras.Input([3]), *layers, keras.layers.Dense(1)], name="net")
    inputs = np.random.default_rng(0).normal(3, 1, (64, 3)).astype(np.float32)

    def loss(inputs):
        return tf.reduce_mean(tf.square(model(inputs, training=True) - inputs[:, :1]))

    params = (
        {"optimizer": keras.optimizers.Adam(0.1)}
        if instance
        else {"optimizer": "Adam", "learning_rate": 0.1}
    )
    first = layers[0].kernel.numpy()
    train_op, _ = optimize_loss(
        loss, params | {"freeze_variables": "net/first"}, var_list=model.variables
    )
    losses = [train_op(inputs).loss for _ in range(60)]
    assert losses[-1] < 0.02 * losses[0]
    close(layers[1].moving_mean, np.mean(layers[0](inputs), 0), atol=1e-3)
    assert np.array_equal(layers[0].kernel, first)


def test_it_runs_inside_a_callers_graph():
    fed = Fed({"gradients_accum": 2})
    step = tf.function(lambda: fed(1.0))
    assert [bool(step().applied) for _ in range(4)] == [False, True] * 2
    close(fed.kernel, KERNEL - 2)


def test_the_loss_may_branch_on_a_tensor():
    weight = tf.Variable(1.0)

    def loss(sign):
        if sign > 0:
            return 2 * weight
        return -weight

    train_op, _ = optimize_loss(loss, {"optimizer": "SGD", "learning_rate": 1}, var_list=[weight])
    train_op(tf.constant(1.0)), train_op(tf.constant(-1.0))
    close(weight, 0)


def test_a_loss_that_xla_cannot_compile_still_trains():
    weight = tf.Variable(1.0)
    params = {"optimizer": "SGD", "learning_rate": 0.5}
    train_op, _ = optimize_loss(
        lambda text: weight * tf.strings.to_number(text), params, var_list=[weight]
    )
    with pytest.warns(UserWarning, match="XLA"):
        train_op(tf.constant("3"))
    close(weight, -0.5)


def test_the_documented_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "optimization.md").read_text()
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, namespace)
    assert namespace["result"].loss < 0.01 and namespace["measured"].metrics["close"] > 0.9


def test_a_rule_that_xla_refuses_moves_each_weight_once(monkeypatch):
    class InPython(Rule):
        def update(self, weight, gradient, slots, step):
            if weight.shape.rank:  # the scalar comes first, and would compile
                gradient = tf.reshape(tf.numpy_function(np.sign, [gradient], tf.float32), [2])
            return weight - step.rate * gradient

    monkeypatch.setitem(RULES, "InPython", InPython)
    first, second = tf.Variable(1.0, name="first"), tf.Variable([2.0, -3.0], name="second")
    params = {"optimizer": "InPython", "learning_rate": 0.5}
    op, _ = optimize_loss(
        lambda: first + tf.reduce_sum(second**2), params, var_list=[first, second]
    )
    with pytest.warns(UserWarning, match="XLA cannot compile"):
        op()
    assert (float(first), second.numpy().tolist(), int(op.step)) == (0.5, [1.5, -2.5], 1)
