"""An exponential moving average of the weights."""

from collections.abc import Sequence

import tensorflow as tf

from nmt.optim.optimizer import Optimizer
from nmt.optim.options import ParameterError
from nmt.optim.rules.base import average
from nmt.optim.weights import Weight, state_variable


class MovingAverage:
    """With `warm_up`, the decay starts low, as in OpenNMT-tf v2, to forget early weights fast."""

    def __init__(self, weights: Sequence[Weight], decay: float, warm_up: bool) -> None:
        self.weights, self.decay, self.warm_up = weights, decay, warm_up
        self.averages = {
            w.name: state_variable(f"averages/{w.name}", w.variable.value()) for w in weights
        }

    def update(self, step: tf.Tensor) -> None:
        """Takes in the weights as they are after update number `step`."""
        decay, step = tf.constant(self.decay, tf.float64), tf.cast(step, tf.float64)
        if self.warm_up:
            decay = tf.minimum(decay, (1 + step) / (10 + step)) * tf.cast(step > 1, tf.float64)
        for weight in self.weights:
            mean = self.averages[weight.name]
            new_mean = average(mean, tf.cast(decay, mean.dtype), weight.variable)
            mean.assign(new_mean, read_value=False)


def make_average(optimizer: Optimizer, decay: float | None) -> MovingAverage | None:
    """The average that `moving_average_decay` or `use_avg_model_params` asks for, if any."""
    settings, key = optimizer.settings, "moving_average_decay"
    if not decay and not settings.use_avg_model_params:
        return None
    if decay and settings.use_avg_model_params:
        raise ParameterError.at(key, "contradicts use_avg_model_params; keep one")
    if decay and not 0 < decay < 1:
        raise ParameterError.at(key, f"must be between 0 and 1; got {decay}")
    if optimizer.evaluation_weights:
        raise ParameterError.at(key, f"{settings.optimizer} picks the weights to evaluate itself")
    return MovingAverage(optimizer.weights, decay or settings.average_decay, warm_up=bool(decay))
