"""The loop's state, which it shares with its own hooks. A stage trains one set of weights."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from nmt.checkpoints.run_folder import RunFolder
from nmt.distributed.team import Regroup
from nmt.errors import Interrupted
from nmt.planning.sizing import Sizing
from nmt.training.learner import Learner
from nmt.training.run import CallersHooks, Hook, Run


@dataclass
class Stage:
    run: Run
    learner: Learner
    sizing: Sizing
    callers: CallersHooks
    check_signals: Callable[[], None]
    # The loop sets these three.
    hooks: list[Hook] = field(default_factory=list)
    recording: Callable[[bool], AbstractContextManager[None]] = lambda wanted: nullcontext()
    corpus_losses: Callable[[], dict[str, float]] = dict
    clock: float = 0  # seconds into the stage when the workers last met, as rank 0 saw it

    def __post_init__(self) -> None:
        self.plan, self.team = self.learner.plan, self.learner.team
        self.folder, self.progress = RunFolder(self.run.folder), self.plan.start
        self._began = time.monotonic()

    @property
    def reason_to_end(self) -> str | None:
        if self.learner.train_op.optimizer.finished:
            return f"{self.plan.config.params.optimizer} has converged, or reached its limits"
        return self.plan.reason_to_end(self.progress)

    @property
    def is_over(self) -> bool:
        is_border = self.plan.is_at_border(self.progress)
        return bool(self.reason_to_end or self.run.is_stopped or is_border)

    def advance(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        self.run.step = self.progress.step

    def tell(self, event: str, *arguments: Any) -> None:
        """Calls that method of the run's own hooks, and then of the caller's."""
        for hook in self.hooks:
            getattr(hook, event)(self.run, *arguments)
        self.callers.tell(event, self.run, *arguments)

    def check_interruptions(self) -> None:
        """Raises on all workers if any of them got a signal, or heard of a change of hosts."""
        signal = 0
        try:
            self.check_signals()
        except Interrupted as interruption:
            signal = interruption.signal_number
        signal, has_news = self.synchronize(signal, int(self.team.has_news))
        if signal:
            raise Interrupted(signal)
        if has_news:
            raise Regroup("the hosts have changed")

    def synchronize(self, *numbers: int) -> list[int]:
        """Waits for all workers, takes rank 0's clock, and returns each number's maximum."""
        microseconds = int((time.monotonic() - self._began) * 1e6) if self.team.leads else 0
        microseconds, *highest = self.team.highest([microseconds, *numbers])
        self.clock = microseconds / 1e6
        return highest
