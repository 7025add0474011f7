"""What an update rule is: typed keys, the slots that it keeps, and one formula."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

from nmt.optim.lazy import tf
from nmt.optim.options import Options, Registry

Shape = tuple[int, ...]
Slots = SimpleNamespace  # one weight's slots, as tensors by name


class Slot(NamedTuple):
    """State that a rule keeps for one weight."""

    shape: Shape
    fill: float | None = 0.0  # None starts it as a copy of the weight


class Step(NamedTuple):
    rate: tf.Tensor  # in the weight's type
    number: tf.Tensor  # from 1; float64, because 1 - 0.999 ** number needs the digits

    def cast(self, scalar: tf.Tensor) -> tf.Tensor:
        return tf.cast(scalar, self.rate.dtype)

    def bias_correction(self, decay: float) -> tf.Tensor:
        """Dividing by this removes the bias of an `average` that began at zero."""
        return self.cast(1 - decay**self.number)


class Rule(Options):
    lazy: ClassVar[bool] = False  # rows that a sparse gradient lacks are left alone
    needs_weight_decay: ClassVar[bool] = False
    evaluation_slot: ClassVar[str | None] = None  # stands in for the weight outside training
    aliases: ClassVar[Mapping[str, str]] = {"opt_epsilon": "epsilon"}

    @property
    def is_built_in(self) -> bool:
        return type(self).__module__.startswith("nmt.optim.rules.")

    def for_weight(self, name: str, shape: Shape) -> tuple[Rule, float]:
        """The rule that updates this weight, and a factor on its rate."""
        return self, 1.0

    def warmup_factor(self, number: tf.Tensor) -> tf.Tensor:
        """A factor on the rate of update `number`, for a rule with a warm-up of its own."""
        return tf.ones_like(number)

    def init(self, shape: Shape) -> dict[str, Slot]:
        """The slots for a weight of this shape. Checkpoints store their names."""
        return {}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        """Returns the new weight, and sets the new values on `slots`. `gradient` is dense."""
        raise NotImplementedError

    def decay(self, weight: tf.Tensor, slots: Slots, share: tf.Tensor) -> tf.Tensor:
        """Decoupled weight decay, which comes before `update`."""
        return weight - share * weight


RULES = Registry[Rule]()


def average(old: tf.Tensor, decay: float | tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    return decay * old + (1 - decay) * new
