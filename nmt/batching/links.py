"""A pair's alignment, from the token cache to a batch.

It lies right after the pair's tokens, so it follows the pair through dropping, mixing and packing,
none of which knows of it. First comes each label's number of links. Then, for each link, the first
place and the length of its source word.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from nmt.arrays import firsts, runs
from nmt.batching.batch import RowShape
from nmt.batching.spans import PackedRows
from nmt.tokens.codec import Codec


def stored_links(
    links: Iterable[tuple[int, int]],
    source_bounds: Sequence[int],
    target_bounds: Sequence[int],
    source_ids: list[int],
    target_ids: list[int],
    codec: Codec,
) -> list[int]:
    """Returns the numbers that the cache holds for a pair's links between words.

    Each token of a target word gets that word's links. Prefixes and the end token get none.
    """
    places, prefix = codec.source_places(source_ids), len(codec.target_prefix)
    by_label: list[list[int]] = [[] for _ in range(prefix + len(target_ids) + 1)]
    for source, target in links:
        word = places[source_bounds[source] : source_bounds[source + 1]]
        if word and word[-1] - word[0] == len(word) - 1:  # its tokens lie together
            for place in range(target_bounds[target], target_bounds[target + 1]):
                by_label[prefix + place] += word[0], len(word)
    return [*(len(spans) // 2 for spans in by_label), *chain.from_iterable(by_label)]


def link_matrices(rows: PackedRows, shape: RowShape) -> np.ndarray:
    """[rows, target, source]. A link is worth 1, shared among its source word's tokens."""
    pairs, sources, targets = rows.pairs, rows.pairs.sources, rows.pairs.targets
    starts = pairs.entries["start"] + sources + targets + 1
    by_label = pairs.read(runs(starts, targets)).astype(np.int64)
    by_pair = np.add.reduceat(by_label, firsts(targets))
    spans = pairs.read(runs(starts + targets, 2 * by_pair)).astype(np.int64)
    places, lengths = spans.reshape(-1, 2).T

    def in_row(lengths: np.ndarray) -> np.ndarray:
        """[pairs]: where each pair starts in its row."""
        return firsts(lengths) - firsts(lengths)[firsts(rows.counts)].repeat(rows.counts)

    row = np.arange(len(rows)).repeat(rows.counts).repeat(by_pair)
    label = runs(in_row(targets), targets).repeat(by_label)
    columns = runs(in_row(sources).repeat(by_pair) + places, lengths)
    matrices = np.zeros((len(rows), shape.target, shape.source), np.float32)
    matrices[row.repeat(lengths), label.repeat(lengths), columns] = (1 / lengths).repeat(lengths)
    return matrices
