"""Gradient descent, with momentum in TensorFlow 1's form and in Keras's."""

from __future__ import annotations

from nmt.optim.lazy import tf
from nmt.optim.options import Fraction
from nmt.optim.rules.base import RULES, Rule, Shape, Slot, Slots, Step


@RULES.register("GradientDescentOptimizer", "sgd")
class GradientDescent(Rule):
    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        return weight - step.rate * gradient


@RULES.register("MomentumOptimizer")
class Momentum(Rule):
    """TensorFlow 1: the velocity sums gradients, so a new rate acts on all of it at once."""

    aliases = {"nesterov": "use_nesterov"}
    momentum: Fraction
    use_nesterov: bool = False

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"velocity": Slot(shape)}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.velocity = self.momentum * slots.velocity + gradient
        if self.use_nesterov:
            return weight - step.rate * (gradient + self.momentum * slots.velocity)
        return weight - step.rate * slots.velocity


@RULES.register("Momentum", "momentum")
class DefaultMomentum(Momentum):
    momentum: Fraction = 0.9


@RULES.register("nesterov", "sgdnesterov")
class Nesterov(DefaultMomentum):
    use_nesterov: bool = True


@RULES.register("SGD")
class SGD(Rule):
    """Keras: the velocity sums steps, each at the rate that it had."""

    aliases = {"use_nesterov": "nesterov"}
    momentum: Fraction = 0
    nesterov: bool = False

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"velocity": Slot(shape)} if self.momentum else {}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        if not self.momentum:
            return weight - step.rate * gradient
        slots.velocity = self.momentum * slots.velocity - step.rate * gradient
        if self.nesterov:
            return weight + self.momentum * slots.velocity - step.rate * gradient
        return weight + slots.velocity


@RULES.register("SGDW")
class SGDW(SGD):
    needs_weight_decay = True
