"""Packs pairs into rows by their lengths alone, so that little of a batch is padding.

All arithmetic is on integers, so every machine makes the same rows. Stored cursors point into
these rows: any change to them, or to the choice of shapes, needs a migration of checkpoints.
"""

from collections.abc import Sequence

import numpy as np

from nmt.arrays import firsts, runs, stable_order
from nmt.batching.batch import PackedRows, RowShape, Spans
from nmt.batching.shapes import shortest_shapes

_BITS = 20  # of a length, in a sort key
_MASK = 2**_BITS - 1
_SLACK = 2  # the waste that a full row may have, where a target token counts twice


def pack(groups: Sequence[Spans], shapes: Sequence[RowShape]) -> list[PackedRows]:
    """Packs each group of pairs as it would be alone. Groups only share the calls into NumPy."""
    sizes = np.array([len(pairs) for pairs in groups])
    sources = np.concatenate([pairs.sources for pairs in groups])
    targets = np.concatenate([pairs.targets for pairs in groups])
    table = _Table(sizes, sources, targets)
    needs = shortest_shapes(sources, targets, shapes)
    # Long pairs share rows with each other first. Shorter ones then take the room that is left.
    for index in reversed(range(len(shapes))):
        pairs = np.flatnonzero(needs == index)
        if len(pairs):
            _Packer(table, pairs, shapes[index]).run()
    order = stable_order(table.row_of)
    counts = np.bincount(table.row_of, minlength=len(sources))
    packed = []
    for group, start in zip(groups, firsts(sizes).tolist(), strict=True):
        own = slice(start, start + len(group))
        packed.append(PackedRows(group.take(order[own] - start), counts[own][counts[own] > 0]))
    return packed


def pack_in_order(pairs: Spans, shapes: Sequence[RowShape]) -> PackedRows:
    """Keeps the pairs' order. A row grows to a longer shape only for a pair that needs it."""
    source_totals = np.append(0, pairs.sources.cumsum())
    target_totals = np.append(0, pairs.targets.cumsum())
    needs = np.append(shortest_shapes(pairs.sources, pairs.targets, shapes), -1)
    ends = starts = np.arange(len(pairs))  # of the row that would start at each pair
    for index, shape in enumerate(shapes):
        source_end = source_totals.searchsorted(source_totals[:-1] + shape.source, "right") - 1
        target_end = target_totals.searchsorted(target_totals[:-1] + shape.target, "right") - 1
        ends = np.where(needs[ends] == index, np.minimum(source_end, target_end), ends)
    end_from = np.maximum(ends, starts + 1).tolist()
    bounds = [0]
    while bounds[-1] < len(end_from):
        bounds.append(end_from[bounds[-1]])
    return PackedRows(pairs, np.diff(bounds))


def spread_evenly(order: np.ndarray, shape_indices: np.ndarray) -> np.ndarray:
    """Interleaves each shape's rows, in their `order`, so that all updates get about as many.

    Both arguments and the result are [rows].
    """
    shape_indices = shape_indices[order]
    places = np.empty(len(order), np.int64)
    for index in np.flatnonzero(np.bincount(shape_indices)):
        rows = np.flatnonzero(shape_indices == index)
        # The first stays about where the shuffle put it, or a lone row would always lead.
        places[rows] = (np.arange(len(rows)) * len(order) + rows[0] * len(rows)) // len(rows)
    return order[np.argsort(places % len(order), kind="stable")]


class _Table:
    """Arrays of [pairs], over all groups. A row has the index of the pair that opened it."""

    def __init__(self, sizes: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
        self.groups, self.sources, self.targets = len(sizes), sources, targets
        self.group = np.arange(len(sizes)).repeat(sizes)
        self.place = runs(0, sizes)  # in its group
        self.row_of = np.full(len(sources), -1)
        self.source_room, self.target_room = np.zeros((2, len(sources)), np.int64)

    def totals(self, items: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """[groups]: the number of a group's pairs or rows among `items`, or their values' sum."""
        return np.bincount(self.group[items], values, self.groups).astype(np.int64)


class _Packer:
    """Puts `pairs` into the table's rows, and into new ones of `shape`.

    It works in rounds of whole-array operations, in which many rows take one pair each. A row
    opens with the longest pair left, and takes pairs that keep its sides level until one fills it.
    Waiting pairs are sorted by group, target length and source length, so bisection finds a fit.
    """

    def __init__(self, table: _Table, pairs: np.ndarray, shape: RowShape) -> None:
        self.table, self.shape, self.round = table, shape, 0
        keys = _key(table.group[pairs], table.targets[pairs], table.sources[pairs])
        order = np.argsort(keys, kind="stable")
        self.keys, self.pairs = keys[order], pairs[order]  # those that wait
        self.tokens = table.totals(pairs, table.targets[pairs])  # that wait, in each group
        self.borders = _key(np.arange(table.groups + 1), 0, 0)  # the keys between groups
        self.rows = np.flatnonzero(table.target_room)  # those that are open
        self.longest = table.target_room.copy()  # no longer target is left that fits the row

        # Room for less than a short pair, at the 20th percentile, is hard to use.
        bounds = self.keys.searchsorted(self.borders)
        first = np.minimum(bounds[:-1], len(keys) - 1)
        short = first + np.diff(bounds) // 5
        by_source = _source(np.sort(_key(table.group[pairs], 0, table.sources[pairs])))
        self.least_source, self.usable_source = by_source[first], by_source[short]
        self.usable_target = table.targets[self.pairs[short]]

    def run(self) -> None:
        while len(self.keys):
            self.round += 1
            self._open_rows()
            if len(self.keys):
                self._assign(*self._choose_pairs())
                self._close_rows()

    def _open_rows(self) -> None:
        """Opens rows for half of what waits, so that the other half is there to choose from."""
        table, length = self.table, self.shape.target
        rows = table.totals(self.rows)
        room = table.totals(self.rows, self.longest[self.rows])
        counts = np.minimum(-(-self.tokens // (2 * length)) - rows, (self.tokens - room) // length)
        counts = np.maximum(counts, (rows == 0) & (self.tokens > 0))
        if counts.any():
            places = runs(self.keys.searchsorted(self.borders[1:]) - counts, counts)
            new = self.pairs[places]
            table.source_room[new], table.target_room[new] = self.shape
            self._put(places, new)
            self.rows = np.concatenate([self.rows, new])

    def _choose_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the open rows that some waiting pair fits, and the place of one such for each."""
        table, keys, rows = self.table, self.keys, self.rows
        group, source_room, longest = table.group[rows], table.source_room[rows], self.longest[rows]
        first = keys.searchsorted(self.borders)[group]

        # The first choice is the largest pair that fits, if it fills the row.
        best = keys.searchsorted(_key(group, longest, source_room), "right") - 1
        exists, source, target = best >= first, _source(keys[best]), _target(keys[best])
        fits = exists & (source <= source_room)
        fills = fits & (source_room - source + 2 * (longest - target) <= _SLACK)

        # The second: any target length that leaves usable room, with the source that levels it.
        limit = np.maximum(longest - self.usable_target[group] + 1, 0)
        choices = keys.searchsorted(_key(group, limit, 0)) - first
        draw = (table.place[rows] * 40503 + self.round * 25033) & 0xFFFF  # a 16-bit hash
        length = _target(keys.take(first + (choices * draw >> 16), mode="clip"))
        level = source_room - (longest - length) * self.shape.source // self.shape.target
        other = keys.searchsorted(_key(group, length, np.maximum(level, 0)), "right") - 1
        is_below = (other < first) | (_target(keys[other]) != length)
        other = np.minimum(other + is_below, len(keys) - 1)
        takes_other = ~fills & (choices > 0) & (source_room >= 2 * self.usable_source[group])
        takes_other &= _source(keys[other]) <= source_room

        has_pair = takes_other | fits
        self.longest[rows] = np.where(has_pair, longest, target * exists)
        return rows[has_pair], np.where(takes_other, other, best)[has_pair]

    def _assign(self, rows: np.ndarray, chosen: np.ndarray) -> None:
        """Rows that chose the same pair get its neighbours, while that target length lasts."""
        order = stable_order(chosen)
        rows, chosen, turn = rows[order], chosen[order], np.arange(len(rows))
        lengths = self.keys[chosen] >> _BITS  # with their groups
        first = self.keys.searchsorted(lengths << _BITS)
        apart = (first << 32) - turn  # keeps each length's queue to itself
        places = np.minimum.accumulate((chosen + apart)[::-1])[::-1] - apart
        places = np.maximum(places, first + turn - first.searchsorted(first))
        found = self.keys.take(places, mode="clip")
        fits = (places < len(self.keys)) & (found >> _BITS == lengths)
        fits &= _source(found) <= self.table.source_room[rows]
        self._put(places[fits], rows[fits])

    def _close_rows(self) -> None:
        """Closes the rows that no waiting pair fits."""
        table, rows = self.table, self.rows
        if len(self.keys):
            group = table.group[rows]
            shortest = self.keys.take(self.keys.searchsorted(self.borders), mode="clip")[group]
            is_open = (self.tokens[group] > 0) & (self.longest[rows] >= _target(shortest))
            self.rows = rows[is_open & (table.source_room[rows] >= self.least_source[group])]

    def _put(self, places: np.ndarray, rows: np.ndarray) -> None:
        """Moves the waiting pairs at `places` into `rows`, one into each."""
        table, pairs = self.table, self.pairs[places]
        table.row_of[pairs] = rows
        table.source_room[rows] -= table.sources[pairs]
        table.target_room[rows] -= table.targets[pairs]
        self.longest[rows] = table.target_room[rows]
        self.tokens -= table.totals(pairs, table.targets[pairs])
        waits = np.ones(len(self.keys), bool)
        waits[places] = False
        self.keys, self.pairs = self.keys[waits], self.pairs[waits]


def _key(group: np.ndarray, target: np.ndarray | int, source: np.ndarray | int) -> np.ndarray:
    return (group << _BITS | target) << _BITS | source


def _target(key: np.ndarray) -> np.ndarray:
    return key >> _BITS & _MASK


def _source(key: np.ndarray) -> np.ndarray:
    return key & _MASK
