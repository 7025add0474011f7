"""Sums micro-batch gradients in place, and hands their mean to the optimizer."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

import tensorflow as tf

from nmt.optim.gradients import clip, rows_of
from nmt.optim.optimizer import Optimizer, Rows
from nmt.optim.options import ParameterError
from nmt.optim.weights import as_weights, state_variable, unfrozen


class DelayedUpdate:
    """Call it with each micro-batch's gradients; every `accum_count`-th call updates."""

    def __init__(self, optimizer: Optimizer, accum_count: int) -> None:
        self.optimizer = optimizer
        self.accum_count = accum_count
        self.sums = [
            state_variable(f"accumulator/sums/{w.name}", partial(tf.zeros_like, w.variable))
            for w in optimizer.weights
        ]
        self.micro_batches = state_variable("accumulator/micro_batches", 0, tf.int64)
        self.count = state_variable("accumulator/count", 0.0, tf.float64)
        self.loss = state_variable("accumulator/loss", 0.0, tf.float64)
        self.variables = [*self.sums, self.micro_batches, self.count, self.loss]
        # The sums are dense, so the rows that sparse gradients held are remembered beside them.
        self._row_counts = [weight.row_count for weight in optimizer.weights]
        self.touched = None  # bool [the rows of all weights]
        if optimizer.needs_rows:
            self.touched = state_variable("accumulator/rows", tf.zeros(sum(self._row_counts), bool))
            self.variables.append(self.touched)

    def __call__(self, gradients: Sequence[Any], count: Any = 1) -> tf.Tensor:
        """Takes the gradients of a loss summed over `count` items. Returns whether it updated."""

        def update() -> None:
            mean = clip(self.mean(), self.optimizer.settings)
            self.optimizer.update(mean, self.rows(), self.optimizer.rate(), self.mean_loss())
            self.reset()

        self.add(gradients, count)
        due = self.is_due()
        tf.cond(due, update, lambda: None)
        return due

    def add(
        self, gradients: Sequence[Any], count: Any, loss: Any = 0, rows_from: Sequence[Any] = ()
    ) -> None:
        """Adds one micro-batch. If `gradients` were made dense, `rows_from` are the sparse ones."""
        for total, gradient in zip(self.sums, gradients, strict=True):
            if isinstance(gradient, tf.IndexedSlices):
                # `scatter_add` sums repeated rows in any order, and makes later reads copy.
                total.scatter_nd_add(gradient.indices[:, None], gradient.values)
            elif gradient is not None:
                total.assign_add(gradient, read_value=False)
        if self.touched is not None:
            pairs = zip(rows_from or gradients, self.optimizer.weights, strict=True)
            rows = [rows_of(*pair) for pair in pairs]
            self.touched.assign(self.touched | tf.concat(rows, 0))
        self.micro_batches.assign_add(1)
        self.count.assign_add(tf.cast(count, tf.float64))
        self.loss.assign_add(tf.cast(loss, tf.float64))

    def is_due(self) -> tf.Tensor:
        return self.micro_batches >= self.accum_count

    def mean(self) -> list[tf.Tensor]:
        share = tf.math.reciprocal_no_nan(self.count)
        return [total * tf.cast(share, total.dtype) for total in self.sums]

    def mean_loss(self) -> tf.Tensor:
        return self.loss * tf.math.reciprocal_no_nan(self.count)

    def rows(self) -> list[Rows]:
        if self.touched is None:
            return [None] * len(self.sums)
        return list(tf.split(self.touched, self._row_counts))

    def reset(self) -> None:
        zeros = cache(tf.zeros)  # a graph makes all of them at once, so equal ones are shared
        for variable in self.variables:
            variable.assign(zeros(tuple(variable.shape), variable.dtype), read_value=False)


def delayed_update(
    optimizer: Optimizer, var_list: Iterable[Any] | None = None, accum_count: int = 1
) -> tuple[DelayedUpdate, list[tf.Variable]]:
    """Returns the accumulating update and its variables. A built optimizer needs no `var_list`."""
    if accum_count < 1:
        raise ParameterError.at("accum_count", "must be at least 1")
    if not optimizer.weights:
        optimizer.build(unfrozen(as_weights(var_list or ()), ()))
    update = DelayedUpdate(optimizer, accum_count)
    return update, update.variables
