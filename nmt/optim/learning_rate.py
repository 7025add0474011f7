"""From the schedule keys of `params` to a function of the step."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from nmt.optim.options import ParameterError
from nmt.optim.settings import Settings

RateFunction = Callable[[Any], tf.Tensor]
DecayFunction = Callable[[float, Any], tf.Tensor]


def learning_rate_schedule(
    params: Mapping[str, Any] | Settings, max_step: int | None = None
) -> RateFunction:
    """Returns `rate(step)`: the float32 rate of the update that follows `step` updates."""
    settings = Settings.from_params(params)
    curve: RateFunction | None = settings.schedule(max_step)
    base = settings.learning_rate
    if callable(base):
        curve, base = _as_curve(base), None
    if curve is None and base is None:
        raise ParameterError.at("learning_rate", "is required")
    start = settings.decay_start

    def rate(step: Any) -> tf.Tensor:
        if curve is None:
            return tf.constant(min(base or 0, settings.maximum_learning_rate), tf.float32)
        step = tf.cast(step, tf.float64)
        stopped = step
        if settings.stop_decay_at is not None:
            stopped = tf.minimum(step, settings.stop_decay_at)
        value = curve(tf.floor(tf.maximum(stopped - start, 0) / settings.decay_step_duration))
        if settings.start_decay_at is not None and base is not None:
            value = tf.where(step <= start, tf.constant(base, tf.float64), value)
        bounds = settings.minimum_learning_rate, settings.maximum_learning_rate
        return tf.cast(tf.clip_by_value(value, *bounds), tf.float32)

    return rate


@tf.autograph.experimental.do_not_convert  # AutoGraph would add to `locals()`
def learning_rate_decay_fn_v2(
    decay_type: str,
    decay_params: Mapping[str, Any],
    decay_step_duration: int = 1,
    start_decay_steps: int = 0,
    minimum_learning_rate: float = 0,
) -> DecayFunction:
    """Returns `decay(learning_rate, step)` for the nested form of a schedule."""
    return _decay_function(locals())


@tf.autograph.experimental.do_not_convert
def learning_rate_decay_fn(
    decay_type: str,
    decay_rate: float,
    decay_steps: int,
    decay_step_duration: int = 1,
    staircase: bool | None = None,
    start_decay_steps: int = 0,
    minimum_learning_rate: float = 0,
) -> DecayFunction:
    """Returns `decay(learning_rate, step)` for the flat form, where `staircase` defaults to on."""
    return _decay_function(locals())


def _as_curve(schedule: RateFunction) -> RateFunction:
    """A caller's schedule gets what Keras gives it: a whole step, and AutoGraph for its `if`s."""
    traced = tf.function(lambda step: schedule(step))

    def curve(step: Any) -> tf.Tensor:
        function = schedule if tf.executing_eagerly() else traced
        return tf.cast(function(tf.cast(step, tf.int64)), tf.float64)

    return curve


def _decay_function(params: dict[str, Any]) -> DecayFunction:
    """`params` are the caller's arguments, which are named as the keys are."""
    settings = Settings.parse(params | {"learning_rate": 1})

    def decay(learning_rate: float, step: Any) -> tf.Tensor:
        if callable(learning_rate):
            raise ParameterError.at("learning_rate", "is a schedule already; pass a number")
        scaled = settings.model_copy(update={"learning_rate": float(learning_rate)})
        return learning_rate_schedule(scaled)(step)

    return decay
