"""`gradient_reduction`: how the micro-batches' gradients become the update's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from nmt.optim.accumulation import DelayedUpdate
from nmt.optim.clipping import clip, global_norm
from nmt.optim.horovod_options import HorovodOptions
from nmt.optim.mixed_precision import times
from nmt.optim.optimizer import Rows, as_dense
from nmt.optim.regularization import with_penalty
from nmt.optim.weights import Weight


class Gradients(NamedTuple):
    values: list[tf.Tensor]  # dense, each in its weight's shape, with the penalty's added
    rows: list[Rows]
    penalty: tf.Tensor


class MeanReduction:
    """The exact mean over all that the micro-batches counted, penalised and clipped once."""

    sums_micro_batches = False

    def __init__(self, pending: DelayedUpdate, weights: Sequence[Weight], workers: int) -> None:
        self.pending = pending
        self.weights = weights
        self.settings = pending.optimizer.settings
        options = self.settings.horovod or HorovodOptions()
        self.factor = options.factor(workers, self.settings.micro_batches, self.sums_micro_batches)

    def add(self, gradients: list[Any], total: tf.Tensor, count: tf.Tensor) -> None:
        """Takes the gradients of one micro-batch's loss, `total`, a sum over `count` items."""
        self.pending.add(gradients, count, total)

    def gradients(self) -> Gradients:
        """The pending update's gradients, before `clipped`."""
        values, penalty = self._with_penalty(self._times_factor(self.pending.mean()))
        return Gradients(values, self._rows(), penalty)

    def clipped(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return clip(gradients, self.settings)

    def _with_penalty(self, gradients: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor]:
        return with_penalty(gradients, self.weights, self.settings.regularization)

    def _times_factor(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return gradients if self.factor == 1 else [g * self.factor for g in gradients]

    def _rows(self) -> list[Rows]:
        rows = self.pending.rows()
        if self.settings.regularization is None:
            return rows
        # A penalty gives a gradient to every row of every weight but the biases.
        return [own if w.is_bias else None for own, w in zip(rows, self.weights, strict=True)]


class V1SumReduction(MeanReduction):
    """OpenNMT-tf v1's: each micro-batch is normalised, penalised and clipped, and then summed."""

    sums_micro_batches = True

    def add(self, gradients: list[Any], total: tf.Tensor, count: tf.Tensor) -> None:
        dense = [as_dense(*pair) for pair in zip(gradients, self.weights, strict=True)]
        penalised, _ = self._with_penalty([times(g, 1 / one_if_zero(count)) for g in dense])
        # Clipping by value would hide an overflow, so the loss is made NaN by one.
        total += tf.cast(0 * global_norm(penalised), total.dtype)
        self.pending.add(clip(penalised, self.settings), count, total, rows_from=gradients)

    def gradients(self) -> Gradients:
        sums = self._times_factor([total.value() for total in self.pending.sums])
        _, penalty = self._with_penalty(sums)  # its gradient is in the sums already
        return Gradients(sums, self._rows(), penalty)

    def clipped(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return gradients


REDUCTIONS = {"mean": MeanReduction, "v1_sum": V1SumReduction}


def one_if_zero(count: tf.Tensor) -> tf.Tensor:
    return tf.where(count > 0, count, 1.0)
