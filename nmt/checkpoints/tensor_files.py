"""Tensors that are made and written one at a time, so that a model is never in memory twice."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

_KINDS = {"f": "F", "i": "I", "u": "U"}
_ENTRY_BYTES = 256  # more than a tensor's type, shape and place take in the header


class LazyTensors(Mapping[str, np.ndarray]):
    """Calls `read` whenever a tensor is asked for, and keeps none."""

    def __init__(self, names: Mapping[str, object], read: Callable[[str], np.ndarray]) -> None:
        self._names, self._read = names, read

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(name)
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def write_safetensors(
    path: Path, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None = None
) -> None:
    """Writes one tensor at a time, where the library's writer needs all of them in memory.

    The format lets spaces pad its header, so room is left for it, and it is written last.
    """
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    room = len(json.dumps([header, *tensors])) // 8 * 8 + _ENTRY_BYTES * (len(tensors) + 1)
    with open(path, "wb") as file:
        end = 0
        file.seek(8 + room)
        for name in sorted(tensors):
            values = tensors[name]
            kind = values.dtype.kind
            header[name] = {
                "dtype": "BOOL" if kind == "b" else f"{_KINDS[kind]}{8 * values.itemsize}",
                "shape": values.shape,
                "data_offsets": [end, end + values.nbytes],
            }
            end += values.nbytes
            file.write(np.ravel(values).data)
            del values  # before the next is made
        file.seek(0)
        file.write(room.to_bytes(8, "little") + json.dumps(header).encode().ljust(room))
