"""What a run can start from, translate with or export, wherever it is kept."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nmt.config.model import Architecture
from nmt.model.layout import Layout, Shape
from nmt.tokens.codec import Codec


class StoredModel(ABC):
    path: Path
    architecture: Architecture
    codec: Codec
    step: int = 0
    hub_name: str | None = None  # NAME@COMMIT of the Hugging Face model that its weights began as
    untrained: Mapping[str, list[int]] = {}  # the ids of each side that `update_vocab` has added

    @property
    def layout(self) -> Layout:
        return Layout(self.architecture, self.codec.source.size, self.codec.target.size)

    @property
    def settings(self) -> dict[str, Any]:
        """The resolved config of the run that made it, as plain data."""
        return {"data": {}}

    @abstractmethod
    def weight(self, name: str, shape: Shape) -> np.ndarray: ...

    def weights(self) -> dict[str, np.ndarray]:
        return {name: self.weight(name, shape) for name, shape in self.layout.shapes.items()}


@dataclass
class ModelInMemory(StoredModel):
    path: Path
    architecture: Architecture
    codec: Codec
    tensors: Mapping[str, np.ndarray]
    step: int = 0
    hub_name: str | None = None

    def weight(self, name: str, shape: Shape) -> np.ndarray:
        return self.tensors[name]
