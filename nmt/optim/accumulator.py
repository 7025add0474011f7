"""The first half of an update: runs the loss on each micro-batch, and sums its gradients."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from nmt.optim.compiled import Compiled
from nmt.optim.metrics import Metrics
from nmt.optim.mixed_precision import times
from nmt.optim.options import ParameterError
from nmt.optim.reduction import MeanReduction, one_if_zero
from nmt.optim.rollback import Rollback


class Accumulator:
    """Holds all that the pending update's micro-batches have left behind.

    That is the sums of their gradients, their metrics, and what is needed to undo the assignments
    that the loss made. `loss_scale` is None unless the model computes in float16.
    """

    def __init__(
        self,
        loss: Callable[..., Any],
        reduction: MeanReduction,
        rollback: Rollback,
        loss_scale: tf.Variable | None,
        nominal_count: float | None,
        jit_compile: bool,
    ) -> None:
        self.loss = loss
        self.reduction = reduction
        self.pending = reduction.pending
        self.variables = [weight.variable for weight in reduction.weights]
        self.loss_scale = loss_scale
        self.nominal_count = None if reduction.sums_micro_batches else nominal_count
        self.metrics = Metrics()
        self.rollback = rollback
        self.replica_rollback: Rollback | None = None  # if a replica made the pending update
        self.compiled = Compiled(self._accumulate, jit_compile, autograph=True)

    def accumulate(self, *batch: Any) -> tf.Tensor:
        """Adds one micro-batch's gradients to the pending update. Returns its mean loss."""
        self.rollback.begin(trace=lambda: self.compiled.trace(*batch))
        return self.compiled(*batch)

    def reset(self) -> None:
        """Drops what was accumulated, and undoes what the loss assigned meanwhile."""
        self.pending.reset()
        self.end_update(undo=True)

    def end_update(self, undo: bool) -> None:
        self.metrics.reset()
        self.rollback.end(undo)
        if self.replica_rollback:
            self.replica_rollback.end(undo)
            self.replica_rollback = None

    def _accumulate(self, *batch: Any) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.variables)
            total, count, metrics = _loss_parts(self.loss(*batch))
            scale = self._backward_scale(count)
            scaled = total * tf.cast(scale, total.dtype)
        gradients = tape.gradient(scaled, self.variables)
        if all(gradient is None for gradient in gradients):
            raise ParameterError.at(
                "var_list", "the loss depends on none of the unfrozen variables"
            )
        self.rollback.guard_what_was_traced()
        self.metrics.add(metrics, count)
        if self.loss_scale is not None:
            gradients = [times(gradient, 1 / scale) for gradient in gradients]
        self.reduction.add(gradients, total, count)
        return tf.cast(total, tf.float32) / one_if_zero(count)

    def _backward_scale(self, count: tf.Tensor) -> tf.Tensor:
        """The factor on the summed loss that keeps the backward pass within float16's range."""
        if self.loss_scale is None:
            return tf.ones([])
        share = 1 / (self.nominal_count or one_if_zero(count))
        return tf.cast(share, tf.float32) * tf.cast(self.loss_scale, tf.float32)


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
