"""The part of a corpus that the rules learn from."""

import heapq
from collections import Counter
from collections.abc import Iterable

from nmt.corpus.pairs import Pair
from nmt.corpus.selection import pair_hash

_BUDGET = 40_000_000  # about 130,000 pairs of 12 words a side, or 40,000 of 25


def memory_cost(pair: Pair) -> int:
    """Grows as the memory for a pair does: its text, and a link between each two words."""
    size = len(pair.source.encode()) + len(pair.target.encode())
    return 40 + size + min(size, 1500) ** 2 // 128


class Sample:
    """The distinct pairs whose hashes are lowest, whatever their order in the corpus."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self.repeats = Counter[int]()  # by hash
        self.corpus_size = 0
        total, ceiling = 0, 2**64  # the sample's cost, and the lowest hash that did not fit
        heap: list[tuple[int, Pair]] = []
        for pair in pairs:
            self.corpus_size += 1
            key = pair_hash(pair)
            if key >= ceiling:
                continue
            self.repeats[key] += 1
            if self.repeats[key] == 1:
                heapq.heappush(heap, (-key, pair))
                total += memory_cost(pair)
            while total > _BUDGET:
                negated, highest = heapq.heappop(heap)
                ceiling = -negated
                total -= memory_cost(highest)
                del self.repeats[ceiling]
        self.pairs = {-negated: pair for negated, pair in sorted(heap, reverse=True)}
