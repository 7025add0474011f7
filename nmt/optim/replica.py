"""Accumulates on copies of the weights, so that a thread can go on while the weights move."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from nmt.optim.accumulator import Accumulator, DelayedUpdate
from nmt.optim.rollback import Rollback
from nmt.optim.weights import state_variable


class Replica(Accumulator):
    """For each update, call `follow`, then `accumulate` for each micro-batch, then `hand_over`.

    `loss` reads `variables`, which are copies of the variables of `original`, in their order.
    """

    def __init__(
        self, original: Accumulator, loss: Callable[..., Any], variables: Sequence[tf.Variable]
    ) -> None:
        self.original = original
        pairs = zip(original.weights, variables, strict=True)
        weights = [weight._replace(variable=variable) for weight, variable in pairs]
        pending = DelayedUpdate(original.pending.optimizer, accum_count=1)
        loss_scale = None
        if original.loss_scale is not None:
            loss_scale = state_variable("loss_scale/scale", original.loss_scale.value())
        count, jit_compile = original.nominal_count, original.jit_compile
        super().__init__(loss, weights, pending, Rollback(), loss_scale, count, 1, jit_compile)

    def follow(self) -> None:
        """Drops what was accumulated, and takes the original's weights and loss scale."""
        self.reset()
        for own, variable in zip(self.variables, self.original.variables, strict=True):
            own.assign(variable)
        if self.loss_scale is not None:
            self.loss_scale.assign(self.original.loss_scale)

    def hand_over(self) -> None:
        """Makes what was accumulated here the original's pending update."""
        original = self.original
        for variable, own in zip(original.pending.variables, self.pending.variables, strict=True):
            variable.assign(own)
        original.metrics.take(self.metrics)
        original.rollbacks = [original.rollback, self.rollback]
