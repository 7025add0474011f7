"""How the Transformer's operations are computed.

`reference.py` defines each operation. `cpu.py` and `gpu.py` override some of them to train faster,
and give the same values and gradients but for rounding.
"""

import tensorflow as tf

from nmt.model.kernels.cpu import CpuKernels
from nmt.model.kernels.gpu import GpuKernels
from nmt.model.kernels.reference import ReferenceKernels
from nmt.runtime.backend import Backend


def training_kernels(backend: Backend, precision: str, recompute: bool) -> ReferenceKernels:
    """The kernels to train with on `backend`. Eager execution gets the CPU's, uncompiled."""
    if tf.config.functions_run_eagerly():
        return CpuKernels(precision, recompute, compiled=False)
    if backend.compiles_by_parts:
        return CpuKernels(precision, recompute)
    return GpuKernels(precision, recompute)
