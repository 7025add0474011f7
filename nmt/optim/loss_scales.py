"""How the float16 loss scale follows the gradients. State is float64, with the scale in `scale`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import SimpleNamespace as State
from typing import Annotated

from pydantic import Field

from nmt.optim.lazy import tf
from nmt.optim.options import Count, Fraction, NonNegative, Options, Positive, Problem, Registry
from nmt.optim.rules.base import average


class LossScale(Options):
    def init(self) -> dict[str, float]:
        raise NotImplementedError

    def update(self, state: State, finite: tf.Tensor, gradients: list[tf.Tensor]) -> None:
        """Sets the state that follows an update's unscaled `gradients`."""


LOSS_SCALES = Registry[LossScale]()


class Constant(LossScale):
    scale: Positive

    def init(self) -> dict[str, float]:
        return {"scale": self.scale}


class Bounded(LossScale):
    scale_min: Positive = 1
    scale_max: Positive = 2**24

    def conflicts(self) -> Iterator[Problem]:
        if self.scale_min > self.scale_max:
            yield Problem(("scale_min",), "must not exceed scale_max")

    def clamp(self, scale: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(scale, self.scale_min, self.scale_max)


@LOSS_SCALES.register("backoff")
class Backoff(Bounded):
    step_factor: Annotated[float, Field(gt=1)] = 2
    step_window: Count = 2000

    def init(self) -> dict[str, float]:
        return {"scale": self.scale_max, "clean_updates": 0}

    def update(self, state: State, finite: tf.Tensor, gradients: list[tf.Tensor]) -> None:
        clean = (state.clean_updates + 1) * tf.cast(finite, tf.float64)
        kept = tf.where(clean >= self.step_window, state.scale * self.step_factor, state.scale)
        state.scale = self.clamp(tf.where(finite, kept, state.scale / self.step_factor))
        state.clean_updates = clean % self.step_window


@LOSS_SCALES.register("dynamic")
class Dynamic(Backoff):
    """OpenNMT-tf v2's: it starts low, and only float32's range caps it."""

    initial_scale: Positive = 2**15
    scale_max: Positive = 2**127

    def init(self) -> dict[str, float]:
        start = min(max(self.initial_scale, self.scale_min), self.scale_max)
        return {"scale": start, "clean_updates": 0}


@LOSS_SCALES.register("logmax")
class LogMax(Bounded):
    """Keeps the largest gradient `overflow_std_dev` deviations under 2 ** `log_max`."""

    log_max: float = 16
    beta1: Fraction = 0.99
    beta2: Fraction = 0.999
    overflow_std_dev: NonNegative = 3.09

    def init(self) -> dict[str, float]:
        start = min(max(1, self.scale_min), self.scale_max)
        return {"scale": start, "seen": 0, "mean": 0, "slow_mean": 0, "slow_square": 0}

    def update(self, state: State, finite: tf.Tensor, gradients: list[tf.Tensor]) -> None:
        largest = tf.reduce_max([tf.cast(tf.reduce_max(tf.abs(g)), tf.float64) for g in gradients])
        # An overflow shows only that the gradient reached the top of the range at this scale.
        largest = tf.where(finite, largest, 2**self.log_max / state.scale)
        x, seen = tf.math.log(largest) / math.log(2), state.seen + 1
        new = State(
            seen=seen,
            mean=average(state.mean, self.beta1, x),
            slow_mean=average(state.slow_mean, self.beta2, x),
            slow_square=average(state.slow_square, self.beta2, x * x),
        )
        mass, slow_mass = 1 - self.beta1**seen, 1 - self.beta2**seen
        variance = tf.maximum(new.slow_square / slow_mass - (new.slow_mean / slow_mass) ** 2, 0)
        scale = 2 ** (self.log_max - new.mean / mass - self.overflow_std_dev * tf.sqrt(variance))
        new.scale = self.clamp(tf.where(finite, scale, tf.minimum(scale, state.scale / 2)))
        for name, value in vars(new).items():  # zero gradients say nothing of the range
            setattr(state, name, tf.where(largest > 0, value, getattr(state, name)))
