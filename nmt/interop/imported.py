"""Another toolkit's tensors, seen through a table of names as one of our models."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmt.checkpoints.stored_model import StoredModel
from nmt.config.model import Architecture
from nmt.errors import UserError
from nmt.model.layout import Layout, Shape
from nmt.tokens.codec import Codec

Renames = tuple[tuple[str, str], ...]  # a pattern and its replacement, applied in turn


class ForeignTensors(NamedTuple):
    shapes: Mapping[str, Shape]
    read: Callable[[str], np.ndarray]


@dataclass(frozen=True)
class Naming:
    """How a toolkit names and lays out our weights."""

    renames: Renames
    transposed: str  # matches our names of the matrices that it holds the other way round

    def name(self, ours: str) -> str:
        """Their name for our weight."""
        for pattern, replacement in self.renames:
            ours = re.sub(pattern, replacement, ours)
        return ours

    def oriented(self, ours: str, values: np.ndarray) -> np.ndarray:
        """Transposes the weight if they hold it so: from their layout to ours, or back."""
        return np.ascontiguousarray(values.T if re.search(self.transposed, ours) else values)

    def shapes(self, layout: Layout) -> dict[str, Shape]:
        """The shapes of their tensors. They have key biases, which softmax cancels and we omit."""
        shapes = layout.shapes
        for name in [name for name in shapes if name.endswith("/query/bias")]:
            shapes[name.replace("/query/", "/key/")] = shapes[name]
        return {
            self.name(name): shape[::-1] if re.search(self.transposed, name) else shape
            for name, shape in shapes.items()
        }


@dataclass
class Imported(StoredModel):
    """Reads each tensor when it is asked for. Making one checks all names and shapes."""

    path: Path
    architecture: Architecture
    codec: Codec
    tensors: ForeignTensors
    naming: Naming
    accounted_for: Collection[str] = ()  # tensors that repeat another, or follow from a formula
    exported_settings: dict[str, Any] | None = None  # if one of our runs exported it

    def __post_init__(self) -> None:
        wanted, found = self.naming.shapes(self.layout), self.tensors.shapes
        faults = [f"{name} is missing" for name in wanted if name not in found]
        faults += [
            f"{name} has shape {list(found[name])}, not {list(shape)}"
            for name, shape in wanted.items()
            if found.get(name, shape) != shape
        ]
        known = {*wanted, *self.accounted_for}
        faults += [f"{name} has no place in the model" for name in found if name not in known]
        if faults:
            more = f"; and {len(faults) - 4} more" if len(faults) > 4 else ""
            raise UserError(
                f"{self.path}: {'; '.join(faults[:4])}{more}. The weights must be those of a whole "
                "Transformer, with the config and the vocabulary that it was trained with"
            )

    @property
    def settings(self) -> dict[str, Any]:
        return self.exported_settings or super().settings

    def weight(self, name: str, shape: Shape) -> np.ndarray:
        values = self.tensors.read(self.naming.name(name)).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise UserError(f"{self.path}: {self.naming.name(name)} is not finite; fetch it again")
        return self.naming.oriented(name, values)
