"""The float32 values of the frozen weights that the model holds in fewer bits, for saving."""

import tempfile
import weakref
from pathlib import Path

import numpy as np

from nmt.model.layout import Shape


class Originals:
    """A nameless file, since the model or checkpoint that they came from may change or go."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)
        weakref.finalize(self, self._file.close)
        self._places: dict[str, tuple[int, Shape]] = {}

    def __setitem__(self, name: str, values: np.ndarray) -> None:
        self._places[name] = self._file.seek(0, 2), values.shape
        self._file.write(np.ravel(values).data)
        self._file.flush()

    def __getitem__(self, name: str) -> np.ndarray:
        start, shape = self._places[name]
        self._file.seek(start)
        self._file.readinto((values := np.empty(shape, np.float32)).data)
        return values
