"""Synchronous replicas with backup workers: an update takes the first K shards of N."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

import numpy as np

from nmt.batching.shards import WorkerShard
from nmt.distributed.horovod_team import HorovodTeam
from nmt.optim.replica import Replica
from nmt.optim.result import Result
from nmt.planning.plan import Plan
from nmt.training.learner import Learner
from nmt.training.objective import summed_loss


class _TooLate(Exception):
    pass


class BackupLearner(Learner):
    """Computes on a thread, so that a late worker still takes its part in each reduction.

    That thread has its own copy of the weights, since an update may come while it reads them.
    """

    team: HorovodTeam

    def __init__(self, plan: Plan, micro_batch_rows: int, team: HorovodTeam) -> None:
        super().__init__(plan, micro_batch_rows, team)
        copy = self.model.replica()
        trained = [weight for weight in copy.weights.values() if weight.trainable]
        loss = summed_loss(copy, plan)
        self._replica = Replica(self.train_op.accumulator, loss, trained)
        self._job: Future[None] = Future()
        self._job.set_result(None)
        self._poll_seconds = 0.05

    def learn(self, shard: WorkerShard, between_micro_batches: Callable[[], None]) -> Result:
        team, started = self.team, time.perf_counter()
        has_rows = np.bincount(shard.ranks, minlength=team.size) > 0
        is_over = threading.Event()  # tells the thread that its shard is no longer wanted
        team.watchdog.is_ahead = False
        try:
            chosen = self._first_to_finish(shard, has_rows, is_over)
        finally:
            is_over.set()
            team.tick()
            team.watchdog.is_ahead = False
        self._poll_seconds = min(max((time.perf_counter() - started) / 20, 0.005), 0.2)
        if team.rank in chosen:
            self._replica.hand_over()
        self.late += int(has_rows.sum()) - len(chosen)
        self.last_update = shard.update.take(np.flatnonzero(np.isin(shard.ranks, chosen)))
        return self._apply()

    def close(self) -> None:
        """A process must not end while its thread is inside TensorFlow."""
        wait([self._job], self.plan.config.train.worker_timeout)
        super().close()

    def _first_to_finish(
        self, shard: WorkerShard, has_rows: np.ndarray, is_over: threading.Event
    ) -> list[int]:
        """Works on `shard`, and polls the workers until enough are done. Returns their ranks."""
        team = self.team
        needed = min(team.size - self.plan.backups, has_rows.sum())
        chosen: list[int] = []
        has_started = False  # until then, the thread may still be on an earlier update
        while len(chosen) < needed:
            if self._job.done() and not has_started:
                self._job.result()  # raises what the thread raised
                self._job, has_started = self._start(shard, is_over), True
            wait([self._job], self._poll_seconds)
            is_ready = has_started and self._job.done()
            if is_ready:
                self._job.result()
            ready = np.flatnonzero(team.poll([is_ready])[:, 0] & has_rows).tolist()
            # The first rank rotates with the step, so that no rank is always the one left out.
            ready.sort(key=lambda rank: (rank - int(self.train_op.step)) % team.size)
            chosen += [rank for rank in ready if rank not in chosen][: needed - len(chosen)]
        return chosen

    def _start(self, shard: WorkerShard, is_over: threading.Event) -> Future[None]:
        def check() -> None:
            if is_over.is_set():
                raise _TooLate

        def compute() -> None:
            try:
                with suppress(_TooLate):
                    self.micro_batcher.accumulate(self._replica, shard, check)
                    self.team.watchdog.is_ahead = not is_over.is_set()
                job.set_result(None)
            except Exception as error:
                job.set_exception(error)

        job: Future[None] = Future()
        self._replica.follow()
        threading.Thread(target=compute, daemon=True).start()
        return job
