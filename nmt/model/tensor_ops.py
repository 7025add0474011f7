"""Small functions of tensors that the model and the searches share."""

import tensorflow as tf


def size_of(values: tf.Tensor, axis: int) -> tf.Tensor | int:
    """The length of an axis: a number if it is known before the graph runs, or else a tensor."""
    return values.shape[axis] or tf.shape(values)[axis]


def reshape_tokens(values: tf.Tensor, *shape: int) -> tf.Tensor:
    """[rows, length, ...] to [rows, length, *shape]."""
    return tf.reshape(values, [size_of(values, 0), size_of(values, 1), *shape])


def murmur_mix(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finalizer, for uint32: each input bit flips each output bit half the time."""
    bits ^= tf.bitwise.right_shift(bits, 16)
    bits *= tf.constant(0x85EBCA6B, tf.uint32)
    bits ^= tf.bitwise.right_shift(bits, 13)
    bits *= tf.constant(0xC2B2AE35, tf.uint32)
    return bits ^ tf.bitwise.right_shift(bits, 16)
