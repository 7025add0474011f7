"""Synchronous replicas with backup workers: an update takes the first K shares of N."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

import numpy as np

from nmt.batching.shards import WorkerShard
from nmt.batching.updates import Update
from nmt.distributed.horovod_team import HorovodTeam
from nmt.optim.train_op import Result
from nmt.planning.plan import Plan
from nmt.training.learner import Learner


class _TooLate(Exception):
    pass


class BackupLearner(Learner):
    """Computes on a thread, so that a late worker still takes its part in each reduction.

    That thread has its own copy of the weights, since an update may come while it reads them.
    """

    team: HorovodTeam

    def __init__(self, plan: Plan, micro_batch_rows: int, team: HorovodTeam) -> None:
        super().__init__(plan, micro_batch_rows, team)
        copy = self.model._with_own_trained_weights()
        trained = [weight for weight in copy.weights.values() if weight.trainable]
        self._replica = self.train_op.replica(self._loss_of(copy), trained)
        self._job: Future[None] = Future()
        self._job.set_result(None)
        self._pause = 0.05

    def learn(
        self, update: Update | WorkerShard, between_micro_batches: Callable[[], None]
    ) -> Result:
        team, started, is_over = self.team, time.perf_counter(), threading.Event()
        dealt = self._deal(update)
        candidates = np.bincount(dealt.ranks, minlength=team.size) > 0
        needed = min(team.size - self.plan.backups, candidates.sum())
        chosen: list[int] = []
        is_current = False
        team.watchdog.is_ahead = False
        try:
            while len(chosen) < needed:
                if self._job.done() and not is_current:
                    self._job.result()
                    self._job, is_current = self._start(dealt, is_over), True
                wait([self._job], self._pause)
                if is_ready := is_current and self._job.done():
                    self._job.result()
                ready = np.flatnonzero(team.poll([is_ready])[:, 0] & candidates).tolist()
                # Ties go round, so that no rank is always the one left out.
                ready.sort(key=lambda rank: (rank - int(self.train_op.step)) % team.size)
                chosen += [rank for rank in ready if rank not in chosen][: needed - len(chosen)]
        finally:
            is_over.set()
            team.tick()
            team.watchdog.is_ahead = False
        self._pause = min(max((time.perf_counter() - started) / 20, 0.005), 0.2)
        if team.rank in chosen:
            self.train_op.absorb(self._replica)
        self.late += int(candidates.sum()) - needed
        self.learned = dealt.whole.part(np.flatnonzero(np.isin(dealt.ranks, chosen)))
        return self._apply()

    def close(self) -> None:
        """A process must not end while its thread is inside TensorFlow."""
        wait([self._job], self.plan.config.train.worker_timeout)

    def _start(self, dealt: WorkerShard, is_over: threading.Event) -> Future[None]:
        def check() -> None:
            if is_over.is_set():
                raise _TooLate

        def compute() -> None:
            try:
                with suppress(_TooLate):
                    self._accumulate_own(self._replica, dealt, check)
                    self.team.watchdog.is_ahead = not is_over.is_set()
                job.set_result(None)
            except Exception as error:
                job.set_exception(error)

        job: Future[None] = Future()
        self._replica.follow(self.train_op)
        threading.Thread(target=compute, daemon=True).start()
        return job
