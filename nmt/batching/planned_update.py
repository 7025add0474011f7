"""An update of which no token has been read, so that a worker pays only for its own rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nmt.batching.batch import Batch, RowShape, _lay_out, with_links
from nmt.batching.links import link_matrices
from nmt.batching.spans import PackedRows

if TYPE_CHECKING:
    from nmt.batching.updates import Cursor


@dataclass(frozen=True)
class PlannedUpdate:
    """Its methods mean what `Update`'s do."""

    packed: PackedRows
    row_keys: np.ndarray
    next_cursor: "Cursor"
    passes: float
    has_links: bool = False

    def tokens(self, side: str) -> int:
        return int(self.packed.pairs.entries[side].sum())

    def part(self, rows: slice | np.ndarray) -> "PlannedUpdate":
        return replace(self, packed=self.packed.take(rows), row_keys=self.row_keys[rows])

    def _lengths(self) -> tuple[np.ndarray, np.ndarray]:
        return self.packed.lengths

    def _weight(self, of_tokens: bool) -> float:
        pairs = self.packed.pairs
        return float((pairs.weights * (pairs.targets if of_tokens else 1)).sum(dtype=np.float64))

    def _in_shape(self, shape: RowShape) -> Batch:
        pairs, counts = self.packed.pairs, self.packed.counts
        columns = pairs.sources, pairs.targets, pairs.weights
        batch = _lay_out(pairs.ids(), *columns, counts, shape, self.row_keys)
        return with_links(batch, link_matrices(self.packed, shape)) if self.has_links else batch
