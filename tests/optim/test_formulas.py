"""Rules and schedules beyond the golden cases, against formulas written out in NumPy."""

import numpy as np
import pytest
import scipy.optimize
import tensorflow as tf

from nmt import optim
from nmt.optim import learning_rate_schedule, optimize_loss
from tests.optim.helpers import BIAS, KERNEL, Fed, close, values

GRADIENTS = np.random.default_rng(1).normal(size=(6, *KERNEL.shape)).astype(np.float32)


def nesterov_sgd(w, g, t, s):
    s["a"] = 0.7 * s.get("a", 0) - 0.1 * g
    return w + 0.7 * s["a"] - 0.1 * g


def rmsprop_with_momentum(w, g, t, s):
    s["v"] = 0.8 * s.get("v", 0) + 0.2 * g * g
    s["a"] = 0.5 * s.get("a", 0) + 0.1 * g / np.sqrt(s["v"] + 0.01)
    return w - s["a"]


def ftrl_with_shrinkage(w, g, t, s):
    before = s.get("n", 0.1)
    s["n"] = before + g * g
    s["z"] = s.get("z", 0) + g + 2 * 0.03 * w - w * (s["n"] ** 0.7 - before**0.7) / 0.1
    return (np.clip(s["z"], -0.2, 0.2) - s["z"]) / (s["n"] ** 0.7 / 0.1 + 2 * (0.1 + 0.4 / 0.2))


def adam_every_third(w, g, t, s):
    if t % 3:
        return w
    g, t = GRADIENTS[t - 3 : t].mean(0), t // 3
    s["m"], s["v"] = 0.9 * s.get("m", 0) + 0.1 * g, 0.999 * s.get("v", 0) + 0.001 * g * g
    return w - 0.1 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * s["m"] / (np.sqrt(s["v"]) + 1e-8)


def adafactor_with_momentum(w, g, t, s):
    rho, q = 1 - t**-0.6, g * g + 1e-3
    s["r"] = rho * s.get("r", 0) + (1 - rho) * q.mean(1)
    s["c"] = rho * s.get("c", 0) + (1 - rho) * q.mean(0)
    x = g / np.sqrt(np.outer(s["r"], s["c"]) / s["r"].mean())
    x /= max(1, np.sqrt(np.mean(x * x)) / 0.5)
    s["m"] = 0.4 * s.get("m", 0) + 0.6 * 0.1 * x * max(np.sqrt(np.mean(w * w)), 2)
    return w - s["m"]


def muon(w, g, t, s):
    s["m"] = 0.95 * s.get("m", 0) + g
    direction = g + 0.95 * s["m"]
    left, singular, right = np.linalg.svd(direction / np.linalg.norm(direction), False)
    for _ in range(5):
        singular = 3.4445 * singular - 4.775 * singular**3 + 2.0315 * singular**5
    return w - 0.1 * (left * singular) @ right * np.sqrt(3 / 2)


FORMULAS = [
    ("SGD", {"momentum": 0.7, "nesterov": True}, nesterov_sgd),
    (
        "RMSprop",
        {"rmsprop_decay": 0.8, "rmsprop_momentum": 0.5, "opt_epsilon": 0.01},
        rmsprop_with_momentum,
    ),
    (
        "Ftrl",
        {"ftrl_learning_rate_power": -0.7, "ftrl_l1": 0.2, "ftrl_l2": 0.1, "beta": 0.4}
        | {"l2_shrinkage_regularization_strength": 0.03},
        ftrl_with_shrinkage,
    ),
    ("MultistepAdamOptimizer", {"n": 3}, adam_every_third),
    (
        "Adafactor",
        {
            "memory_exponent": 0.6,
            "beta1": 0.4,
            "clipping_threshold": 0.5,
            "epsilon1": 1e-3,
            "epsilon2": 2,
        },
        adafactor_with_momentum,
    ),
    ("Muon", {}, muon),
]


@pytest.mark.parametrize(("name", "keys", "formula"), FORMULAS, ids=[f[0] for f in FORMULAS])
def test_rule(name, keys, formula):
    fed = Fed({"optimizer": name, "optimizer_params": keys, "learning_rate": 0.1})
    expected, state = KERNEL.astype(float), {}
    for number, gradient in enumerate(GRADIENTS, 1):
        fed(gradient)
        expected = formula(expected, gradient.astype(float), number, state)
        close(fed.kernel, expected, atol=1e-5)


def test_muon_leaves_vectors_and_embeddings_to_adam():
    adam = Fed({"optimizer": "Adam", "learning_rate": 0.03, "optimizer_params": {"beta_2": 0.98}})
    muon = Fed(
        {"optimizer": "Muon", "learning_rate": 0.1, "optimizer_params": {"adam_variables": "dense"}}
    )
    for gradient in GRADIENTS:
        adam(gradient, gradient[0]), muon(gradient, gradient[0])
    close(muon.kernel, adam.kernel)
    close(muon.bias, adam.bias)


def test_schedule_free_trains_at_y_and_evaluates_at_x():
    params = {"optimizer": "ScheduleFreeAdamW", "optimizer_params": {"warmup_steps": 3}}
    fed = Fed(params | {"learning_rate": 0.1, "weight_decay": 0.2, "scale_weight_decay": True})
    x = y = z = KERNEL.astype(float)
    v = mass = 0
    for t, g in enumerate(GRADIENTS, 1):
        fed(g)
        rate, v = 0.1 * min(1, t / 3), 0.999 * v + 0.001 * g * g
        z = z - rate * g / (np.sqrt(v / (1 - 0.999**t)) + 1e-8) - rate * 0.2 * y
        mass += rate**2
        x = x + rate**2 / mass * (z - x)
        y = 0.1 * z + 0.9 * x
    with fed.op.averaged():
        close(fed.kernel, x)
    close(fed.kernel, y)


def test_adafactor_state_is_factored():
    shapes = {v.name: v.shape for v in Fed({"optimizer": "Adafactor"}).state if "slots" in v.name}
    assert shapes == {
        "slots/dense/kernel/rows:0": [2],
        "slots/dense/kernel/columns:0": [3],
        "slots/dense/bias/v:0": [3],
    }


@pytest.mark.parametrize(
    "options",
    [{}, {"maxiter": 4}, {"maxfun": 6}, {"maxcor": 1}, {"gtol": 0.5}, {"ftol": 0.1}, {"maxls": 1}],
)
def test_lbfgs_takes_scipys_path(options):
    point = tf.Variable([-1.2, 1.0, 0.5], dtype=tf.float64)

    def rosenbrock():
        return tf.reduce_sum(100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2)

    defaults = {"maxcor": 100, "ftol": 0, "gtol": 1e-8}
    expected = scipy.optimize.minimize(
        scipy.optimize.rosen,
        point.numpy(),
        jac=scipy.optimize.rosen_der,
        method="L-BFGS-B",
        options=defaults | options,
    )
    optim.optimize(
        rosenbrock, {"optimizer": "L-BFGS-B", "optimizer_params": options}, var_list=[point]
    )()
    close(point, expected.x, atol=1e-6)


def test_lbfgs_warns_of_a_rate_and_refuses_a_history_that_cannot_fit():
    with pytest.warns(UserWarning, match="learning_rate has no effect"):
        Fed({"optimizer": "L-BFGS"})
    with pytest.raises(ValueError, match=r"maxcor.*needs [\d.]+ GB"):
        Fed({"optimizer": "L-BFGS", "learning_rate": None, "optimizer_params": {"maxcor": 10**6}})


@pytest.mark.parametrize(
    ("shape", "at_ninety"), [("linear", 0.25), ("cosine", 0.146447), ("sqrt", 1 - 0.75**0.5)]
)
def test_warmup_stable_decay_follows_max_step(shape, at_ninety):
    keys = {"warmup_steps": 10, "decay_share": 0.4, "decay_shape": shape}
    params = {"learning_rate": 1, "decay_type": "WarmupStableDecay", "decay_params": keys}
    rate = learning_rate_schedule(params, max_step=100)
    close([rate(step) for step in (0, 9, 60, 90, 100, 150)], [0.1, 1, 1, at_ninety, 0, 0])
    assert learning_rate_schedule(params, max_step=1000)(90) == 1
    with pytest.raises(ValueError, match="needs max_step"):
        learning_rate_schedule(params)


def test_noisy_schedule_has_the_stated_variance_and_repeats():
    keys = {"decay_steps": 10**9, "initial_variance": 0.01, "variance_decay": 0, "beta": 0}
    params = {"learning_rate": 1, "decay_type": "noisy_linear_cosine_decay", "decay_params": keys}
    rate = tf.function(learning_rate_schedule(params))
    rates = np.array([rate(tf.constant(step)) for step in range(400)])
    close([rates.mean(), rates.std()], [1, 0.1], atol=0.015)
    assert learning_rate_schedule(params)(7) == rates[7]


def test_polyaxon_holds_the_rate_until_its_start():
    params = {"learning_rate": 2, "decay_type": "noam_decay", "decay_rate": 16, "decay_steps": 4}
    rate = learning_rate_schedule(params | {"start_decay_at": 10})
    close([rate(10), rate(11)], [2, 2 / 4 * 2 / 8])


def test_the_reference_names_are_the_same_pieces():
    flat = optim.learning_rate_decay_fn("exponential_decay", 0.5, 10, start_decay_steps=5)
    nested = optim.learning_rate_decay_fn_v2(
        "exponential_decay", {"decay_rate": 0.5, "decay_steps": 10}
    )
    close([flat(2.0, 30), nested(2.0, 25)], [0.5, 2 * 0.5**2.5])
    assert optim.is_external_optimizer("L-BFGS-B") and not optim.is_external_optimizer("Adam")

    whole = Fed({"optimizer": "Adafactor", "learning_rate": 0.01, "gradients_accum": 2})
    pieces = [tf.Variable(KERNEL), tf.Variable(BIAS)]
    adafactor = optim.get_adafactor_optimizer_from_params(optim.AdafactorOptimizer, {})
    update, _ = optim.delayed_update(adafactor, pieces, accum_count=2)
    for number, gradient in enumerate(GRADIENTS, 1):
        whole(gradient, gradient[0])
        assert update([gradient, gradient[0]]) == (number % 2 == 0)
    close(pieces[0], whole.kernel)
    assert type(adafactor) is optim.get_optimizer_class("AdafactorOptimizer")


def test_the_mixed_precision_wrapper_works_alone():
    weight = tf.Variable([1.0, 2.0])
    policy = optim.get_loss_scale_from_params(
        {"loss_scale": "Backoff", "loss_scale_params": {"scale_max": 8}}
    )
    wrapper = optim.MixedPrecisionOptimizerWrapper(optim.get_optimizer_class("sgd")(0.5), policy)
    assert not wrapper.apply_gradients([(tf.constant([np.inf, 0]), weight)])
    assert wrapper.scale_loss(1.0) == 4
    assert wrapper.apply_gradients([(tf.constant([4.0, 8.0]), weight)])
    close(weight, [0.5, 1])


def test_an_instance_of_ours_keeps_its_own_keys():
    instance = optim.get_optimizer_class("SGD")(lambda step: 0.5, clipvalue=1)
    weight = tf.Variable([1.0])
    train_op, state = optimize_loss(
        lambda: 10 * weight[0], {"optimizer": instance}, var_list=[weight]
    )
    train_op()
    close(weight, [0.5])
    assert values(state)["step:0"] == 1
