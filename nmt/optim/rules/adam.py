"""Adam (Kingma and Ba, 2015) and its variants. The `V1` classes have TensorFlow 1's defaults."""

from __future__ import annotations

from nmt.optim.lazy import tf
from nmt.optim.options import Count, Fraction, Natural, Positive
from nmt.optim.rules.base import RULES, Rule, Shape, Slot, Slots, Step, average


class Moments(Rule):
    aliases = {**Rule.aliases, "beta1": "beta_1", "beta2": "beta_2"}
    aliases |= {"adam_beta1": "beta_1", "adam_beta2": "beta_2"}
    beta_1: Fraction = 0.9
    beta_2: Fraction = 0.999
    epsilon: Positive = 1e-7

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"m": Slot(shape), "v": Slot(shape)}

    def track(self, gradient: tf.Tensor, slots: Slots) -> None:
        slots.m = average(slots.m, self.beta_1, gradient)
        slots.v = average(slots.v, self.beta_2, tf.square(gradient))

    def corrected_rate(self, step: Step) -> tf.Tensor:
        rate = step.rate * tf.sqrt(step.bias_correction(self.beta_2))
        return rate / step.bias_correction(self.beta_1)


@RULES.register("Adam")
class Adam(Moments):
    amsgrad: bool = False

    def init(self, shape: Shape) -> dict[str, Slot]:
        return super().init(shape) | ({"largest_v": Slot(shape)} if self.amsgrad else {})

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        self.track(gradient, slots)
        v = slots.v
        if self.amsgrad:
            v = slots.largest_v = tf.maximum(slots.largest_v, v)
        return weight - self.corrected_rate(step) * slots.m / (tf.sqrt(v) + self.epsilon)


@RULES.register("AdamOptimizer", "adam")
class AdamV1(Adam):
    epsilon: Positive = 1e-8


@RULES.register("AdamW")
class AdamW(Adam):
    needs_weight_decay = True


@RULES.register("LazyAdam")
class LazyAdam(Adam):
    lazy = True


@RULES.register("LazyAdamOptimizer")
class LazyAdamV1(AdamV1):
    lazy = True


@RULES.register("MultistepAdamOptimizer")
class MultistepAdam(AdamV1):
    """Adam on the mean of `n` gradients, while the step and the schedule count each of them."""

    n: Count = 1

    def init(self, shape: Shape) -> dict[str, Slot]:
        return super().init(shape) | {"total": Slot(shape)}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.total += gradient
        after = Slots(**vars(slots) | {"total": tf.zeros_like(gradient)})
        adam_step = step._replace(number=tf.math.ceil(step.number / self.n))
        moved = super().update(weight, slots.total / self.n, after, adam_step)
        due = tf.equal(step.number % self.n, 0)
        for name, value in vars(after).items():
            setattr(slots, name, tf.where(due, value, getattr(slots, name)))
        return tf.where(due, moved, weight)


@RULES.register("Adamax")
class Adamax(Moments):
    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.m = average(slots.m, self.beta_1, gradient)
        slots.v = tf.maximum(self.beta_2 * slots.v, tf.abs(gradient))
        rate = step.rate / step.bias_correction(self.beta_1)
        return weight - rate * slots.m / (slots.v + self.epsilon)


@RULES.register("AdaMaxOptimizer")
class AdamaxV1(Adamax):
    epsilon: Positive = 1e-8


@RULES.register("Nadam")
class Nadam(Moments):
    """Keras: Nesterov's look-ahead, with a momentum that warms up (Dozat, 2016)."""

    def init(self, shape: Shape) -> dict[str, Slot]:
        return super().init(shape) | {"momentum_product": Slot((), 1)}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        self.track(gradient, slots)
        now, following = (
            step.cast(self.beta_1 * (1 - 0.96 ** (0.004 * number) / 2))
            for number in (step.number, step.number + 1)
        )
        slots.momentum_product *= now
        ahead = (1 - now) / (1 - slots.momentum_product) * gradient
        ahead += following / (1 - slots.momentum_product * following) * slots.m
        size = tf.sqrt(slots.v / step.bias_correction(self.beta_2)) + self.epsilon
        return weight - step.rate * ahead / size


@RULES.register("NadamOptimizer")
class NadamV1(Moments):
    epsilon: Positive = 1e-8

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        self.track(gradient, slots)
        ahead = average(slots.m, self.beta_1, gradient)
        return weight - self.corrected_rate(step) * ahead / (tf.sqrt(slots.v) + self.epsilon)


@RULES.register("ScheduleFreeAdamW")
class ScheduleFreeAdamW(Moments):
    """Defazio et al., 2024: `z` takes the steps, `x` is their average, and w lies between."""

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
