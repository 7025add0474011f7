"""Runs items in batches of similar length, within a memory allowance, and restores their order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import tensorflow as tf

from nmt.config.schema import Batching
from nmt.console import warn
from nmt.errors import RunError
from nmt.runtime.out_of_memory import is_out_of_memory

T = TypeVar("T")
U = TypeVar("U")

OUT_OF_MEMORY = (tf.errors.ResourceExhaustedError, MemoryError)  # its usual forms


@dataclass
class Batcher:
    config: Batching
    allowance: int  # bytes
    between_batches: Callable[[], None] = lambda: None
    limit: int = 2**31  # items; running out of memory lowers it for good

    def map(
        self,
        function: Callable[[list[T]], Sequence[U]],
        items: Sequence[T],
        lengths: Sequence[int],
        memory_per_item: Callable[[int], int],
    ) -> list[U]:
        order = sorted(range(len(items)), key=lambda index: -lengths[index])
        results: dict[int, U] = {}
        while (done := len(results)) < len(items):
            self.between_batches()
            size = self._size(lengths[order[done]], memory_per_item)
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

    def _size(self, longest: int, memory_per_item: Callable[[int], int]) -> int:
        size = self.config.sentences_per_batch(longest)
        return max(1, min(size, self.limit, self.allowance // memory_per_item(longest)))
