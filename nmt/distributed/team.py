"""The workers of a run, as the training loop sees them. This is the team of one."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from nmt.errors import RunError

T = TypeVar("T")

SLOW_WORK_SECONDS = 6 * 3600  # for work that gives no sign of life, such as a save


class Regroup(RunError):
    """The team's members have changed."""

    save: Callable[[Any], None] | None = None  # writes this worker's state into a run folder
    step = 0  # of that state


class Team:
    """All workers must call `gather`, `broadcast`, `highest` and `together` in the same order."""

    rank, size, local_size = 0, 1, 1
    hvd: Any = None
    is_elastic = False
    has_news = False  # of workers that want to join or must leave

    @property
    def leads(self) -> bool:
        """True for rank 0, which plans and writes."""
        return self.rank == 0

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, which must be JSON."""
        return [value]

    def broadcast(self, values: np.ndarray) -> np.ndarray:
        """Rank 0's array. Each worker passes one of the same shape and type."""
        return values

    def highest(self, numbers: Sequence[int]) -> list[int]:
        """Each number's maximum over the workers. It is cheap enough for every update."""
        return list(numbers)

    def together(self, work: Callable[[], T]) -> T:
        """Does slow `work`, so that a fault on one worker stops them all with its message."""
        return work()

    def fail(self, message: str) -> None:
        """Stops the run for a reason that all workers have found at once."""

        def stop() -> None:
            raise RunError(message)

        self.together(stop)

    def tick(self) -> None:
        """Tells the watchdog that this worker is making progress."""

    def slow(self, seconds: float = SLOW_WORK_SECONDS) -> AbstractContextManager[None]:
        """Allows at least that long between ticks."""
        return nullcontext()

    def waiting(self) -> AbstractContextManager[None]:
        """Marks a collective: its time is no hang, and its failure means a lost worker."""
        return nullcontext()

    def regroup(self) -> None:
        """Forms a new team of the workers that are there now."""

    def share(self, count: int) -> slice:
        """This worker's part of `count` things."""
        start, stop = (math.ceil(count * n / self.size) for n in (self.rank, self.rank + 1))
        return slice(start, stop)
