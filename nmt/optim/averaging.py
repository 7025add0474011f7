"""An exponential moving average of the weights."""

from collections.abc import Sequence

import tensorflow as tf

from nmt.optim.rules.base import average
from nmt.optim.weights import Weight, state_variable


class MovingAverage:
    """Tensor2Robot's or, with `warm_up`, OpenNMT-tf v2's, which forgets early weights fast."""

    def __init__(self, weights: Sequence[Weight], decay: float, warm_up: bool) -> None:
        self.weights = weights
        self.decay = decay
        self.warm_up = warm_up
        self.averages = {
            weight.name: state_variable(f"averages/{weight.name}", weight.variable.value())
            for weight in weights
        }

    def update(self, step: tf.Tensor) -> None:
        """Follows update number `step`."""
        decay, step = tf.constant(self.decay, tf.float64), tf.cast(step, tf.float64)
        if self.warm_up:
            decay = tf.minimum(decay, (1 + step) / (10 + step)) * tf.cast(step > 1, tf.float64)
        for weight in self.weights:
            mean = self.averages[weight.name]
            mean.assign(
                average(mean, tf.cast(decay, mean.dtype), weight.variable), read_value=False
            )
