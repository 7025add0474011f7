"""The rows of tokens that are new to a trained model.

They are weights of their own, which stand in for those rows of a table. So they train while the
table is frozen or quantized, which then needs no gradient and no optimizer state; and they train at
a pace that suits a row that starts from a guess.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmt.config.model import Architecture
from nmt.model.family import family_name

PACE = 4  # how many times larger their steps are than those of other weights


class AddedRows(NamedTuple):
    table: str
    ids: tuple[int, ...]
    scale: float  # the rows are the weight times this; a power of two, so that nothing is rounded

    @classmethod
    def of(cls, table: str, ids: Sequence[int], architecture: Architecture) -> "AddedRows":
        # T5's embeddings are hundreds of times larger than any step of Adam's.
        is_large = family_name(architecture) == "t5" and table.startswith("embeddings/")
        return cls(table, tuple(ids), PACE * 128 if is_large else PACE)

    @property
    def name(self) -> str:
        return f"{self.table}_added"

    def taken_from(self, table: np.ndarray) -> np.ndarray:
        """The weight [ids, width] that gives these rows of `table`."""
        return table[list(self.ids)] / np.float32(self.scale)

    def written_into(self, table: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
        """A copy of `table` [vocabulary, width], with the rows that `weight` gives."""
        table = table.copy()
        table[list(self.ids)] = weight * np.float32(self.scale)
        return table

    def places(self, size: int) -> np.ndarray:
        """For each of the table's rows, its place among these, or -1."""
        places = np.full(size, -1, np.int32)
        places[list(self.ids)] = np.arange(len(self.ids))
        return places
