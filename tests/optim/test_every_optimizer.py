"""What must hold for every registered optimizer, and for Keras's."""

import numpy as np
import pytest
import tensorflow as tf

from nmt.optim import optimize_loss
from nmt.optim.rules import RULES
from tests.optim.helpers import close, values

pytestmark = pytest.mark.filterwarnings("ignore:weight_decay")

ONE_NAME_EACH = list({rule: name for name, rule in reversed(RULES.items())}.values())
NEEDS = {
    "MomentumOptimizer": {"optimizer_params": {"momentum": 0.8}},
    "MultistepAdamOptimizer": {"optimizer_params": {"n": 2}},
    "AdamW": {"weight_decay": 1e-4},
    "SGDW": {"weight_decay": 1e-4, "optimizer_params": {"momentum": 0.5}},
    "Adadelta": {"learning_rate": 30},
    "AdadeltaOptimizer": {"learning_rate": 100},
    "L-BFGS": {"learning_rate": None},
}
RANDOM = np.random.default_rng(0)
INPUTS = RANDOM.normal(size=(32, 4)).astype(np.float32)
TARGETS = np.tanh(INPUTS @ RANDOM.normal(size=(4, 3))).astype(np.float32)
START = {
    "frozen/kernel": np.eye(4),
    "dense/kernel": RANDOM.normal(size=(4, 3)),
    "dense/bias": [0.1] * 3,
}


class Regression:
    def __init__(self, name, **options):
        self.weights = [tf.Variable(np.float32(value), name=key) for key, value in START.items()]
        params = {"optimizer": name, "learning_rate": 0.05, "freeze_variables": "frozen"}
        if name != "L-BFGS":
            params |= {"weight_decay": 1e-4, "clip_gradients": 5}
        params |= {"regularization": {"type": "l2", "scale": 1e-4}} | NEEDS.get(name, {})
        self.op, self.state = optimize_loss(self.loss, params, var_list=self.weights, **options)

    def loss(self, inputs):
        frozen, kernel, bias = self.weights
        return tf.reduce_mean(tf.square(tf.tanh(inputs @ frozen @ kernel + bias) - TARGETS))

    def train(self, updates, inputs=INPUTS):
        for _ in range(updates):
            self.op.accumulate(inputs)
            result = self.op.apply()
        return result

    def checkpoint(self):
        return tf.train.Checkpoint(weights=self.weights, state=self.state)


REPRESENTATIVES = ["Adam", "Adafactor", "Muon", "ScheduleFreeAdamW", "Lion", "L-BFGS"]
THE_REST = [
    pytest.param(name, marks=pytest.mark.slow)
    for name in ONE_NAME_EACH
    if name not in REPRESENTATIVES
]


@pytest.fixture(scope="module", params=[*REPRESENTATIVES, *THE_REST])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def run(name, tmp_path_factory):
    """Five updates, a checkpoint, three more, and then enough to learn."""
    model = Regression(name)
    model.first_loss = float(model.loss(INPUTS))
    model.train(5)
    model.saved = model.checkpoint().write(str(tmp_path_factory.mktemp("run") / "ckpt"))
    model.train(3)
    model.after_eight = values(model.weights + model.state)
    model.train(52)
    return model


def test_lowers_a_real_loss(run):
    with run.op.averaged():
        assert run.loss(INPUTS) < 0.8 * run.first_loss


def test_compiled_equals_eager(name, run):
    tf.config.run_functions_eagerly(True)
    try:
        eager = Regression(name)
        eager.train(8)
    finally:
        tf.config.run_functions_eagerly(False)
    for weight in eager.weights:
        close(weight, run.after_eight[weight.name], rtol=1e-4, atol=2e-5)


def test_restoring_mid_run_changes_nothing(name, run):
    resumed = Regression(name)
    resumed.checkpoint().read(run.saved).assert_consumed()
    resumed.train(3)
    np.testing.assert_equal(values(resumed.weights + resumed.state), run.after_eight)


def test_a_frozen_variable_keeps_its_bits_and_has_no_state(run):
    assert run.weights[0].numpy().tobytes() == np.float32(START["frozen/kernel"]).tobytes()
    assert not [variable for variable in run.state if "frozen" in variable.name]


def test_a_skipped_update_changes_only_the_loss_scale(name):
    has_own_average = name in ("L-BFGS", "ScheduleFreeAdamW")
    decay = None if has_own_average else 0.9
    model = Regression(name, mixed_precision=True, moving_average_decay=decay)
    model.train(3)
    before = values(model.weights + model.state)
    model.op.accumulate(INPUTS)
    result = model.train(1, INPUTS * np.nan)
    after = values(model.weights + model.state)
    assert result.skipped and result.retry and not result.applied
    changed = {key for key in before if not np.array_equal(before[key], after[key])}
    assert changed == {"loss_scale/scale:0", "loss_scale/clean_updates:0"}
