"""L1 and L2 penalties on everything but biases."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from nmt.optim.settings import Regularization
from nmt.optim.weights import Weight, as_weights


def regularization_penalty(
    regularization_type: str, scale: float | Sequence[float], weights_list: Iterable[Any]
) -> tf.Tensor:
    """scale * sum(|w|) for l1, scale * sum(w²) for l2, and both for l1_l2 with scale [l1, l2]."""
    options = Regularization.parse({"type": regularization_type, "scale": scale}, "regularization")
    terms = {"l1": tf.abs, "l2": tf.square}
    penalty = tf.zeros([])
    for weight in as_weights(weights_list):
        if not weight.is_bias:
            for kind, factor in zip(options.type.split("_"), options.scale, strict=True):
                penalty += tf.cast(factor * tf.reduce_sum(terms[kind](weight.variable)), tf.float32)
    return penalty


@tf.autograph.experimental.do_not_convert
def with_penalty(
    gradients: list[tf.Tensor], weights: Sequence[Weight], options: Regularization | None
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Returns the weights' dense gradients with the penalty's added, and the penalty."""
    if options is None:
        return gradients, tf.zeros([])
    penalised = [weight.variable for weight in weights if not weight.is_bias]
    with tf.GradientTape() as tape:
        tape.watch(penalised)
        penalty = regularization_penalty(options.type, options.scale, penalised)
    variables = [weight.variable for weight in weights]
    extra = tape.gradient(penalty, variables, unconnected_gradients="zero")
    return [own + added for own, added in zip(gradients, extra, strict=True)], penalty
