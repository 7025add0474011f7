"""Dropout whose masks depend on the data's place in the run, and on nothing else."""

import math
import zlib
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

_GOLDEN_RATIO = 0x9E3779B1  # an odd factor that spreads neighbouring indices over 32 bits


def murmur_mix(bits: Tensor) -> Tensor:
    """MurmurHash3's finalizer, for uint32: each input bit flips each output bit half the time."""
    bits ^= tf.bitwise.right_shift(bits, 16)
    bits *= tf.constant(0x85EBCA6B, tf.uint32)
    bits ^= tf.bitwise.right_shift(bits, 13)
    bits *= tf.constant(0xC2B2AE35, tf.uint32)
    return bits ^ tf.bitwise.right_shift(bits, 16)


def site_salt(site: str) -> int:
    """The number that tells one place of dropout in the model from the others."""
    return zlib.crc32(site.encode())


def dropout(values: Tensor, rate: float, row_keys: Tensor, salt: int | Tensor) -> Tensor:
    """Drops elements of `values` [rows, ...] by a hash of (row key, salt, index in the row).

    So a row gets the same mask in any micro-batch, and again when it is recomputed.
    """
    row_shape = values.shape[1:]
    keys = murmur_mix(row_keys ^ tf.convert_to_tensor(salt, tf.uint32))
    keys = tf.reshape(keys, [-1] + [1] * len(row_shape))

    def dropped(values: Tensor) -> Tensor:
        bits = murmur_mix(sum(_index_terms(row_shape), keys))
        kept = bits >= tf.constant(int(rate * 2**32), tf.uint32)
        return values * tf.cast(kept, values.dtype) * (1 / (1 - rate))

    # Hashing again for the gradient is cheaper than keeping the mask.
    return tf.custom_gradient(lambda values: (dropped(values), dropped))(values)


def _index_terms(shape: Sequence[int]) -> Iterator[Tensor]:
    """One term for each axis. Their sum is each element's flat index, times `_GOLDEN_RATIO`.

    The sum itself would be a large constant, stored in the program at every site.
    """
    for axis in range(len(shape)):
        later_axes = shape[axis + 1 :]
        term = np.arange(shape[axis], dtype=np.uint64) * math.prod(later_axes) * _GOLDEN_RATIO
        yield tf.constant(term.astype(np.uint32).reshape([-1] + [1] * len(later_axes)))
