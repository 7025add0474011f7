"""Cuts the order of pairs into updates. An update depends on a cursor, never on the hardware."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from nmt.arrays import stable_order
from nmt.batching.batch import Batch, PackedRows, RowShape, Spans
from nmt.batching.mixture import Mixture
from nmt.batching.packing import pack, pack_in_order, spread_evenly
from nmt.batching.shapes import choose_shapes, shortest_shapes
from nmt.batching.shuffle import random_words

WINDOW = 16384  # pairs that are packed together
_SAMPLED_PLACES, _SAMPLED_UPDATES = 8, 16  # at each place
_PAIR_SHUFFLE, _ROW_SHUFFLE = 0, 1  # set a window's two random orders apart


class Cursor(NamedTuple):
    position: int = 0  # in the order of pairs: where the current window starts
    row: int = 0  # rows of that window that are used up


# An update's rows, the cursor after it, and the number of pairs that are done by then.
_Cut = tuple[PackedRows, Cursor, float]
Links = Callable[[PackedRows, RowShape], np.ndarray]  # gives `Batch.links`


@dataclass(frozen=True)
class PlannedUpdate:
    """An update's rows, by their lengths. Only `batch` reads tokens."""

    packed: PackedRows
    row_keys: np.ndarray  # [rows]: seeds each row's dropout masks
    shapes: tuple[RowShape, ...]  # the stream's
    links: Links | None
    next_cursor: Cursor
    passes: float  # done, once this update is

    @property
    def shape_indices(self) -> np.ndarray:
        """[rows]: the first of `shapes` that holds each row."""
        return shortest_shapes(*self.packed.lengths, self.shapes)

    def tokens(self, side: str) -> int:
        """The number of real tokens on the "source" or the "target" side."""
        return int(self.packed.pairs.entries[side].sum())

    def take(self, rows: slice | np.ndarray) -> "PlannedUpdate":
        return replace(self, packed=self.packed.take(rows), row_keys=self.row_keys[rows])

    def batch(self) -> Batch:
        """Reads the tokens, and lays all rows out in the shape of the longest."""
        shape = self.shapes[self.shape_indices.max()]
        batch = self.packed.batch(shape, self.row_keys)
        return batch._replace(links=self.links(self.packed, shape)) if self.links else batch


@dataclass(frozen=True)
class UpdateStream:
    """Updates that are counted in tokens take their rows from windows of packed pairs. One that is
    counted in pairs, as L-BFGS's is, is packed alone, so that it has exactly those pairs."""

    mixture: Mixture
    size: int  # of an update, in target tokens or in pairs
    by_tokens: bool
    passes: float | None = None
    packed: bool = True  # False gives each pair of an update of pairs its own row
    one_shape: bool = False
    links: Links | None = None  # for guided alignment

    def updates(self, cursor: Cursor) -> Iterator[PlannedUpdate]:
        mixture = self.mixture
        cuts = self._cut_by_tokens(cursor) if self.by_tokens else self._cut_by_pairs(cursor)
        for rows, next_cursor, pairs_done in cuts:
            row_keys = random_words(len(rows), mixture.seed, *cursor)
            passes = pairs_done / mixture.pairs_per_pass
            yield PlannedUpdate(rows, row_keys, self.shapes, self.links, next_cursor, passes)
            cursor = next_cursor

    @cached_property
    def shapes(self) -> tuple[RowShape, ...]:
        """Shortest first. A row has the first that holds it."""
        if self.one_shape or not self.packed:
            return (self.mixture.row_shape,)
        return choose_shapes(self.mixture)

    @property
    def shape(self) -> RowShape:
        """The shortest shape. Sizes are counted in its rows; a longer row counts as several."""
        return self.shapes[0]

    @property
    def end(self) -> int | None:
        """The position in the order of pairs at which the last pass ends."""
        return math.ceil(self.passes * self.mixture.pairs_per_pass) if self.passes else None

    def is_over(self, cursor: Cursor) -> bool:
        return self.end is not None and cursor.position >= self.end

    @cached_property
    def pairs_per_row(self) -> float:
        """Measured on the first window, so that it is the same on any machine."""
        if not self.packed:
            return 1
        rows, stop = self._window(0)
        return stop / (int(self._padded_lengths(rows).sum()) / self.shape.target)

    @property
    def rows_per_update(self) -> int:
        """Exact for updates of tokens; for updates of pairs, a number that is seldom passed."""
        if self.by_tokens:
            return math.ceil(self.size / self.shape.target)
        return self.rows_for_pairs(self.size)

    def rows_for_pairs(self, pairs: int) -> int:
        """A number of rows that nearly always holds that many pairs."""
        return min(pairs, math.ceil((pairs + math.sqrt(pairs)) / self.pairs_per_row))

    @property
    def pairs_per_update(self) -> float:
        if not self.by_tokens:
            return self.size
        if len(self.shapes) == 1:
            return self.rows_per_update * self.pairs_per_row
        # A long row may reach past the update's size.
        tokens = np.mean([self._padded_lengths(update.packed).sum() for update in self.sample])
        return float(tokens) / self.shape.target * self.pairs_per_row

    @cached_property
    def sample(self) -> list[PlannedUpdate]:
        """Some whole updates from all over the first pass, to tell what is usual."""
        endless, per_pass = replace(self, passes=None), self.mixture.pairs_per_pass
        pairs = self.size / (self.mixture.mean_length("target") if self.by_tokens else 1)
        count = min(_SAMPLED_UPDATES, math.ceil(WINDOW / 2 / pairs))
        step = max(math.ceil(per_pass / _SAMPLED_PLACES), math.ceil(pairs))
        starts = range(0, per_pass, step)
        return [update for s in starts for update in islice(endless.updates(Cursor(s)), count)]

    def _cut_by_tokens(self, cursor: Cursor) -> Iterator[_Cut]:
        """An update takes rows until their padded targets reach its size, across windows."""
        taken: list[PackedRows] = []
        missing = size = self.rows_per_update * self.shape.target
        while not self.is_over(cursor):
            start, used = cursor
            rows, stop = self._window(start)
            used = min(used, len(rows) - 1)  # a stored run's window may have had more rows
            cursor = Cursor(stop)
            totals = np.append(0, self._padded_lengths(rows).cumsum())
            while used < len(rows):
                end = min(int(totals.searchsorted(totals[used] + missing)), len(rows))
                taken.append(rows.take(slice(used, end)))
                missing -= int(totals[end] - totals[used])
                used = end
                after = cursor if used == len(rows) else Cursor(start, used)
                if missing <= 0 or self.is_over(after):
                    pairs_done = start + (stop - start) * used / len(rows)
                    yield PackedRows.joined(taken), after, pairs_done
                    taken, missing = [], size

    def _window(self, start: int) -> tuple[PackedRows, int]:
        """The rows of the window at `start`, and where it stops. None reaches into a new pass."""
        per_pass = self.mixture.pairs_per_pass
        stop = self._within_end(min(start + WINDOW, (start // per_pass + 1) * per_pass))
        pairs = self.mixture.pairs(start, stop)
        if not self.mixture.shuffle:
            return pack_in_order(pairs, self.shapes), stop
        order = stable_order(random_words(len(pairs), self.mixture.seed, start, _PAIR_SHUFFLE, 0))
        (rows,) = pack([pairs.take(order)], self.shapes)
        order = stable_order(random_words(len(rows), self.mixture.seed, start, _ROW_SHUFFLE, 0))
        return rows.take(spread_evenly(order, shortest_shapes(*rows.lengths, self.shapes))), stop

    def _cut_by_pairs(self, cursor: Cursor) -> Iterator[_Cut]:
        """Prepares a window's worth of updates at once, so that small ones share NumPy's calls."""
        at_once = max(WINDOW // self.size, 1)
        while not self.is_over(cursor):
            stop = self._within_end(cursor.position + at_once * self.size)
            bounds = [*range(cursor.position, stop, self.size), stop]
            updates = self._pack_each(self.mixture.pairs_between(bounds))
            for rows, end in zip(updates, bounds[1:], strict=True):
                yield rows, Cursor(end), end
            cursor = Cursor(stop)

    def _pack_each(self, updates: list[Spans]) -> list[PackedRows]:
        if not self.packed:
            return [PackedRows(pairs, np.ones(len(pairs), np.int64)) for pairs in updates]
        if self.size <= WINDOW:
            return pack(updates, self.shapes)
        (pairs,) = updates
        windows = (pairs.take(slice(s, s + WINDOW)) for s in range(0, len(pairs), WINDOW))
        return [PackedRows.joined([pack([window], self.shapes)[0] for window in windows])]

    def _padded_lengths(self, rows: PackedRows) -> np.ndarray:
        """[rows]: each row's length on the target side, with its padding."""
        lengths = np.array([shape.target for shape in self.shapes])
        return lengths[shortest_shapes(*rows.lengths, self.shapes)]

    def _within_end(self, position: int) -> int:
        return min(position, self.end or position)
