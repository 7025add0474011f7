"""Runs items in batches of similar length, within a memory allowance, and restores their order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from nmt.config.schema import Batching
from nmt.console import warn
from nmt.errors import RunError
from nmt.runtime.out_of_memory import is_out_of_memory

T = TypeVar("T")
U = TypeVar("U")


@dataclass
class Batcher:
    allowance: int  # bytes
    between_batches: Callable[[], None] = lambda: None
    limit: int = 2**31  # items; running out of memory lowers it for good

    def map(
        self,
        function: Callable[[list[T]], Sequence[U]],
        items: Sequence[T],
        lengths: Sequence[int],
        batching: Batching,
        item_bytes: Callable[[int], int],
    ) -> list[U]:
        """`function` gets each batch longest first. `item_bytes` is by an item's length."""
        order = sorted(range(len(items)), key=lambda index: -lengths[index])
        results: dict[int, U] = {}
        while len(results) < len(items):
            self.between_batches()
            done = len(results)
            size = self.size(lengths[order[done]], batching, item_bytes)
            indices = order[done : done + size]
            try:
                results.update(zip(indices, function([items[i] for i in indices]), strict=True))
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if len(indices) == 1:
                    raise RunError("out of memory on a single sentence; free the device") from None
                self.limit = len(indices) // 2
                warn("out of memory while decoding or scoring; going on with smaller batches")
        return [results[index] for index in range(len(items))]

    def size(self, longest: int, batching: Batching, item_bytes: Callable[[int], int]) -> int:
        """The number of items in a full batch."""
        fitting = self.allowance // item_bytes(longest)
        return max(1, min(batching.sentences_per_batch(longest), self.limit, fitting))
