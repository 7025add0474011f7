"""Sums the metrics that a loss returns, over an update's micro-batches and workers."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from nmt.optim.messages import allgather_json
from nmt.optim.options import ParameterError
from nmt.optim.weights import late_variable


class Metrics:
    """A sum and a count for each. A loss without metrics costs no operation."""

    def __init__(self) -> None:
        self._names: list[str] | None = None  # unknown until the loss has run
        self._totals: tf.Variable  # float64 [metrics, 2]: each one's sum and count
        self._workers_agree = False

    @tf.autograph.experimental.do_not_convert
    def add(self, metrics: Mapping[str, Any], count: tf.Tensor) -> None:
        self._expect(sorted(metrics))
        if self._names:
            pairs = [_sum_and_count(name, metrics[name], count) for name in self._names]
            self._totals.assign_add(pairs)

    def take(self, other: "Metrics") -> None:
        if other._names is not None:
            self._expect(other._names)
        if other._names:
            self._totals.assign(other._totals)

    def reduce(self, hvd: Any) -> None:
        if not self._workers_agree:  # one that has had no batch learns the names from the others
            with tf.init_scope():
                for names in allgather_json(hvd, self._names, "metric_names"):
                    if names is not None:
                        self._expect(names)
            self._workers_agree = self._names is not None
        if self._names:
            self._totals.assign(hvd.allreduce(self._totals.value(), op=hvd.Sum, name="metrics"))

    def means(self) -> dict[str, tf.Tensor]:
        if not self._names:
            return {}
        means = tf.cast(tf.math.divide_no_nan(*tf.unstack(self._totals, axis=1)), tf.float32)
        return dict(zip(self._names, tf.unstack(means), strict=True))

    def reset(self) -> None:
        if self._names:
            self._totals.assign(tf.zeros_like(self._totals))

    def _expect(self, names: list[str]) -> None:
        if self._names is None:
            self._names = names
            if names:
                zeros = [[0.0, 0.0]] * len(names)
                self._totals = late_variable("accumulator/metrics", zeros, tf.float64)
        elif names != self._names:
            message = f"must always return the same metrics; got {self._names}, then {names}"
            raise ParameterError.at("loss", message)


def _sum_and_count(name: str, metric: Any, count: tf.Tensor) -> tf.Tensor:
    is_pair = isinstance(metric, tuple | list)
    parts = [tf.cast(part, tf.float64) for part in (metric if is_pair else (metric, count))]
    if len(parts) != 2 or any(part.shape.rank for part in parts):
        raise ParameterError.at("loss", f"the metric {name!r} must be a scalar or (sum, count)")
    value, count = parts
    # The mean of an empty micro-batch is NaN, and weighs nothing.
    return tf.stack([value if is_pair else tf.math.multiply_no_nan(value, count), count])
