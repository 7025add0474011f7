"""How a part of the model finds its weights, its dropout masks and its tensors' sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import tensorflow as tf
from tensorflow import Tensor

from nmt.model.dropout import site_salt


@dataclass(frozen=True)
class Scope:
    """A place in the model: `scope / "query"` goes deeper, and `scope["kernel"]` is a weight."""

    weights: Mapping[str, Tensor]  # by their full names
    trained: frozenset[str]  # the names of those that are not frozen
    lora_scale: float
    row_keys: Tensor | None  # [rows], the seeds of the dropout masks; None turns dropout off
    path: str = ""
    salt: Callable[[str], int | Tensor] = site_salt  # of a dropout site's full name

    def __truediv__(self, name: str) -> "Scope":
        return replace(self, path=f"{self.path}{name}/")

    def __getitem__(self, name: str) -> Tensor:
        return self.weights[self.path + name]

    def __contains__(self, name: str) -> bool:
        return self.path + name in self.weights

    def get(self, name: str) -> Tensor | None:
        return self.weights.get(self.path + name)

    def own_weights(self) -> dict[str, Tensor]:
        """The weights at or below this place, by their full names."""
        return {name: w for name, w in self.weights.items() if name.startswith(self.path)}

    def without_dropout_if_frozen(self) -> "Scope":
        is_trained = any(name.startswith(self.path) for name in self.trained)
        return self if is_trained else replace(self, row_keys=None)


def size_of(values: Tensor, axis: int) -> Tensor | int:
    """The length of an axis: a number if it is known before the graph runs, or else a tensor."""
    return values.shape[axis] or tf.shape(values)[axis]


def reshape_tokens(values: Tensor, *shape: int) -> Tensor:
    """[rows, length, ...] to [rows, length, *shape]."""
    return tf.reshape(values, [size_of(values, 0), size_of(values, 1), *shape])
