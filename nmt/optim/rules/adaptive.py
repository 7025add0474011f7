"""Adagrad, Adadelta, RMSprop and FTRL, as in Keras 2 and (`V1`) in TensorFlow 1."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from nmt.optim.lazy import tf
from nmt.optim.options import Fraction, NonNegative, Positive
from nmt.optim.rules.base import RULES, Rule, Shape, Slot, Slots, Step, average


@RULES.register("AdagradOptimizer", "adagrad")
class AdagradV1(Rule):
    aliases = {**Rule.aliases, "adagrad_initial_accumulator_value": "initial_accumulator_value"}
    initial_accumulator_value: Positive = 0.1

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"squares": Slot(shape, self.initial_accumulator_value)}

    def size(self, squares: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(squares)

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.squares += tf.square(gradient)
        return weight - step.rate * gradient / self.size(slots.squares)


@RULES.register("Adagrad")
class Adagrad(AdagradV1):
    initial_accumulator_value: NonNegative = 0.1
    epsilon: Positive = 1e-7

    def size(self, squares: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(squares) + self.epsilon


@RULES.register("Adadelta")
class Adadelta(Rule):
    aliases = {**Rule.aliases, "adadelta_rho": "rho"}
    rho: Fraction = 0.95
    epsilon: Positive = 1e-7

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"squares": Slot(shape), "deltas": Slot(shape)}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.squares = average(slots.squares, self.rho, tf.square(gradient))
        delta = gradient * tf.sqrt((slots.deltas + self.epsilon) / (slots.squares + self.epsilon))
        slots.deltas = average(slots.deltas, self.rho, tf.square(delta))
        return weight - step.rate * delta


@RULES.register("AdadeltaOptimizer", "adadelta")
class AdadeltaV1(Adadelta):
    epsilon: Positive = 1e-8


@RULES.register("RMSprop")
class RMSprop(Rule):
    aliases = {**Rule.aliases, "rmsprop_decay": "rho", "rmsprop_momentum": "momentum"}
    rho: Fraction = 0.9
    momentum: Fraction = 0
    epsilon: Positive = 1e-7
    centered: bool = False

    def init(self, shape: Shape) -> dict[str, Slot]:
        kept = {"squares": True, "mean": self.centered, "velocity": self.momentum}
        return {name: Slot(shape) for name, needed in kept.items() if needed}

    def size(self, variance: tf.Tensor) -> tf.Tensor:
        if self.momentum:
            return tf.sqrt(variance + self.epsilon)
        return tf.sqrt(variance) + self.epsilon

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        variance = slots.squares = average(slots.squares, self.rho, tf.square(gradient))
        if self.centered:
            slots.mean = average(slots.mean, self.rho, gradient)
            variance = tf.maximum(variance - tf.square(slots.mean), 0)  # rounding can go below
        change = step.rate * gradient / self.size(variance)
        if self.momentum:
            change = slots.velocity = self.momentum * slots.velocity + change
        return weight - change


@RULES.register("RMSPropOptimizer", "RMSProp", "rmsprop")
class RMSpropV1(RMSprop):
    aliases = {**RMSprop.aliases, "decay": "rho"}
    epsilon: Positive = 1e-10

    def init(self, shape: Shape) -> dict[str, Slot]:
        return super().init(shape) | {"squares": Slot(shape, 1)}

    def size(self, variance: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(variance + self.epsilon)


@RULES.register("Ftrl", "FtrlOptimizer", "ftrl")
class Ftrl(Rule):
    """FTRL-Proximal (McMahan et al., 2013). Lazy, or it would zero the rows not yet seen."""

    lazy = True
    aliases = {
        "ftrl_learning_rate_power": "learning_rate_power",
        "ftrl_initial_accumulator_value": "initial_accumulator_value",
        "ftrl_l1": "l1_regularization_strength",
        "ftrl_l2": "l2_regularization_strength",
    }
    learning_rate_power: Annotated[float, Field(le=0)] = -0.5
    initial_accumulator_value: NonNegative = 0.1
    l1_regularization_strength: NonNegative = 0
    l2_regularization_strength: NonNegative = 0
    l2_shrinkage_regularization_strength: NonNegative = 0
    beta: NonNegative = 0

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"squares": Slot(shape, self.initial_accumulator_value), "linear": Slot(shape)}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        l1, l2 = self.l1_regularization_strength, self.l2_regularization_strength
        before = slots.squares**-self.learning_rate_power
        slots.squares += tf.square(gradient)
        after = slots.squares**-self.learning_rate_power
        slots.linear += gradient + 2 * self.l2_shrinkage_regularization_strength * weight
        slots.linear -= weight * tf.math.divide_no_nan(after - before, step.rate)
        pull = step.rate * (tf.clip_by_value(slots.linear, -l1, l1) - slots.linear)
        solved = tf.math.divide_no_nan(pull, after + self.beta + 2 * l2 * step.rate)
        return tf.where(step.rate > 0, solved, weight)  # a warm-up may start at rate 0
