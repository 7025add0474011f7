"""What one call of a `TrainOp` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import tensorflow as tf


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
