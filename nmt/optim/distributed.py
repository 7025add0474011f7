"""Combines the workers' gradients over Horovod, once for each update.

Horovod's own optimizer wrapper never reduces with Keras 3, so this calls its collectives.
"""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, Self

import tensorflow as tf

from nmt.optim.accumulator import DelayedUpdate, delayed_update
from nmt.optim.gradients import global_norm
from nmt.optim.optimizer import Optimizer
from nmt.optim.options import ParameterError
from nmt.optim.settings import HorovodOptions
from nmt.optim.weights import as_weights

_FLOAT16_LIMIT = 2.0**14  # for a compressed sum: a quarter of float16's largest number


class DistributedOptimizer:
    """An optimizer whose workers all make the same update. `hvd` must be initialised."""

    def __init__(self, optimizer: Optimizer, options: HorovodOptions, hvd: Any) -> None:
        if not hvd.is_initialized():
            raise ParameterError.at("hvd", "is not initialised; call hvd.init() first")
        if options.op == "Adasum" and not hvd.mpi_enabled():
            raise ParameterError.at(
                "horovod.op", "Adasum needs Horovod built with MPI, and run by it; use Average"
            )
        self.optimizer, self.options, self.hvd = optimizer, options, hvd
        self.reduce = tf.function(self._reduce, autograph=False)
        self._pending: DelayedUpdate | None = None

    @classmethod
    def from_params(
        cls, optimizer: Optimizer, params: Mapping[str, Any] | None = None, hvd: Any = None
    ) -> Self:
        """`params` is the `horovod` block."""
        if not isinstance(optimizer, Optimizer):
            raise ParameterError.at("optimizer", "is not nmt.optim's; pass it to optimize_loss")
        options = HorovodOptions.parse(params, "horovod")
        return cls(optimizer, options, hvd or import_module("horovod.tensorflow"))

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]], count: Any = 1) -> Any:
        """Takes this worker's gradients of a loss summed over `count` items.

        Every `backward_passes_per_step`-th call updates, if all are finite. Returns whether it did.
        """
        gradients, variables = zip(*grads_and_vars, strict=True)
        micro_batches = self.options.backward_passes_per_step
        if self._pending is None:
            with tf.init_scope():
                broadcast(self.hvd, [weight.variable for weight in as_weights(variables)])
                self._pending, _ = delayed_update(self.optimizer, variables, micro_batches)
        pending = self._pending

        def update() -> tf.Tensor:
            self.reduce(pending)
            factor = self.options.factor(self.hvd.size(), micro_batches, sums=False)
            mean = [gradient * factor for gradient in pending.mean()]
            finite = tf.math.is_finite(global_norm(mean))
            tf.cond(finite, lambda: pending.apply(mean), lambda: None)
            pending.reset()
            return finite

        pending.add(gradients, count)
        return tf.cond(pending.is_due(), update, lambda: tf.constant(False))

    def _reduce(self, pending: DelayedUpdate) -> None:
        """Makes each worker's accumulators hold what one worker's would after all the batches."""
        hvd, sums = self.hvd, [total.value() for total in pending.sums]
        is_compressed = self.options.compression == "fp16"
        largest = tf.zeros([])
        if is_compressed:
            largest = tf.reduce_max([tf.cast(tf.reduce_max(tf.abs(s)), tf.float32) for s in sums])
        scalars = pending.micro_batches, pending.count, pending.loss
        own = tf.stack([tf.cast(value, tf.float64) for value in (*scalars, largest)])
        totals = hvd.allreduce(own, op=hvd.Sum, name="counts")
        micro_batches, count, loss, bound = tf.unstack(totals)

        # The sums are multiplied by `before` when they are sent, and by `after` when received.
        op, before, after = hvd.Sum, tf.ones([], tf.float64), tf.ones([], tf.float64)
        if self.options.op == "Adasum":  # it combines each worker's mean
            op, before, after = hvd.Adasum, tf.math.reciprocal_no_nan(pending.count), count
        if is_compressed:
            scale = tf.where(bound > 0, _FLOAT16_LIMIT / bound, 1)
            before, after = before * scale, after / scale
        is_plain = op == hvd.Sum and not is_compressed
        sent = sums if is_plain else [total * tf.cast(before, total.dtype) for total in sums]
        if is_compressed:
            sent = [tf.cast(total, tf.float16) for total in sent]
        received = _allreduce_by_dtype(hvd, sent, op)
        for variable, total in zip(pending.sums, received, strict=True):
            total = tf.cast(total, variable.dtype)
            variable.assign(total if is_plain else total * tf.cast(after, total.dtype))
        for variable, total in zip(scalars, (micro_batches, count, loss), strict=True):
            variable.assign(tf.cast(total, variable.dtype))
        if pending.touched is not None:
            hits = hvd.allreduce(tf.cast(pending.touched, tf.int32), op=hvd.Sum, name="rows")
            pending.touched.assign(hits > 0)


def _allreduce_by_dtype(hvd: Any, tensors: list[tf.Tensor], op: Any) -> list[tf.Tensor]:
    """One group for each type. Horovod always fuses a group alike, so it always rounds alike."""
    reduced: dict[int, tf.Tensor] = {}
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        group = {place: tensor for place, tensor in enumerate(tensors) if tensor.dtype == dtype}
        sums = hvd.grouped_allreduce(list(group.values()), op=op, name=f"sums_{dtype.name}")
        reduced.update(zip(group, sums, strict=True))
    return [reduced[place] for place in range(len(tensors))]


def broadcast(hvd: Any, variables: Sequence[tf.Variable]) -> None:
    """Gives all workers rank 0's values, one variable at a time so as to need little memory."""
    for index, variable in enumerate(variables):
        variable.assign(hvd.broadcast(variable.value(), 0, name=f"variable_{index}"))
