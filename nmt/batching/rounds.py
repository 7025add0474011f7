"""Packs pairs by their lengths, with whole-array operations: in a round, many rows take one each.

A row opens with the longest pair left. It takes pairs that keep its two sides level, until one
fills it. All arithmetic is on integers, so every machine makes the same rows.
"""

from collections.abc import Sequence

import numpy as np

from nmt.arrays import firsts, runs, stable_order
from nmt.batching.batch import RowShape
from nmt.batching.packing import shortest_shapes
from nmt.batching.spans import PackedRows, Spans

_BITS = 20  # of a length, in a key
_MASK = 2**_BITS - 1
_SLACK = 2  # the waste that a full row may have, where a target token counts twice


def pack_in_rounds(groups: Sequence[Spans], shapes: Sequence[RowShape]) -> list[PackedRows]:
    """Groups share no row, and have no effect on each other."""
    sizes = np.array([len(pairs) for pairs in groups])
    sources = np.concatenate([pairs.sources for pairs in groups])
    targets = np.concatenate([pairs.targets for pairs in groups])
    table = _Table(sizes, sources, targets)
    needs = shortest_shapes(sources, targets, shapes)
    # Long pairs share rows with each other first. Shorter ones then take the room that is left.
    for number in reversed(range(len(shapes))):
        if len(pairs := np.flatnonzero(needs == number)):
            _Rounds(table, pairs, shapes[number]).play()
    order, counts = stable_order(table.row_of), np.bincount(table.row_of, minlength=len(sources))
    packed = []
    for group, start in zip(groups, firsts(sizes).tolist(), strict=True):
        own = slice(start, start + len(group))
        packed.append(PackedRows(group.take(order[own] - start), counts[own][counts[own] > 0]))
    return packed


class _Table:
    """What is known of each pair. A row goes by the number of the pair that opened it."""

    def __init__(self, sizes: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
        self.groups, self.sources, self.targets = len(sizes), sources, targets
        self.group, self.place = np.arange(len(sizes)).repeat(sizes), runs(0, sizes)
        self.row_of = np.full(len(sources), -1)
        self.source_room, self.target_room = np.zeros((2, len(sources)), np.int64)

    def put(self, pairs: np.ndarray, rows: np.ndarray) -> None:
        self.row_of[pairs] = rows
        self.source_room[rows] -= self.sources[pairs]
        self.target_room[rows] -= self.targets[pairs]

    def totals(self, items: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """For each group, the number of its pairs or rows among `items`, or their values' sum."""
        return np.bincount(self.group[items], values, self.groups).astype(np.int64)


class _Rounds:
    """Puts `pairs` into the rows that there are, and into new ones of `shape`."""

    def __init__(self, table: _Table, pairs: np.ndarray, shape: RowShape) -> None:
        self.table, self.shape, self.round = table, shape, 0
        keys = _key(table.group[pairs], table.targets[pairs], table.sources[pairs])
        order = np.argsort(keys, kind="stable")
        self.keys, self.pairs = keys[order], pairs[order]  # those that wait
        self.tokens = table.totals(pairs, table.targets[pairs])  # that wait, in each group
        self.borders = _key(np.arange(table.groups + 1), 0, 0)
        self.rows = np.flatnonzero(table.target_room)  # those that are open
        self.longest = table.target_room.copy()  # no longer target is left that fits the row

        # Room for less than a shortish pair is hard to use.
        bounds = self.keys.searchsorted(self.borders)
        first = np.minimum(bounds[:-1], len(keys) - 1)
        shortish = first + np.diff(bounds) // 5
        by_source = np.sort(_key(table.group[pairs], 0, table.sources[pairs])) & _MASK
        self.least_source, self.usable_source = by_source[first], by_source[shortish]
        self.usable_target = table.targets[self.pairs[shortish]]

    def play(self) -> None:
        while len(self.keys):
            self.round += 1
            self._open_rows()
            if len(self.keys):
                rows, wishes = self._wishes()
                self._grant(rows, wishes)
                self._close_rows()

    def _open_rows(self) -> None:
        """As many as hold half of what waits, so that the other half is there to choose from."""
        table, length = self.table, self.shape.target
        rows, room = table.totals(self.rows), table.totals(self.rows, self.longest[self.rows])
        counts = np.minimum(-(-self.tokens // (2 * length)) - rows, (self.tokens - room) // length)
        counts = np.maximum(counts, (rows == 0) & (self.tokens > 0))
        if counts.any():
            places = runs(self.keys.searchsorted(self.borders[1:]) - counts, counts)
            new = self.pairs[places]
            table.source_room[new], table.target_room[new] = self.shape
            self._put(places, new)
            self.rows = np.concatenate([self.rows, new])

    def _wishes(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and the place among the waiting pairs of one that fits each."""
        table, keys, rows = self.table, self.keys, self.rows
        group, source_room, longest = table.group[rows], table.source_room[rows], self.longest[rows]
        first = keys.searchsorted(self.borders)[group]

        best = keys.searchsorted(_key(group, longest, source_room), "right") - 1
        exists, source, target = best >= first, keys[best] & _MASK, keys[best] >> _BITS & _MASK
        fits = exists & (source <= source_room)
        fills = fits & (source_room - source + 2 * (longest - target) <= _SLACK)

        # Failing that: any target length that leaves usable room, with the source that levels it.
        limit = np.maximum(longest - self.usable_target[group] + 1, 0)
        choices = keys.searchsorted(_key(group, limit, 0)) - first
        chance = (table.place[rows] * 40503 + self.round * 25033) & 0xFFFF
        length = keys.take(first + (choices * chance >> 16), mode="clip") >> _BITS & _MASK
        level = source_room - (longest - length) * self.shape.source // self.shape.target
        other = keys.searchsorted(_key(group, length, np.maximum(level, 0)), "right") - 1
        is_below = (other < first) | (keys[other] >> _BITS & _MASK != length)
        other = np.minimum(other + is_below, len(keys) - 1)
        goes_on = ~fills & (choices > 0) & (source_room >= 2 * self.usable_source[group])
        goes_on &= keys[other] & _MASK <= source_room

        is_met = goes_on | fits
        self.longest[rows] = np.where(is_met, longest, target * exists)
        return rows[is_met], np.where(goes_on, other, best)[is_met]

    def _grant(self, rows: np.ndarray, wishes: np.ndarray) -> None:
        """Rows that wish for one pair get its neighbours, while that target length lasts."""
        order = stable_order(wishes)
        rows, wishes, rank = rows[order], wishes[order], np.arange(len(rows))
        lengths = self.keys[wishes] >> _BITS
        first = self.keys.searchsorted(lengths << _BITS)
        apart = (first << 32) - rank  # keeps each length's queue to itself
        places = np.minimum.accumulate((wishes + apart)[::-1])[::-1] - apart
        places = np.maximum(places, first + rank - first.searchsorted(first))
        found = self.keys.take(places, mode="clip")
        is_met = (places < len(self.keys)) & (found >> _BITS == lengths)
        is_met &= found & _MASK <= self.table.source_room[rows]
        self._put(places[is_met], rows[is_met])

    def _close_rows(self) -> None:
        table, rows = self.table, self.rows
        if len(self.keys):
            group = table.group[rows]
            shortest = self.keys.take(self.keys.searchsorted(self.borders), mode="clip")[group]
            is_open = (self.tokens[group] > 0) & (self.longest[rows] >= shortest >> _BITS & _MASK)
            self.rows = rows[is_open & (table.source_room[rows] >= self.least_source[group])]

    def _put(self, places: np.ndarray, rows: np.ndarray) -> None:
        table, pairs, waits = self.table, self.pairs[places], np.ones(len(self.keys), bool)
        table.put(pairs, rows)
        self.longest[rows] = table.target_room[rows]
        self.tokens -= table.totals(pairs, table.targets[pairs])
        waits[places] = False
        self.keys, self.pairs = self.keys[waits], self.pairs[waits]


def _key(group: np.ndarray, target: np.ndarray | int, source: np.ndarray | int) -> np.ndarray:
    return (group << _BITS | target) << _BITS | source
