"""Adafactor (Shazeer and Stern, 2018): a matrix's second moment is kept by row and by column."""

from __future__ import annotations

from typing import Literal

from nmt.optim.lazy import tf
from nmt.optim.options import Fraction, NonNegative, Positive
from nmt.optim.rules.base import RULES, Rule, Shape, Slot, Slots, Step, average


def _rms(values: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_mean(tf.square(values)))


@RULES.register("Adafactor", "AdafactorOptimizer")
class Adafactor(Rule):
    aliases = {"beta_1": "beta1", "beta_2": "beta2"}
    decay_type: Literal["pow", "adam"] = "pow"
    memory_exponent: Positive = 0.8
    beta1: Fraction = 0
    beta2: Fraction = 0.999
    clipping_threshold: Positive | None = 1
    factored: bool = True
    multiply_by_parameter_scale: bool = True
    epsilon1: Positive = 1e-30
    epsilon2: NonNegative = 1e-3

    def init(self, shape: Shape) -> dict[str, Slot]:
        slots = {"v": Slot(shape)}
        if self.factored and len(shape) >= 2:
            slots = {"rows": Slot(shape[:-1]), "columns": Slot(shape[:-2] + shape[-1:])}
        if self.beta1:
            slots["m"] = Slot(shape)
        return slots

    def memory(self, step: Step) -> tf.Tensor:
        """The share of the second moment that this step keeps."""
        if self.decay_type == "pow":
            return step.cast(1 - step.number**-self.memory_exponent)
        return step.cast((self.beta2 - self.beta2**step.number) / (1 - self.beta2**step.number))

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        memory, squares = self.memory(step), tf.square(gradient) + self.epsilon1
        if hasattr(slots, "v"):
            slots.v = average(slots.v, memory, squares)
            change = gradient * tf.math.rsqrt(slots.v)
        else:
            slots.rows = average(slots.rows, memory, tf.reduce_mean(squares, -1))
            slots.columns = average(slots.columns, memory, tf.reduce_mean(squares, -2))
            # Two roots: the product of two moments near epsilon1 would underflow.
            rows = tf.math.rsqrt(slots.rows) * tf.sqrt(tf.reduce_mean(slots.rows, -1, True))
            change = gradient * rows[..., None] * tf.math.rsqrt(slots.columns)[..., None, :]
        rate = step.rate
        if self.clipping_threshold:
            rate /= tf.maximum(_rms(change) / self.clipping_threshold, 1)
        if self.multiply_by_parameter_scale:
            rate *= tf.maximum(_rms(weight), self.epsilon2)
        change *= rate
        if self.beta1:
            change = slots.m = average(slots.m, self.beta1, change)
        return weight - change
