"""Runs a worker's shard of an update as micro-batches, in whatever memory there is."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from nmt.batching.batch import Batch, Example, make_batch
from nmt.batching.shards import WorkerShard
from nmt.console import warn
from nmt.distributed.team import Team
from nmt.errors import RunError
from nmt.optim.replica import Replica
from nmt.optim.train_op import TrainOp
from nmt.planning.micro_batches import MicroBatch, micro_batches
from nmt.planning.plan import Plan
from nmt.planning.sizing import evened
from nmt.runtime.allocator import release_freed_memory
from nmt.runtime.out_of_memory import is_out_of_memory
from nmt.runtime.start import paused_collector
from nmt.training.encoder_cache import EncoderCache


class MicroBatcher:
    def __init__(self, plan: Plan, rows: int, team: Team, encoder: EncoderCache | None) -> None:
        self.plan, self.team, self.encoder = plan, team, encoder
        self.rows = rows  # the most in a micro-batch; it falls when memory runs out
        self._compiled: set[object] = set()
        model = plan.trained_layout, plan.config.train.recompute, plan.frozen
        self._sizes_for = cache(partial(micro_batches, plan.stream, *model, workers=team.size))

    @property
    def sizes(self) -> tuple[MicroBatch, ...]:
        """The micro-batch for each of the stream's shapes."""
        return self._sizes_for(self.rows)

    def accumulate(
        self, op: TrainOp | Replica, shard: WorkerShard, check: Callable[[], None]
    ) -> None:
        """Adds the shard's gradients to `op`, calling `check` before each micro-batch.

        If anything is raised, no part of them remains. If memory ran out, it starts again with
        smaller micro-batches.
        """
        while True:
            try:
                for shape_index, batch in shard.batches.items():
                    rows = self.sizes[shape_index].rows
                    for micro_batch in batch.micro_batches(rows):
                        check()
                        fed = self.as_fed(micro_batch)
                        self.run(op.accumulate, fed, shape=(fed.weights.shape, len(fed.memory)))
                return
            except BaseException as error:
                op.reset()
                if not is_out_of_memory(error):
                    raise
            self._shrink(failed_rows=rows)

    def as_fed(self, batch: Batch) -> Batch:
        """The micro-batch as the step takes it."""
        return self.encoder.with_memory(batch) if self.encoder else batch

    def run(self, step: Callable[..., Any], *arguments: Any, shape: object = None) -> Any:
        """Calls a step. A first call compiles, so it may take long, and leaves much to free."""
        if (step, shape) in self._compiled:
            result = step(*arguments)
        else:
            with self.team.slow(), paused_collector():
                result = step(*arguments)
            self._compiled.add((step, shape))
            release_freed_memory()
        self.team.tick()
        return result

    def blank_batches(self) -> list[Batch]:
        """A micro-batch of each shape, to trace or compile the step with."""
        batches = []
        for size in self.sizes:
            batch = make_batch([[Example([0], [0, 0])]] * size.rows, size.shape)
            if self.plan.config.params.guided_alignment_type:
                links = np.zeros((size.rows, size.shape.target, size.shape.source), np.float32)
                batch = batch._replace(links=links)
            batches.append(batch)
        return batches

    def _shrink(self, failed_rows: int) -> None:
        if self.plan.config.params.gradient_reduction == "v1_sum":
            raise RunError(
                "out of memory, and under v1_sum batch_size changes the result; lower it yourself"
            )
        if failed_rows == 1:
            raise RunError(
                "out of memory with a micro-batch of one row; free the device, or try "
                "train.recompute, optimizer: Adafactor or lower maximum lengths, and run again"
            )
        shard_rows = math.ceil(self.plan.stream.rows_per_update / self.team.size)
        self.rows = evened(self.sizes[0].rows // 2, shard_rows)
        warn("out of memory; redoing the update in smaller micro-batches, with the same result")
