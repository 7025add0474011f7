"""How a part of the model finds its weights and its dropout masks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import tensorflow as tf

from nmt.model.dropout import site_salt


@dataclass(frozen=True)
class Scope:
    """A place in the model: `scope / "query"` goes deeper, and `scope["kernel"]` is a weight."""

    weights: Mapping[str, tf.Tensor]  # by their full names
    trained: frozenset[str]  # the names of those that are not frozen
    lora_scale: float
    row_keys: tf.Tensor | None  # [rows], the seeds of the dropout masks; None turns dropout off
    path: str = ""
    salt: Callable[[str], int | tf.Tensor] = site_salt  # of a dropout site's full name

    def __truediv__(self, name: str) -> "Scope":
        return replace(self, path=f"{self.path}{name}/")

    def __getitem__(self, name: str) -> tf.Tensor:
        return self.weights[self.path + name]

    def __contains__(self, name: str) -> bool:
        return self.path + name in self.weights

    def get(self, name: str) -> tf.Tensor | None:
        return self.weights.get(self.path + name)

    def own_weights(self) -> dict[str, tf.Tensor]:
        """The weights at or below this place, by their full names."""
        return {name: w for name, w in self.weights.items() if name.startswith(self.path)}

    def without_dropout_if_frozen(self) -> "Scope":
        is_trained = any(name.startswith(self.path) for name in self.trained)
        return self if is_trained else replace(self, row_keys=None)
