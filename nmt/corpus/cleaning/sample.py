"""The part of a corpus that the rules learn from."""

import heapq
from collections import Counter
from collections.abc import Iterable

from nmt.corpus.pairs import Pair
from nmt.corpus.selection import pair_hash

_BUDGET = 40_000_000  # about 130,000 pairs of 12 words a side, or 40,000 of 25


def cost(pair: Pair) -> int:
    """Follows the memory that a pair takes: its text, and a link between each two words."""
    size = len(pair.source.encode()) + len(pair.target.encode())
    return 40 + size + min(size, 1500) ** 2 // 128


class Sample:
    """The different pairs whose hashes are lowest, whatever their order in the corpus."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self.repeats = Counter[int]()  # by hash
        self.corpus_size, total, ceiling = 0, 0, 2**64
        heap: list[tuple[int, Pair]] = []
        for pair in pairs:
            self.corpus_size += 1
            if (key := pair_hash(pair)) >= ceiling:
                continue
            self.repeats[key] += 1
            if self.repeats[key] == 1:
                heapq.heappush(heap, (-key, pair))
                total += cost(pair)
            while total > _BUDGET:
                negated, highest = heapq.heappop(heap)
                ceiling, total = -negated, total - cost(highest)
                del self.repeats[ceiling]
        self.pairs = {-negated: pair for negated, pair in sorted(heap, reverse=True)}
