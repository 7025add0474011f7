"""Cuts the order of pairs into updates. An update depends on a cursor, never on the hardware."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from nmt.arrays import stable_order
from nmt.batching.batch import Batch, Example, RowShape, with_links
from nmt.batching.mixture import Mixture
from nmt.batching.packing import _bounds_in_order, shortest_shapes
from nmt.batching.planned_update import PlannedUpdate
from nmt.batching.rounds import pack_in_rounds
from nmt.batching.shapes import choose_shapes, spread_evenly
from nmt.batching.shuffle import random_words
from nmt.batching.spans import PackedRows, Spans

WINDOW = 16384  # pairs that are packed together
_SAMPLED_PLACES, _SAMPLED_UPDATES = 8, 16  # at each place

Rows = list[list[Example]]


class Cursor(NamedTuple):
    position: int = 0  # in the order of pairs: where the current window starts
    row: int = 0  # rows of that window that are used up


class Update(NamedTuple):
    rows: Batch
    next_cursor: Cursor
    passes: float  # done, once this update is

    def tokens(self, side: str) -> int:
        return int(np.count_nonzero(getattr(self.rows, f"{side}_segments")))

    def part(self, rows: slice | np.ndarray) -> "Update":
        return self._replace(rows=type(self.rows)._make(array[rows] for array in self.rows))

    def joined(self, parts: Sequence["Update"]) -> "Update":
        arrays = zip(*(part.rows for part in parts), strict=True)
        return self._replace(rows=type(self.rows)._make(map(np.concatenate, arrays)))

    def micro_batches(self, capacity: int) -> Iterator[Batch]:
        """Batches of one shape. Spare rows repeat a real one, and weigh nothing."""
        count = len(self.rows.weights)
        for start in range(0, count, capacity):
            places = np.arange(start, start + capacity)
            batch = self.part(np.minimum(places, count - 1)).rows
            batch.weights[places >= count] = 0
            yield batch

    # The learner takes an update or its draft, through these three.

    def _lengths(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows
        return np.count_nonzero(rows.source_segments, 1), np.count_nonzero(rows.target_segments, 1)

    def _weight(self, of_tokens: bool) -> float:
        rows = self.rows
        return (rows.weights if of_tokens else rows.weights[rows.target_positions == 0]).sum()

    def _in_shape(self, shape: RowShape) -> Batch:
        source, target = map(max, shape, map(max, self._lengths()))
        sources = (array[:, :source] for array in self.rows[:3])
        targets = (array[:, :target] for array in self.rows[3:8])
        batch, links = (
            Batch._make([*sources, *targets, self.rows.row_keys]),
            getattr(self.rows, "links", None),
        )
        return batch if links is None else with_links(batch, links[:, :target, :source])


@dataclass(frozen=True)
class UpdateStream:
    mixture: Mixture
    size: int  # of an update, in target tokens or in pairs
    by_tokens: bool
    passes: float | None = None
    packed: bool = True  # False gives each pair of an update of pairs its own row
    one_shape: bool = False

    @cached_property
    def shapes(self) -> tuple[RowShape, ...]:
        """Shortest first. A row has the first that holds it."""
        if self.one_shape or not self.packed:
            return (self.mixture.row_shape,)
        return choose_shapes(self.mixture)

    @property
    def shape(self) -> RowShape:
        """Sizes are counted in rows of this shape, of which a longer row makes several."""
        return self.shapes[0]

    @property
    def end(self) -> int | None:
        return math.ceil(self.passes * self.mixture.pairs_per_pass) if self.passes else None

    @cached_property
    def pairs_per_row(self) -> float:
        """Measured on the first window, so that it is the same on any machine."""
        if not self.packed:
            return 1
        rows, stop = self._window(0)
        return stop / (int(self._places(rows).sum()) / self.shape.target)

    @property
    def rows_per_update(self) -> int:
        """Exact for updates of tokens; for updates of pairs, a number that is seldom passed."""
        if self.by_tokens:
            return math.ceil(self.size / self.shape.target)
        return self.rows_for_pairs(self.size)

    def rows_for_pairs(self, pairs: int) -> int:
        return min(pairs, math.ceil((pairs + math.sqrt(pairs)) / self.pairs_per_row))

    @property
    def pairs_per_update(self) -> float:
        if not self.by_tokens:
            return self.size
        if len(self.shapes) == 1:
            return self.rows_per_update * self.pairs_per_row
        # A long row may reach past the update's size.
        places = np.mean([self._places(draft.packed).sum() for draft in self._sample])
        return float(places) / self.shape.target * self.pairs_per_row

    def is_over(self, cursor: Cursor) -> bool:
        return self.end is not None and cursor.position >= self.end

    def updates(self, cursor: Cursor) -> Iterator[Update]:
        """Each as one batch, in the shape of its longest row."""
        for draft in self._drafts(cursor):
            shape = self.shapes[shortest_shapes(*draft._lengths(), self.shapes).max()]
            yield Update(draft._in_shape(shape), draft.next_cursor, draft.passes)

    def _drafts(self, cursor: Cursor) -> Iterator[PlannedUpdate]:
        cuts = self._by_rows(cursor) if self.by_tokens else self._by_pairs(cursor)
        for rows, next_cursor, pairs_done in cuts:
            row_keys = random_words(len(rows), self.mixture.seed, *cursor)
            passes = pairs_done / self.mixture.pairs_per_pass
            yield PlannedUpdate(rows, row_keys, next_cursor, passes, self.mixture._has_links)
            cursor = next_cursor

    @cached_property
    def _sample(self) -> list[PlannedUpdate]:
        """Some whole updates from all over the first pass, to tell what is usual."""
        endless, per_pass = replace(self, passes=None), self.mixture.pairs_per_pass
        pairs = self.size / (self.mixture.mean_length("target") if self.by_tokens else 1)
        count = min(_SAMPLED_UPDATES, math.ceil(WINDOW / 2 / pairs))
        step = max(math.ceil(per_pass / _SAMPLED_PLACES), math.ceil(pairs))
        starts = range(0, per_pass, step)
        return [draft for s in starts for draft in islice(endless._drafts(Cursor(s)), count)]

    def _by_pairs(self, cursor: Cursor) -> Iterator[tuple[PackedRows, Cursor, float]]:
        """Each update is packed by itself. Small ones share the calls into NumPy."""
        size, window = self.size, WINDOW
        while not self.is_over(cursor):
            stop = self._within_end(cursor.position + max(window // size, 1) * size)
            bounds, cursor = [*range(cursor.position, stop, size), stop], Cursor(stop)
            updates = self.mixture._stretches(bounds)
            if not self.packed:
                packed = [PackedRows(pairs, np.ones(len(pairs), np.int64)) for pairs in updates]
            elif size <= window:
                packed = self._pack(updates)
            else:
                cuts = pairwise(range(0, len(updates[0]) + window, window))
                parts = [self._pack([updates[0].take(slice(*cut))])[0] for cut in cuts]
                packed = [PackedRows.joined(parts)]
            for rows, done in zip(packed, bounds[1:], strict=True):
                yield rows, Cursor(done), done

    def _by_rows(self, cursor: Cursor) -> Iterator[tuple[PackedRows, Cursor, float]]:
        """An update takes rows until they have its number of places for target tokens."""
        taken: list[PackedRows] = []
        wanted = size = self.rows_per_update * self.shape.target
        while not self.is_over(cursor):
            start, used = cursor
            rows, stop = self._window(start)
            cursor, totals = Cursor(stop), np.append(0, self._places(rows).cumsum())
            while used < len(rows):
                count = min(int(totals.searchsorted(totals[used] + wanted)), len(rows))
                taken.append(rows.take(slice(used, count)))
                wanted, used = wanted - int(totals[count] - totals[used]), count
                after = cursor if count == len(rows) else Cursor(start, count)
                if wanted <= 0 or self.is_over(after):
                    done = start + (stop - start) * count / len(rows)
                    yield PackedRows.joined(taken), after, done
                    taken, wanted = [], size

    def _window(self, start: int) -> tuple[PackedRows, int]:
        """The rows of the window at `start`, and where it stops. None reaches into a new pass."""
        per_pass = self.mixture.pairs_per_pass
        stop = self._within_end(min(start + WINDOW, (start // per_pass + 1) * per_pass))
        (pairs,) = self.mixture._stretches([start, stop])
        if not self.mixture.shuffle:
            return PackedRows(pairs, np.diff(_bounds_in_order(pairs, self.shapes))), stop
        (rows,) = self._pack([pairs.take(self._shuffle(len(pairs), start, 0))])
        shapes = shortest_shapes(*rows.lengths, self.shapes)
        return rows.take(spread_evenly(self._shuffle(len(rows), start, 1), shapes)), stop

    def _pack(self, groups: Sequence[Spans]) -> list[PackedRows]:
        return pack_in_rounds(groups, self.shapes)

    def _places(self, rows: PackedRows) -> np.ndarray:
        """Each row's length on the target side, with its padding."""
        return np.array(self.shapes)[shortest_shapes(*rows.lengths, self.shapes), 1]

    def _shuffle(self, count: int, start: int, purpose: int) -> np.ndarray:
        return stable_order(random_words(count, self.mixture.seed, start, purpose, 0))

    def _within_end(self, position: int) -> int:
        return min(position, self.end or position)
