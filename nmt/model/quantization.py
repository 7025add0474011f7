"""Frozen matrices held in fewer bytes: as bfloat16, or as int8 with a scale for each output."""

import math
from collections.abc import Collection, Iterator

import ml_dtypes
import numpy as np

from nmt.model.layout import Layout, Shape

SCALE = "_scale"  # ends the name of an int8 matrix's scales
_BLOCK = 2**22  # elements at a time, so that the largest matrix is not in memory several times


def narrow_names(layout: Layout, frozen: Collection[str], precision: str) -> set[str]:
    """Vectors and tables of positions are small, and stay as they are."""
    matrices = (n for n in layout.shapes if n.endswith("/kernel") or n.startswith("embeddings/"))
    return {name for name in matrices if name in frozen and precision != "float32"}


def held_bytes(layout: Layout, frozen: Collection[str], precision: str) -> int:
    """Of all the weights."""
    narrow, total = narrow_names(layout, frozen, precision), 0
    for name, shape in layout.shapes.items():
        if name not in narrow:
            total += 4 * math.prod(shape)
        elif precision == "bfloat16":
            total += 2 * math.prod(shape)
        else:
            total += math.prod(shape) + 4 * shape[1 - _input_axis(name)]
    return total


def narrowed(name: str, values: np.ndarray, precision: str) -> dict[str, np.ndarray]:
    """What stands for the matrix, by name. Each output's largest weight becomes 127."""
    if precision == "bfloat16":
        return {name: values.astype(ml_dtypes.bfloat16)}
    axis = _input_axis(name)
    largest = np.maximum(values.max(axis, keepdims=True), -values.min(axis, keepdims=True))
    scales = np.where(largest > 0, largest / np.float32(127), np.float32(1))
    steps, spread = np.empty(values.shape, np.int8), np.broadcast_to(scales, values.shape)
    for rows in row_blocks(values.shape):
        steps[rows] = np.rint(values[rows] / spread[rows])
    return {name: steps, name + SCALE: scales}


def row_blocks(shape: Shape) -> Iterator[slice]:
    rows = max(1, _BLOCK // shape[1])
    return (slice(start, start + rows) for start in range(0, shape[0], rows))


def _input_axis(name: str) -> int:
    """A layer's kernel is [inputs, outputs]; the other matrices have a row for each token."""
    return 0 if "/layer_" in name else 1


quantized_names = narrow_names
