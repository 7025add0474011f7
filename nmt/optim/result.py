"""What an update reports: the `Result` that a `TrainOp` returns, and TensorBoard summaries."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import tensorflow as tf

from nmt.optim.accumulator import Accumulator
from nmt.optim.gradients import clips


@dataclass(frozen=True)
class Result:
    """Scalar tensors. All but `metrics` read and unpack as a named tuple of nine.

    A call that only accumulates has its micro-batch's loss, and NaN for the penalty and the norms.
    """

    loss: tf.Tensor  # per counted item, without the penalty
    penalty: tf.Tensor
    learning_rate: tf.Tensor
    gradient_norm: tf.Tensor  # unscaled, before clipping
    clipped_gradient_norm: tf.Tensor
    loss_scale: tf.Tensor
    applied: tf.Tensor
    skipped: tf.Tensor  # the loss or a gradient was not finite
    retry: tf.Tensor  # skipped, and the loss scale came down: the same batches may now pass
    metrics: dict[str, tf.Tensor] = field(default_factory=dict)  # the loss's, over the update

    def _asdict(self) -> dict[str, tf.Tensor]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "metrics"}

    def _replace(self, **values: Any) -> Self:
        return replace(self, **values)

    def __iter__(self) -> Iterator[tf.Tensor]:
        return iter(self._asdict().values())

    def __len__(self) -> int:
        return len(self._asdict())

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    # With these two, `tf.function` and `tf.cond` can return it.
    def __tf_flatten__(self) -> tuple[tuple[()], tuple[Any, ...]]:
        return (), (*self, self.metrics)

    @classmethod
    def __tf_unflatten__(cls, _: tuple[()], values: tuple[Any, ...]) -> Self:
        return cls(*values)


def write_summaries(accumulator: Accumulator, result: Result) -> None:
    """Describes the pending update, under the tags of OpenNMT-tf and TF-Slim."""
    step = accumulator.pending.optimizer.iterations + 1
    wanted, scalars = accumulator.settings.summaries, {}
    if "loss" in wanted:
        scalars["loss"] = result.loss
    if "learning_rate" in wanted:
        scalars["optim/learning_rate"] = result.learning_rate
    if "global_gradient_norm" in wanted or "gradient_norm" in wanted:
        scalars["optim/global_norm/gradient_norm"] = result.gradient_norm
        if clips(accumulator.settings):
            scalars["optim/global_norm/clipped_gradient_norm"] = result.clipped_gradient_norm
    if accumulator.loss_scale is not None:
        scalars["optim/loss_scale"] = result.loss_scale
    with tf.name_scope(""):  # keeps the tags whole inside a caller's graph
        if "gradient_norm" in wanted or "gradients" in wanted:
            gradients, _, _ = accumulator.gradients()
            for weight, gradient in zip(accumulator.weights, gradients, strict=True):
                if "gradient_norm" in wanted:
                    scalars[f"gradient_norm/{weight.name}_0"] = tf.norm(gradient)
                if "gradients" in wanted:
                    tf.summary.histogram(f"gradients/{weight.name}_0", gradient, step)
        for tag, value in scalars.items():
            tf.summary.scalar(tag, value, step)
