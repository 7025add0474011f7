"""Schedule-Free AdamW (Defazio et al., 2024): averaging takes the place of a decaying rate."""

from __future__ import annotations

from nmt.optim.lazy import tf
from nmt.optim.options import Natural, Positive
from nmt.optim.rules.adam import Moments
from nmt.optim.rules.base import RULES, Shape, Slot, Slots, Step, average


@RULES.register("ScheduleFreeAdamW")
class ScheduleFreeAdamW(Moments):
    """`z` takes the steps, `x` is their average, and gradients are taken between the two."""

    evaluation_slot = "x"
    epsilon: Positive = 1e-8
    warmup_steps: Natural = 0

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"z": Slot(shape, None), "x": Slot(shape, None), "v": Slot(shape), "mass": Slot(())}

    def warmup_factor(self, number: tf.Tensor) -> tf.Tensor:
        return tf.minimum(number / max(self.warmup_steps, 1), 1)

    def decay(self, weight: tf.Tensor, slots: Slots, share: tf.Tensor) -> tf.Tensor:
        slots.z -= share * weight
        return weight

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.v = average(slots.v, self.beta_2, tf.square(gradient))
        size = tf.sqrt(slots.v / step.bias_correction(self.beta_2)) + self.epsilon
        slots.z -= step.rate * gradient / size
        slots.mass += tf.square(step.rate)
        slots.x += tf.math.divide_no_nan(tf.square(step.rate), slots.mass) * (slots.z - slots.x)
        return average(slots.x, self.beta_1, slots.z)
