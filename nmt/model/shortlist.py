"""The pieces that a run trains with, out of a pretrained model's far larger vocabulary.

Training sees a model whose tables have only these rows, and so whose softmax is over them alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from nmt.batching.batch import Batch
from nmt.errors import RunError
from nmt.model.layout import Layout


@dataclass(frozen=True)
class Shortlist:
    ids: dict[str, list[int]]  # ascending, by side. One vocabulary for both has only "target"
    open_places: int = 0  # of the target's, for pieces that the starting model is yet to choose

    def of(self, side: str) -> np.ndarray:
        return np.array(self.ids.get(side, self.ids["target"]))

    def filled(self, merits: np.ndarray) -> "Shortlist":
        """Gives the open places to the unlisted pieces of highest `merits` [vocabulary]."""
        ranking = np.argsort(-merits, kind="stable")
        best = ranking[~np.isin(ranking, self.ids["target"])][: self.open_places]
        return Shortlist(self.ids | {"target": sorted(self.ids["target"] + best.tolist())})

    def rows(self, layout: Layout) -> dict[str, np.ndarray]:
        """The listed rows of each weight that has one for every piece."""
        return {name: self.of(side) for name, side in layout.tables.items()}

    def layout(self, whole: Layout) -> Layout:
        """The layout of the model that trains."""
        rows = self.rows(whole)
        renumbered = (
            added._replace(ids=tuple(rows[added.table].searchsorted(added.ids).tolist()))
            for added in whole.added_rows
        )
        return replace(
            whole,
            source_vocabulary_size=len(rows[whole.embedding("source")]),
            target_vocabulary_size=len(rows[whole.output_matrix]),
            added_rows=tuple(renumbered),
        )

    def renumbered(self, batch: Batch) -> Batch:
        """The batch with each piece's place in the list for its id."""
        source, target = self.of("source"), self.of("target")
        return batch._replace(
            source_ids=_places(source, batch.source_ids),
            target_ids=_places(target, batch.target_ids),
            labels=_places(target, batch.labels),
        )


def smoothing_within(smoothing: float, listed: int, vocabulary: int) -> float:
    """The label smoothing that keeps each listed piece's target in its usual ratio to the label's.

    The whole of `smoothing` would lift these few pieces further, and the unlisted ones with them.
    """
    on_listed = smoothing * (listed - 1) / (vocabulary - 1)
    return on_listed / (1 - smoothing + on_listed)


def _places(listed: np.ndarray, ids: np.ndarray) -> np.ndarray:
    places = listed.searchsorted(ids)
    if (listed.take(places, mode="clip") != ids).any():
        raise RunError("a pair has a piece that is not listed; set train.output_vocabulary: full")
    return places.astype(np.int32)
