"""The model and its optimizer, which make one update at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import numpy as np
import tensorflow as tf

from nmt.batching.shards import WorkerShard, build_shard
from nmt.batching.updates import PlannedUpdate
from nmt.checkpoints.checkpoint import Tensors
from nmt.distributed.team import Team
from nmt.model.kernels import training_kernels
from nmt.model.layout import Shape
from nmt.model.shortlist import Shortlist
from nmt.model.transformer import Transformer
from nmt.optim.distributed import broadcast
from nmt.optim.result import Result
from nmt.optim.train_op import TrainOp, optimize_loss
from nmt.planning.plan import Plan
from nmt.runtime.backend import Backend, current_backend
from nmt.runtime.start import paused_collector
from nmt.training import tensors
from nmt.training.encoder_cache import EncoderCache
from nmt.training.micro_batching import MicroBatcher
from nmt.training.objective import groups_of, summed_loss
from nmt.training.whole_vocabulary import WholeVocabulary


class Learner:
    """Starts from the plan's checkpoint or starting model, unless it is given `first_weights`."""

    last_update: PlannedUpdate  # the rows that went into the last update

    def __init__(
        self,
        plan: Plan,
        micro_batch_rows: int,
        team: Team | None = None,
        backend: Backend | None = None,
        first_weights: Callable[[str, Shape], np.ndarray] | None = None,
    ) -> None:
        self.plan, self.team = plan.with_stand_ins(), team or Team()
        self.late = plan.start.late  # shards that came too late for their update
        self.reduction_seconds = 0.0  # of the last update
        self._originals = tensors.Originals(plan.config, self.team)
        backend = backend or current_backend()
        first = first_weights or tensors.FirstWeights(plan, self.team, self._originals)
        self._build_model(backend, first)
        if plan.shortlist and plan.shortlist.open_places and not first_weights:
            assert self.whole_vocabulary
            self._complete_shortlist(plan.shortlist, self.whole_vocabulary)
        plan = self.plan
        self._encoder = None
        if plan.caches_encoder:
            precision = backend.inference_precision(plan.config.train.precision)
            self._encoder = EncoderCache(plan, self.model.for_inference(precision), self.team)
        self.micro_batcher = MicroBatcher(plan, micro_batch_rows, self.team, self._encoder)
        self.train_op = self._build_train_op(backend)
        if not tf.config.functions_run_eagerly():
            # TensorFlow names a program by a counter, and the cache of compiled ones goes by that
            # name. So every shape is traced before a new run and a resumed one differ.
            with paused_collector():
                for batch in self.micro_batcher.blank_batches():
                    self.train_op.trace(self.micro_batcher.as_fed(batch))
        if plan.resumed:
            tensors.restore_optimizer(self.train_op, plan.resumed, plan)
        if plan.start.step:
            self._broadcast(list(tensors.optimizer_state(self.train_op).values()))

    def shard(self, update: PlannedUpdate) -> WorkerShard:
        """Builds this worker's batches of the update. Another thread may call it."""
        # v1's sum depends on where micro-batches end, so workers get whole ones.
        sums = self.plan.config.params.gradient_reduction == "v1_sum"
        unit = self.micro_batcher.rows if sums else 1
        shard = build_shard(update, self.plan.stream, self.team.rank, self.team.size, unit)
        if shortlist := self.plan.shortlist:
            batches = {shape: shortlist.renumbered(batch) for shape, batch in shard.batches.items()}
            return shard._replace(batches=batches)
        return shard

    def learn(self, shard: WorkerShard, between_micro_batches: Callable[[], None]) -> Result:
        """Makes one update. If anything interrupts its micro-batches, no part of them remains.

        A failure after them may leave some weights moved: then neither retry nor save.
        """
        self.last_update = shard.update
        self.micro_batcher.accumulate(self.train_op, shard, between_micro_batches)
        return self._apply()

    def tensors(self) -> tuple[Tensors, Tensors]:
        """The weights to translate with, and the rest that a checkpoint holds."""
        plan, weights = self.plan, self.model.weights
        return tensors.checkpoint_tensors(plan, weights, self.train_op, self._originals)

    def plain_weights(self) -> Tensors:
        """What the variables hold when each weight is read, as those of a plain model."""
        return tensors.plain_weights(self.plan, self.model.weights, self._originals)

    @property
    def whole_model(self) -> Transformer:
        """The model with all its pieces. It works only while `translating`."""
        return self.whole_vocabulary.model if self.whole_vocabulary else self.model

    @contextmanager
    def translating(self) -> Iterator[None]:
        """Lends the gradients' memory to `whole_model`, between two updates."""
        whole, weights = self.whole_vocabulary, self.plain_weights()
        with self.train_op.pending.released(), whole.loaded(weights) if whole else nullcontext():
            yield

    def broadcast_state(self) -> None:
        """Gives every worker rank 0's weights and optimizer state."""
        state = tensors.optimizer_state(self.train_op)
        self._broadcast([*self.model.weights.values(), *state.values()])

    def close(self) -> None:
        """Ends any work in the background, and closes any file."""
        if self._encoder:
            self._encoder.store.close()

    def _build_model(self, backend: Backend, first: Callable[[str, Shape], np.ndarray]) -> None:
        plan, train, shapes = self.plan, self.plan.config.train, self.plan.layout.shapes
        self.model = Transformer(
            plan.trained_layout,
            lambda name, _: plan.listed(name, first(name, shapes[name])),
            kernels=training_kernels(backend, train.precision, train.recompute),
            frozen=plan.frozen,
            frozen_precision=train.frozen_precision,
        )
        self.whole_vocabulary = None
        if plan.shortlist:
            layers = self.model.for_inference(backend.inference_precision(train.precision))
            self.whole_vocabulary = WholeVocabulary(layers, plan.layout)

    def _complete_shortlist(self, shortlist: Shortlist, whole: WholeVocabulary) -> None:
        """Gives its open places to the pieces that the starting model finds likeliest."""
        counts = np.zeros(self.plan.layout.target_vocabulary_size)
        if self.team.leads:
            with whole.loaded(self.plain_weights()):
                counts = whole.expected_counts(self.plan.stream.mixture)
        self.plan = plan = replace(
            self.plan, shortlist=shortlist.filled(self.team.broadcast(counts))
        )

        def listed_rows(name: str, _: Shape) -> np.ndarray:
            return plan.listed(name, self._originals[name])

        self.model.load(plan.trained_layout, listed_rows, plan.layout.tables)

    def _build_train_op(self, backend: Backend) -> TrainOp:
        plan, params, train = self.plan, self.plan.stage_params, self.plan.config.train
        # The model marks its frozen weights itself, and a hook writes the loss per token.
        summaries = tuple(name for name in params.summaries if name != "loss")
        changes = {"freeze_variables": (), "summaries": summaries, "groups": groups_of(plan)}
        mean_target = plan.stream.mixture.mean_length("target")
        count_per_pair = mean_target if params.average_loss_in_time else 1
        is_eager = tf.config.functions_run_eagerly()
        train_op, _ = optimize_loss(
            summed_loss(self.model, plan),
            params.model_copy(update=changes),
            mixed_precision=train.precision == "float16",
            var_list=self.model.weights.values(),
            hvd=self.team.hvd if self.team.size > 1 else None,
            max_step=plan.schedule_end,
            moving_average_decay=train.moving_average_decay,
            nominal_count=plan.stream.pairs_per_update * count_per_pair,
            compile_loss=is_eager or not backend.compiles_by_parts,
            whole_update=not is_eager and not backend.compiles_by_parts,
        )
        train_op.optimizer.late_starts |= plan.stage_schedule.late_starts(plan.frozen_by_stage)
        return train_op

    def _apply(self) -> Result:
        """Sums the workers' gradients, and steps the optimizer."""
        try:
            if self.team.size > 1:
                started = time.perf_counter()
                with self.team.waiting():
                    self.micro_batcher.run(self.train_op.reduce)
                self.reduction_seconds = time.perf_counter() - started
            return self.micro_batcher.run(self.train_op.apply, True)  # it is reduced already
        except BaseException:
            self.train_op.reset()
            raise

    def _broadcast(self, variables: list[tf.Variable]) -> None:
        if self.team.size > 1:
            with self.team.slow(), self.team.waiting():
                broadcast(self.team.hvd, variables)
