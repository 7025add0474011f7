"""Gradient norms and clipping."""

from collections.abc import Sequence

import tensorflow as tf

from nmt.optim.settings import Settings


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
