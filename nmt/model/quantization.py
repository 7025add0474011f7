"""Frozen matrices held in fewer bytes: as bfloat16, or as int8 with a scale for each output."""

import math
from collections.abc import Collection, Iterator

import ml_dtypes
import numpy as np

from nmt.model.layout import Layout, Shape

SCALE = "_scale"  # ends the name of an int8 matrix's scales
_BLOCK = 2**22  # elements at a time, so that the largest matrix is not in memory several times


def quantized_names(layout: Layout, frozen: Collection[str], precision: str) -> set[str]:
    """The frozen matrices. Vectors and tables of positions are small, and stay in float32."""
    if precision == "float32":
        return set()
    matrices = (n for n in layout.shapes if n.endswith("/kernel") or n.startswith("embeddings/"))
    return {name for name in matrices if name in frozen}


def held_bytes(layout: Layout, frozen: Collection[str], precision: str) -> int:
    """The bytes of all the weights, with the frozen matrices in `precision`."""
    quantized, total = quantized_names(layout, frozen, precision), 0
    for name, shape in layout.shapes.items():
        if name not in quantized:
            total += 4 * math.prod(shape)
        elif precision == "bfloat16":
            total += 2 * math.prod(shape)
        else:
            total += math.prod(shape) + 4 * shape[1 - _input_axis(name)]
    return total


def quantize(name: str, values: np.ndarray, precision: str) -> dict[str, np.ndarray]:
    """The arrays to hold instead of a matrix, by name. Each output's largest int8 is ±127."""
    if precision == "bfloat16":
        return {name: values.astype(ml_dtypes.bfloat16)}
    axis = _input_axis(name)
    largest = np.maximum(values.max(axis, keepdims=True), -values.min(axis, keepdims=True))
    scales = np.where(largest > 0, largest / np.float32(127), np.float32(1))
    integers, divisors = np.empty(values.shape, np.int8), np.broadcast_to(scales, values.shape)
    for rows in row_blocks(values.shape):
        integers[rows] = np.rint(values[rows] / divisors[rows])
    return {name: integers, name + SCALE: scales}


def row_blocks(shape: Shape) -> Iterator[slice]:
    """Cuts a matrix's rows into blocks of a few million elements."""
    rows = max(1, _BLOCK // math.prod(shape[1:]))
    return (slice(start, start + rows) for start in range(0, shape[0], rows))


def _input_axis(name: str) -> int:
    """A layer's kernel is [inputs, outputs]; the other matrices have a row for each token."""
    return 0 if "/layer_" in name else 1
