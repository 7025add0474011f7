"""The ways to compute the model's operations."""

from typing import NamedTuple

import tensorflow as tf

from nmt.runtime.backend import Backend


class Kernels(NamedTuple):
    precision: str
    recompute: bool
    by_parts: bool
    single_program: bool


def training_kernels(backend: Backend, precision: str, recompute: bool) -> Kernels:
    is_compiled, by_parts = not tf.config.functions_run_eagerly(), backend.compiles_by_parts
    return Kernels(precision, recompute, is_compiled and by_parts, is_compiled and not by_parts)
