"""What the text pipeline asks of an engine, which sees only token ids, and what engines share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from nmt.config.schema import Batching, RunConfig
from nmt.console import warn
from nmt.errors import RunError
from nmt.runtime.out_of_memory import is_out_of_memory
from nmt.tokens.codec import Codec

T = TypeVar("T")
U = TypeVar("U")
Ids = list[int]  # a sentence's own tokens; the engine adds the codec's start, prefix and end
IdPair = tuple[Ids, Ids]  # a source and its target


class Hypothesis(NamedTuple):
    score: float  # the log-probability, divided by the length penalty
    ids: list[int]
    attention: np.ndarray | None = None  # as `Engine.attention` gives it


class Engine(ABC):
    def check_search(self, codec: Codec, config: RunConfig) -> None:  # noqa: B027
        """Raises a `UserError` with the remedy, if the engine cannot search as `config` asks."""

    @abstractmethod
    def search(
        self, sources: Sequence[Ids], line_numbers: Sequence[int], codec: Codec, config: RunConfig
    ) -> list[list[Hypothesis]]:
        """For each source, its hypotheses, best first. The first `params.candidate_count` are used.

        A source's line number seeds its sampling. An engine whose search keeps the attention gives
        it with each hypothesis, if `config` needs it.
        """

    @abstractmethod
    def token_losses(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        """For each pair, the negative log-probability of each target token and of the end."""

    @abstractmethod
    def attention(
        self, pairs: Sequence[IdPair], codec: Codec, batching: Batching
    ) -> list[np.ndarray]:
        """For each pair, the alignment head's attention: [target tokens, source tokens]."""


@dataclass
class Batcher:
    """Runs items in batches of similar length, within an allowance, and restores their order."""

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


def unframed(attention: np.ndarray, codec: Codec, source: Ids, target: Ids) -> np.ndarray:
    """Drops the rows and columns of starts, prefixes and ends."""
    first = len(codec.target_prefix)
    return attention[first : first + len(target), list(codec.source_places(source))]
