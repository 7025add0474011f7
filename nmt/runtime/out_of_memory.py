"""Tells running out of memory from other failures. TensorFlow has several words for it."""

import re

import tensorflow as tf

from nmt.runtime.compile_cache import raise_if_the_cache_failed

# A copy to a full card, the compiler's trial runs, and CUDA's libraries each fail in their own way.
_MESSAGES = re.compile("(?i)Dst tensor is not initialized|out.of.memory|_ALLOC_FAILED")


def is_out_of_memory(error: BaseException) -> bool:
    """A full disk under the compiled programs looks the same, and is raised as what it is."""
    raise_if_the_cache_failed(error)
    if isinstance(error, tf.errors.InternalError | tf.errors.UnknownError):
        return bool(_MESSAGES.search(error.message))
    return isinstance(error, tf.errors.ResourceExhaustedError | MemoryError)
