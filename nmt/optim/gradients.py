"""Functions of gradients, which may be dense, sparse or None: norms, clipping and penalties."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from nmt.optim.settings import Regularization, Settings
from nmt.optim.weights import Weight, as_weights


def as_dense(gradient: Any, weight: Weight) -> tf.Tensor:
    if gradient is None:
        return tf.zeros_like(weight.variable)
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, weight.shape[0])
    return tf.convert_to_tensor(gradient, weight.variable.dtype)


def rows_of(gradient: Any, weight: Weight) -> tf.Tensor:
    """Returns bool [rows]: the rows of `weight` that its gradient holds."""
    count = weight.row_count
    if isinstance(gradient, tf.IndexedSlices):
        hits = tf.ones_like(gradient.indices, tf.float32)
        return tf.math.unsorted_segment_sum(hits, gradient.indices, count) > 0
    return tf.fill([count], gradient is not None)


def times(gradient: Any, factor: tf.Tensor) -> Any:
    """Multiplies a gradient, which stays sparse or absent if it is."""
    if isinstance(gradient, tf.IndexedSlices):
        values = times(gradient.values, factor)
        return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
    return None if gradient is None else gradient * tf.cast(factor, gradient.dtype)


def global_norm(gradients: Sequence[tf.Tensor]) -> tf.Tensor:
    squares = [tf.cast(tf.reduce_sum(tf.square(gradient)), tf.float32) for gradient in gradients]
    return tf.sqrt(tf.reduce_sum(squares))


def clips(settings: Settings) -> bool:
    return bool(settings.clip_gradients or settings.clipnorm or settings.clipvalue)


def clip(gradients: Sequence[tf.Tensor], settings: Settings) -> list[tf.Tensor]:
    """By value first, then by each variable's norm or by the global norm."""
    if settings.clipvalue:
        limit = settings.clipvalue
        gradients = [tf.clip_by_value(gradient, -limit, limit) for gradient in gradients]
    if settings.clipnorm:
        gradients = [_clip_by_global_norm([g], settings.clipnorm)[0] for g in gradients]
    if settings.clip_gradients:
        gradients = _clip_by_global_norm(gradients, settings.clip_gradients)
    return list(gradients)


def _clip_by_global_norm(gradients: Sequence[tf.Tensor], limit: float) -> list[tf.Tensor]:
    factor = limit / tf.maximum(global_norm(gradients), limit)
    return [gradient * tf.cast(factor, gradient.dtype) for gradient in gradients]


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
