"""Learning-rate curves. Each is its keys and one formula of `step`, a float64 tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from nmt.optim.lazy import tf
from nmt.optim.options import Count, Natural, NonNegative, Options, Positive, Problem, Registry


class Schedule(Options):
    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class ScaledSchedule(Schedule):
    """A curve scaled by `params.learning_rate`, unless `decay_params` has its own."""

    aliases = {"initial_learning_rate": "learning_rate"}
    learning_rate: NonNegative


SCHEDULES = Registry[Schedule]()


def _half_cosine(share: tf.Tensor) -> tf.Tensor:
    """Falls from 1 to 0 as `share` goes from 0 to 1."""
    return (1 + tf.cos(math.pi * share)) / 2


class PeriodicDecay(ScaledSchedule):
    decay_steps: Positive
    decay_rate: NonNegative
    staircase: bool = False

    def periods(self, step: tf.Tensor) -> tf.Tensor:
        return tf.floor(step / self.decay_steps) if self.staircase else step / self.decay_steps


@SCHEDULES.register("ExponentialDecay", "exponential_decay")
class ExponentialDecay(PeriodicDecay):
    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.learning_rate * self.decay_rate ** self.periods(step)


@SCHEDULES.register("natural_exp_decay")
class NaturalExpDecay(PeriodicDecay):
    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.learning_rate * tf.exp(-self.decay_rate * self.periods(step))


@SCHEDULES.register("InverseTimeDecay", "inverse_time_decay")
class InverseTimeDecay(PeriodicDecay):
    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.learning_rate / (1 + self.decay_rate * self.periods(step))


class FiniteDecay(ScaledSchedule):
    decay_steps: Positive

    def progress(self, step: tf.Tensor) -> tf.Tensor:
        return tf.minimum(step / self.decay_steps, 1)


@SCHEDULES.register("PolynomialDecay", "polynomial_decay")
class PolynomialDecay(FiniteDecay):
    end_learning_rate: NonNegative = 1e-4
    power: Positive = 1
    cycle: bool = False

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        if self.cycle:
            step /= tf.maximum(tf.math.ceil(step / self.decay_steps), 1)
        span = self.learning_rate - self.end_learning_rate
        return span * (1 - self.progress(step)) ** self.power + self.end_learning_rate


@SCHEDULES.register("CosineDecay", "cosine_decay")
class CosineDecay(FiniteDecay):
    alpha: NonNegative = 0

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        curve = _half_cosine(self.progress(step))
        return self.learning_rate * ((1 - self.alpha) * curve + self.alpha)


@SCHEDULES.register("CosineDecayRestarts", "cosine_decay_restarts")
class CosineDecayRestarts(ScaledSchedule):
    first_decay_steps: Positive
    t_mul: Annotated[float, Field(ge=1)] = 2
    m_mul: Positive = 1
    alpha: NonNegative = 0

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        elapsed, growth = step / self.first_decay_steps, self.t_mul
        if growth == 1:
            period = tf.floor(elapsed)
            share = elapsed - period
        else:  # The nudge keeps a period's first step from rounding into the one before.
            period = tf.floor(tf.math.log1p(elapsed * (growth - 1)) / math.log(growth) + 1e-12)
            share = (elapsed - (growth**period - 1) / (growth - 1)) / growth**period
        curve = self.m_mul**period * _half_cosine(share)
        return self.learning_rate * ((1 - self.alpha) * curve + self.alpha)


@SCHEDULES.register("linear_cosine_decay")
class LinearCosineDecay(FiniteDecay):
    num_periods: Positive = 0.5
    alpha: NonNegative = 0
    beta: NonNegative = 0.001

    def linear_part(self, step: tf.Tensor) -> tf.Tensor:
        return 1 - self.progress(step)

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        curve = _half_cosine(2 * self.num_periods * self.progress(step))
        return self.learning_rate * ((self.alpha + self.linear_part(step)) * curve + self.beta)


@SCHEDULES.register("noisy_linear_cosine_decay")
class NoisyLinearCosineDecay(LinearCosineDecay):
    """The noise is a function of the step, so a resumed run sees the same rates."""

    initial_variance: NonNegative = 1
    variance_decay: NonNegative = 0.55
    seed: Natural = 0

    def linear_part(self, step: tf.Tensor) -> tf.Tensor:
        elapsed = tf.minimum(step, self.decay_steps)
        variance = self.initial_variance / (1 + elapsed) ** self.variance_decay
        key = tf.stack([tf.cast(step, tf.int64), self.seed])
        noise = tf.random.stateless_normal([], key, dtype=tf.float64, alg="philox")
        return 1 - self.progress(step) + noise * tf.sqrt(variance)


@SCHEDULES.register("PiecewiseConstantDecay", "piecewise_constant", "piecewise_constant_decay")
class PiecewiseConstantDecay(Schedule):
    boundaries: tuple[NonNegative, ...]
    values: tuple[NonNegative, ...]

    def conflicts(self) -> Iterator[Problem]:
        if len(self.values) != len(self.boundaries) + 1:
            yield Problem(("values",), "needs one more entry than boundaries")
        if list(self.boundaries) != sorted(set(self.boundaries)):
            yield Problem(("boundaries",), "must increase")

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        passed = tf.math.count_nonzero(tf.constant(self.boundaries, tf.float64) < step)
        return tf.gather(tf.constant(self.values, tf.float64), passed)


@SCHEDULES.register("NoamDecay", "noam_decay_v2")
class NoamDecay(ScaledSchedule):
    aliases = {"scale": "learning_rate"}
    model_dim: Positive
    warmup_steps: Positive

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        curve = tf.minimum((step + 1) ** -0.5, (step + 1) * self.warmup_steps**-1.5)
        return self.learning_rate * self.model_dim**-0.5 * curve


@SCHEDULES.register("noam_decay")
class FlatNoamDecay(NoamDecay):
    aliases = {**NoamDecay.aliases, "decay_rate": "model_dim", "decay_steps": "warmup_steps"}


@SCHEDULES.register("RsqrtDecay", "rsqrt_decay_v2")
class RsqrtDecay(ScaledSchedule):
    aliases = {"scale": "learning_rate"}
    warmup_steps: Positive

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        return self.learning_rate / tf.sqrt(tf.maximum(step, self.warmup_steps))


@SCHEDULES.register("rsqrt_decay")
class FlatRsqrtDecay(RsqrtDecay):
    aliases = {**RsqrtDecay.aliases, "decay_steps": "warmup_steps"}


@SCHEDULES.register("InvSqrtDecay")
class InvSqrtDecay(ScaledSchedule):
    aliases: ClassVar[dict[str, str]] = {}
    warmup_steps: Positive
    initial_learning_rate: NonNegative = 0

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        warmed, start = (step + 1) / self.warmup_steps, self.initial_learning_rate
        rising = start + (self.learning_rate - start) * warmed
        return tf.where(warmed <= 1, rising, self.learning_rate / tf.sqrt(warmed))


@SCHEDULES.register("CosineAnnealing", "cosine_annealing")
class CosineAnnealing(ScaledSchedule):
    aliases = {"eta_max": "learning_rate"}
    eta_min: NonNegative = 0
    max_step: Positive = 1_000_000
    warmup_steps: NonNegative | None = None

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        span = self.learning_rate - self.eta_min
        rate = self.eta_min + span * _half_cosine(step / self.max_step)
        if not self.warmup_steps:
            return rate
        rising = self.learning_rate * step / self.warmup_steps
        return tf.where(step < self.warmup_steps, rising, rate)


@SCHEDULES.register("RNMTPlusDecay", "rnmtplus_decay")
class RNMTPlusDecay(ScaledSchedule):
    aliases = {"scale": "learning_rate"}
    num_replicas: Count
    warmup_steps: Positive = 500
    start_step: NonNegative = 600_000
    end_step: Positive = 1_200_000

    def conflicts(self) -> Iterator[Problem]:
        if self.end_step <= self.start_step:
            yield Problem(("end_step",), "must be after start_step")

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        n, start = self.num_replicas, self.start_step
        rising = 1 + step * (n - 1) / (n * self.warmup_steps)
        falling = n * (2 * n) ** ((start - n * step) / (self.end_step - start))
        return self.learning_rate * tf.minimum(tf.minimum(rising, falling), n)


@SCHEDULES.register("WarmupStableDecay", "warmup_stable_decay")
class WarmupStableDecay(ScaledSchedule):
    """Rises, holds, and falls over the last `decay_share` of the run's `max_step` updates."""

    max_step: Positive
    warmup_steps: NonNegative = 0
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.2
    decay_shape: Literal["linear", "cosine", "sqrt"] = "linear"
    end_learning_rate: NonNegative = 0

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        left = (self.max_step - step) / (self.decay_share * self.max_step)
        fallen = 1 - tf.clip_by_value(left, 0, 1)
        curve = {"linear": 1 - fallen, "cosine": _half_cosine(fallen), "sqrt": 1 - tf.sqrt(fallen)}
        span = self.learning_rate - self.end_learning_rate
        rising = self.learning_rate * (step + 1) / max(self.warmup_steps, 1)
        return tf.minimum(rising, self.end_learning_rate + span * curve[self.decay_shape])
