"""From an optimizer's name to the optimizer."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import tensorflow as tf

from nmt.optim.keras_adapter import KerasOptimizer
from nmt.optim.learning_rate import RateFunction, learning_rate_schedule
from nmt.optim.optimizer import Optimizer, RuleOptimizer
from nmt.optim.options import ParameterError
from nmt.optim.rules import RULES
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.optim.scipy_lbfgs import LbfgsOptimizer
from nmt.optim.settings import Settings, optimizer_name


def is_external_optimizer(optimizer: Any) -> bool:
    """Whether SciPy, not TensorFlow, takes this optimizer's steps."""
    return isinstance(optimizer, str) and RULES.get(optimizer) is Lbfgs


def make_optimizer(settings: Settings, max_step: int | None = None) -> Optimizer:
    given, rule = settings.optimizer, settings.rule
    if given is None:
        raise ParameterError.at("optimizer", f"is required; choose from {', '.join(RULES)}")
    if isinstance(rule, Lbfgs):
        return LbfgsOptimizer(rule, settings)
    if isinstance(given, Optimizer):
        return given
    if rule is None:
        schedule = learning_rate_schedule(settings, max_step) if settings.has_rate else None
        return KerasOptimizer(settings, schedule)
    return RuleOptimizer(settings, learning_rate_schedule(settings, max_step))


def with_instance_keys(settings: Settings) -> Settings:
    """If `optimizer` is an instance from `get_optimizer_class`, adds its keys to `settings`."""
    given = settings.optimizer
    if not isinstance(given, Optimizer):
        return settings
    if given.weights:
        raise ParameterError.at("optimizer", "this instance is in use; pass a new one")
    own = given.settings.model_dump(
        exclude_defaults=True, exclude={"optimizer", "optimizer_params", "learning_rate"}
    )
    if settings.has_rate:
        raise ParameterError.at("learning_rate", "the optimizer instance has its own; keep one")
    shared = sorted(own.keys() & settings.model_dump(exclude_defaults=True).keys())
    if shared:
        raise ParameterError.at(shared[0], "the optimizer instance sets it too; keep one")
    rate = given.settings.learning_rate
    if callable(rate):  # `params` may now shift and bound it
        given.schedule = learning_rate_schedule(settings.model_copy(update={"learning_rate": rate}))
    given.settings = settings.model_copy(update=own | {"learning_rate": rate})
    return given.settings


@cache
def get_optimizer_class(classname: str) -> type[Optimizer]:
    """The class for a name. It takes `(learning_rate, **optimizer_params)`.

    The rate is a number, or a function of the step such as a Keras schedule. L-BFGS needs a loss
    function to call, so it has no such class: name it in the `params` of `optimize_loss`.
    """
    name = optimizer_name(classname)
    if is_external_optimizer(name):
        raise ParameterError.at("optimizer", f"{name} runs only through optimize_loss")
    base: Any = RuleOptimizer if name in RULES else KerasOptimizer

    def construct(self: Any, learning_rate: float | RateFunction, **optimizer_params: Any) -> None:
        keys = {"optimizer_params": optimizer_params, "learning_rate": learning_rate}
        settings = Settings.parse({"optimizer": name} | keys)
        base.__init__(self, settings, learning_rate_schedule(settings))

    return type(name, (base,), {"__init__": construct})


AdafactorOptimizer: Any = get_optimizer_class("AdafactorOptimizer")


def get_adafactor_optimizer_from_params(
    optimizer_class: Any,
    params: Mapping[str, Any],
    learning_rate: float | RateFunction | None = None,
) -> Optimizer:
    """Builds Adafactor from `optimizer_params`. The default rate is min(0.01, 1 / sqrt(step))."""
    # Steps that are not relative to the weights' size need to be smaller.
    scale = 1 if params.get("multiply_by_parameter_scale", True) else 0.05

    def default_rate(step: tf.Tensor) -> tf.Tensor:
        return scale * tf.minimum(tf.math.rsqrt(tf.cast(step, tf.float32) + 1), 0.01)

    return optimizer_class(default_rate if learning_rate is None else learning_rate, **params)
