"""The first half of an update: `Accumulator` runs the loss, `DelayedUpdate` sums its gradients."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import tensorflow as tf

from nmt.optim.compiled import Compiled
from nmt.optim.gradients import as_dense, clip, global_norm, rows_of, times, with_penalty
from nmt.optim.metrics import Metrics
from nmt.optim.optimizer import Optimizer, Rows
from nmt.optim.options import ParameterError
from nmt.optim.rollback import Rollback
from nmt.optim.settings import HorovodOptions
from nmt.optim.weights import Weight, as_weights, release, restore, state_variable, unfrozen


class DelayedUpdate:
    """The sums of the micro-batches so far. When called, it updates every `accum_count`-th time."""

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
            self.apply(self.mean())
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

    def apply(self, mean: Sequence[tf.Tensor]) -> None:
        clipped = clip(mean, self.optimizer.settings)
        self.optimizer.update(clipped, self.rows(), self.optimizer.rate(), self.mean_loss())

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

    @contextmanager
    def released(self) -> Iterator[None]:
        """Between updates the sums are zero, so the block may have their memory."""
        for total in self.sums:
            release(total)
        try:
            yield
        finally:
            for total in self.sums:
                restore(total, tf.zeros(total.shape, total.dtype))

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


@dataclass(eq=False, repr=False)
class Accumulator:
    """Holds the pending update's gradients and metrics, and can undo what the loss assigned.

    The update takes the exact mean, penalised and clipped once. Under `gradient_reduction: v1_sum`
    each micro-batch is normalised, penalised and clipped alone, and the update takes their sum.
    """

    loss: Callable[..., Any]
    weights: Sequence[Weight]
    pending: DelayedUpdate
    rollback: Rollback
    loss_scale: tf.Variable | None  # None unless the model computes in float16
    nominal_count: float | None
    workers: int
    jit_compile: bool

    def __post_init__(self) -> None:
        self.settings = self.pending.optimizer.settings
        self.is_v1_sum = self.settings.gradient_reduction == "v1_sum"
        self.variables = [weight.variable for weight in self.weights]
        self.metrics = Metrics()
        self.rollbacks = [self.rollback]  # and a replica's, if it made the pending update
        self.compiled = Compiled(self._accumulate, self.jit_compile, autograph=True)

    def accumulate(self, *batch: Any) -> tf.Tensor:
        self.rollback.begin(trace=lambda: self.compiled.trace(*batch))
        return self.compiled(*batch)

    def gradients(self) -> tuple[list[tf.Tensor], list[Rows], tf.Tensor]:
        """The update's dense gradients before `clipped`, the rows they hold, and the penalty."""
        settings, pending = self.settings, self.pending
        gradients = [total.value() for total in pending.sums] if self.is_v1_sum else pending.mean()
        horovod = settings.horovod or HorovodOptions()
        factor = horovod.factor(self.workers, settings.micro_batches, self.is_v1_sum)
        if factor != 1:
            gradients = [gradient * factor for gradient in gradients]
        penalised, penalty = with_penalty(gradients, self.weights, settings.regularization)
        rows = pending.rows()
        if settings.regularization:  # it gives a gradient to every row of all but the biases
            rows = [own if w.is_bias else None for own, w in zip(rows, self.weights, strict=True)]
        return (gradients if self.is_v1_sum else penalised), rows, penalty

    def clipped(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return gradients if self.is_v1_sum else clip(gradients, self.settings)

    def reset(self) -> None:
        self.pending.reset()
        self.end_update(undo=True)

    def end_update(self, undo: bool) -> None:
        self.metrics.reset()
        for rollback in self.rollbacks:
            rollback.end(undo)
        self.rollbacks = [self.rollback]

    def _accumulate(self, *batch: Any) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.variables)
            total, count, metrics = _loss_parts(self.loss(*batch))
            scale = self._backward_scale(count)
            scaled = total * tf.cast(scale, total.dtype)
        gradients = tape.gradient(scaled, self.variables)
        if all(gradient is None for gradient in gradients):
            raise ParameterError.at("var_list", "the loss depends on no unfrozen variable")
        self.rollback.guard_what_was_traced()
        self.metrics.add(metrics, count)
        if self.loss_scale is not None:
            gradients = [times(gradient, 1 / scale) for gradient in gradients]
        if self.is_v1_sum:
            self._add_clipped(gradients, total, count)
        else:
            self.pending.add(gradients, count, total)
        return tf.cast(total, tf.float32) / _one_if_zero(count)

    def _backward_scale(self, count: tf.Tensor) -> tf.Tensor:
        """The factor on the summed loss that keeps the backward pass within float16's range."""
        if self.loss_scale is None:
            return tf.ones([])
        nominal_count = None if self.is_v1_sum else self.nominal_count
        share = 1 / (nominal_count or _one_if_zero(count))
        return tf.cast(share, tf.float32) * tf.cast(self.loss_scale, tf.float32)

    def _add_clipped(self, gradients: list[Any], total: tf.Tensor, count: tf.Tensor) -> None:
        dense = [as_dense(*pair) for pair in zip(gradients, self.weights, strict=True)]
        mean = [times(gradient, 1 / _one_if_zero(count)) for gradient in dense]
        penalised, _ = with_penalty(mean, self.weights, self.settings.regularization)
        # Clipping by value would hide an overflow, so the loss carries it.
        total += tf.cast(0 * global_norm(penalised), total.dtype)
        self.pending.add(clip(penalised, self.settings), count, total, rows_from=gradients)


def _one_if_zero(count: tf.Tensor) -> tf.Tensor:
    return tf.where(count > 0, count, 1.0)


@tf.autograph.experimental.do_not_convert
def _loss_parts(output: Any) -> tuple[tf.Tensor, tf.Tensor, Mapping[str, Any]]:
    """The sum, the count and the metrics, from any form that a loss may return."""
    parts = list(output) if isinstance(output, tuple | list) and len(output) > 1 else [output]
    metrics = parts.pop() if isinstance(parts[-1], Mapping) else {}
    expected = "must return a scalar or (sum, count)"
    if len(parts) not in (1, 2):
        raise ParameterError.at("loss", f"{expected}, then any metrics in a dict")
    total = tf.convert_to_tensor(parts[0])
    count = parts[1] if len(parts) == 2 else 1
    if total.shape.rank:
        raise ParameterError.at("loss", f"{expected}, not {total.shape}")
    if total.dtype.size < 4:  # float16 or bfloat16
        total = tf.cast(total, tf.float32)
    return total, tf.cast(count, tf.float32), metrics
