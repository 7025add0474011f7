"""The model and its optimizer: takes one update at a time, in whatever memory there is."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch, Example, make_batch, with_links
from nmt.batching.planned_update import PlannedUpdate
from nmt.batching.shards import WorkerShard, deal
from nmt.batching.updates import Update
from nmt.checkpoints.checkpoint import OPTIMIZER_FILE, RAW, Checkpoint, Tensors
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.console import warn
from nmt.distributed.team import Team
from nmt.errors import RunError
from nmt.model.alignment import Guidance
from nmt.model.layout import Shape
from nmt.model.lora import merged
from nmt.model.quantization import narrow_names, row_blocks
from nmt.model.transformer import Transformer
from nmt.optim.distributed import broadcast
from nmt.optim.train_op import Result, TrainOp, optimize_loss
from nmt.optim.traits import traits
from nmt.planning.micro_batches import MicroBatch, micro_batches
from nmt.planning.plan import Plan
from nmt.planning.sizing import evened
from nmt.runtime import paused_collector
from nmt.runtime.allocator import release_freed_memory
from nmt.runtime.backend import Backend, current_backend
from nmt.runtime.out_of_memory import is_out_of_memory
from nmt.training.groups import groups_of
from nmt.training.originals import Originals


class Learner:
    learned: Update | PlannedUpdate  # the rows that the last update was made from

    def __init__(
        self,
        plan: Plan,
        micro_batch_rows: int,
        team: Team | None = None,
        backend: Backend | None = None,
    ) -> None:
        self.plan, self.rows, self.team = plan, micro_batch_rows, team or Team()
        self.late, self.reduction_seconds = plan.start.late, 0.0
        self._compiled: set[object] = set()
        self._sizes: dict[int, tuple[MicroBatch, ...]] = {}
        params, train, stream = plan.stage_params, plan.config.train, plan.stream
        is_eager = tf.config.functions_run_eagerly()
        by_parts = (backend or current_backend()).compiles_by_parts
        self._by_parts, self._is_whole = by_parts and not is_eager, not (by_parts or is_eager)
        self._narrow = narrow_names(plan.layout, plan.frozen, train.frozen_precision)
        self._originals: Originals | None = None
        self.model = Transformer(
            plan.layout,
            self._shared_value,
            train.precision,
            plan.frozen,
            train.recompute,
            self._by_parts,
            whole=self._is_whole,
            frozen_precision=train.frozen_precision,
        )
        per_pair = stream.mixture.mean_length("target") if params.average_loss_in_time else 1
        # The model marks its frozen weights itself, and the reporter writes the loss per token.
        summaries = tuple(name for name in params.summaries if name != "loss")
        self.train_op, state = optimize_loss(
            self._loss_of(self.model),
            params.model_copy(
                update={"freeze_variables": (), "summaries": summaries, "groups": groups_of(plan)}
            ),
            mixed_precision=train.precision == "float16",
            var_list=self.model.weights.values(),
            hvd=self.team.hvd if self.team.size > 1 else None,
            max_step=plan.schedule_end,
            moving_average_decay=train.moving_average_decay,
            nominal_count=stream.pairs_per_update * per_pair,
            compile_loss=not self._by_parts,
            whole_update=self._is_whole,
        )
        self.train_op.optimizer.late_starts |= plan.stage_schedule.late_starts(plan.frozen_by_stage)
        # Accumulators are empty between updates, which is when checkpoints are made.
        named = {variable.name.removesuffix(":0"): variable for variable in state}
        self.state = {name: v for name, v in named.items() if not name.startswith("accumulator/")}
        if not is_eager:
            self._trace()
        if plan.resumed:
            self._restore(plan.resumed)
        if plan.start.step:
            self._broadcast(list(self.state.values()))

    def learn(
        self, update: Update | WorkerShard, between_micro_batches: Callable[[], None]
    ) -> Result:
        """If anything interrupts the micro-batches, no part of them remains.

        A failure after them may leave some weights moved, so that nothing must be redone or saved.
        """
        dealt = self._deal(update)
        self.learned = dealt.whole
        self._accumulate_own(self.train_op, dealt, between_micro_batches)
        return self._apply()

    def share_state(self) -> None:
        """Gives every worker rank 0's weights and optimizer."""
        self._broadcast([*self.model.weights.values(), *self.state.values()])

    def close(self) -> None:
        """Ends any work in the background."""

    @property
    def _micro_batches(self) -> tuple[MicroBatch, ...]:
        """One for each of the stream's shapes."""
        plan, rows = self.plan, self.rows
        if rows not in self._sizes:
            model = plan.layout, plan.config.train.recompute, plan.frozen
            self._sizes[rows] = micro_batches(plan.stream, *model, rows, self.team.size)
        return self._sizes[rows]

    def _sample_batches(self) -> list[Batch]:
        """A micro-batch of each shape, with nothing in it to learn."""
        row = [Example([0], [0, 0])]
        batches = [make_batch([row] * size.rows, size.shape) for size in self._micro_batches]
        if not self.plan.config.params.guided_alignment_type:
            return batches
        return [
            with_links(batch, np.zeros((size.rows, *size.shape[::-1]), np.float32))
            for batch, size in zip(batches, self._micro_batches, strict=True)
        ]

    def _trace(self) -> None:
        """TensorFlow names a program by a count of all that came before it, and XLA's disk cache
        goes by that name. So programs are traced before a new run and a resumed one differ."""
        with paused_collector():
            for batch in self._sample_batches():
                self.train_op._trace(batch)

    def _broadcast(self, variables: list[tf.Variable]) -> None:
        if self.team.size > 1:
            with self.team.slow(), self.team.waiting():
                broadcast(self.team.hvd, variables)

    def _deal(self, update: Update | PlannedUpdate | WorkerShard) -> WorkerShard:
        """The loop does it ahead of time, on a thread."""
        if isinstance(update, WorkerShard):
            return update
        # v1's sum depends on where micro-batches end, so those are shared out whole.
        unit = self.rows if self.plan.config.params.gradient_reduction == "v1_sum" else 1
        return deal(update, self.plan.stream, self.team.rank, self.team.size, unit)

    def _accumulate_own(self, op: TrainOp, dealt: WorkerShard, between: Callable[[], None]) -> None:
        while True:
            try:
                for share in dealt.own.values():
                    self._accumulate(op, share, between)
                return
            except BaseException as error:
                op.reset()
                if not is_out_of_memory(error):
                    raise
            self._shrink(self._capacity(share))

    def _accumulate(self, op: TrainOp, share: Update, between: Callable[[], None]) -> None:
        """`share` has rows of one shape."""
        for batch in share.micro_batches(self._capacity(share)):
            between()
            self._run(op.accumulate, batch, kind=batch.weights.shape)

    def _capacity(self, share: Update) -> int:
        sizes, length = self._micro_batches, share.rows.weights.shape[1]
        return next((size for size in sizes if size.shape.target >= length), sizes[-1]).rows

    def _apply(self) -> Result:
        try:
            if self.team.size > 1:
                started = time.perf_counter()
                with self.team.waiting():
                    self._run(self.train_op.reduce)
                self.reduction_seconds = time.perf_counter() - started
            return self._run(self.train_op.apply, True)
        except BaseException:
            self.train_op.reset()
            raise

    def loss_per_token(self, update: Update | PlannedUpdate, result: Result) -> float:
        counted = update._weight(of_tokens=bool(self.plan.config.params.average_loss_in_time))
        return float(result.loss) * float(counted / (update._weight(of_tokens=True) or 1))

    def tensors(self) -> tuple[Tensors, Tensors]:
        """The weights to translate with, and the rest that training needs.

        Each is fetched when it is read; on a CPU it is a view.
        """
        weights: dict[str, Any] = {name: name for name in self._narrow} | self.model.weights
        optimizer = dict(self.state)
        adapters = self.plan.layout.adapters
        for name in (*adapters.kernels, *self._merged_names):  # merging displaces them all
            optimizer[RAW + name] = weights[name]
        for name, average in self.train_op.averages.items():
            optimizer[RAW + name], weights[name] = weights[name], average
            if name not in self._merged_names:
                del optimizer[average.name.removesuffix(":0")]

        def plain(name: str) -> np.ndarray:
            if added := self.plan.layout.added_rows_of(name):
                return added.written_into(*(self._array(weights[n]) for n in (name, added.name)))
            own = replace(adapters, kernels=(name,) * (name in adapters.kernels))
            return merged({key: self._array(weights[key]) for key in (name, *own.names)}, own)[name]

        return (
            LazyTensors(self.plan.layout.plain.shapes, plain),
            LazyTensors(optimizer, lambda name: self._array(optimizer[name])),
        )

    @property
    def _merged_names(self) -> list[str]:
        """The weights that a checkpoint's model has only as part of others."""
        layout = self.plan.layout
        return [*layout.adapters.names, *(rows.name for rows in layout.added_rows)]

    def _array(self, source: tf.Variable | str) -> np.ndarray:
        """A narrow weight goes by its name."""
        if isinstance(source, str):
            assert self._originals, "only a worker that may save keeps them"
            return self._originals[source]
        return np.asarray(memoryview(source.value()))

    def _shared_value(self, name: str, shape: Shape) -> np.ndarray:
        """`optimize_loss` sends rank 0's other weights to all. These it never sees."""
        values, team = self._first_value(name, shape), self.team
        if name in self._narrow:
            for rows in row_blocks(shape) if team.size > 1 else ():
                sent = team.broadcast(values[rows] if team.leads else None)
                if not team.leads:
                    values[rows] = sent
            if team.leads or team.is_elastic:  # which may make any worker the one that saves
                self._keep_original(name, values)
        return values

    def _keep_original(self, name: str, values: np.ndarray) -> None:
        self._originals = self._originals or Originals(Path(self.plan.config.model_dir or "."))
        self._originals[name] = values

    def _first_value(self, name: str, shape: Shape) -> np.ndarray:
        plan = self.plan
        if not self.team.leads:  # rank 0 sends its own
            return np.zeros(shape, np.float32)
        if added := plan.layout.added_rows_of(name):  # unused, and so the same after any resume
            return added.written_into(self._stored_value(name, shape), 0)
        for added in () if plan.resumed else plan.layout.added_rows:
            if name == added.name:
                return added.taken_from(
                    self._stored_value(added.table, plan.layout.shapes[added.table])
                )
        return self._stored_value(name, shape)

    def _stored_value(self, name: str, shape: Shape) -> np.ndarray:
        plan = self.plan
        if plan.resumed:
            return plan.resumed.training_weight(name, shape)
        if plan.initial and name not in plan.layout.adapters.names:
            return plan.initial.weight(name, shape)
        return plan.layout.first_value(name, shape, plan.config.train.seed)

    def _run(self, step: Callable[..., Any], *arguments: Any, kind: object = None) -> Any:
        """Compiling takes long, and much memory, which should not add to the next step's."""
        if (key := (step, kind)) in self._compiled:
            result = step(*arguments)
        else:
            with self.team.slow(), paused_collector():
                result = step(*arguments)
            self._compiled.add(key)
            release_freed_memory()
        self.team.tick()
        return result

    def _loss_of(self, model: Transformer) -> Callable[[Batch], tuple[tf.Tensor, tf.Tensor]]:
        params = self.plan.stage_params
        kind, weight = params.guided_alignment_type, params.guided_alignment_weight
        guidance = Guidance(kind, weight) if kind else None

        @tf.autograph.experimental.do_not_convert
        def loss(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
            dropout, counted = not traits(params).searches_line, batch.weights
            if not params.average_loss_in_time:
                counted *= tf.cast(tf.equal(batch.target_positions, 0), tf.float32)
            summed = model.loss(
                batch, params.label_smoothing, dropout, rdrop=params.rdrop, guidance=guidance
            )
            return summed, tf.reduce_sum(counted)

        return loss

    def _restore(self, checkpoint: Checkpoint) -> None:
        """State that the checkpoint lacks, for an unfrozen weight or a new scale, starts afresh."""
        params, before = self.plan.config.params, checkpoint.settings["params"]
        scale_keys = params.loss_scale, params.loss_scale_params
        same_scale = scale_keys == (before.get("loss_scale"), before["loss_scale_params"])
        for name, variable in self.state.items():
            if name in checkpoint.optimizer_shapes and (
                same_scale or not name.startswith("loss_scale/")
            ):
                variable.assign(checkpoint.tensor(OPTIMIZER_FILE, name))
        for name, average in self.train_op.averages.items():
            if name not in self._merged_names:  # theirs are in the state above
                average.assign(checkpoint.weight(name, tuple(average.shape)))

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
        share = math.ceil(self.plan.stream.rows_per_update / self.team.size)
        self.rows = evened(self._micro_batches[0].rows // 2, share)
        warn("out of memory; redoing the update in smaller micro-batches, with the same result")
