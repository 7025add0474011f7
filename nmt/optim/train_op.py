"""`optimize_loss`: one update, from the micro-batches to the moving average.

accumulate:  loss / count * loss scale -> gradients of unfrozen weights -> unscale -> sum
apply:       sum over workers -> mean -> add the penalty's gradient -> finite?
             -> summaries -> clip -> weight decay, optimizer -> moving average

An update is three programs: `Accumulator._accumulate`, `TrainOp._inspect` and `TrainOp._update`.
Python decides on a skip between the last two, because inside one conditional XLA would copy the
variables that it updates.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from nmt.optim.accumulator import Accumulator, DelayedUpdate
from nmt.optim.averaging import MovingAverage, make_average
from nmt.optim.catalog import make_optimizer, with_instance_keys
from nmt.optim.compiled import Compiled
from nmt.optim.distributed import DistributedOptimizer, broadcast
from nmt.optim.gradients import clips, global_norm
from nmt.optim.mixed_precision import LossScaler
from nmt.optim.options import ParameterError
from nmt.optim.result import Result, write_summaries
from nmt.optim.rollback import Rollback
from nmt.optim.scipy_lbfgs import LbfgsOptimizer
from nmt.optim.settings import HorovodOptions, Settings
from nmt.optim.weights import as_weights, unfrozen


def optimize_loss(
    loss: Callable[..., Any],
    params: Mapping[str, Any] | Settings,
    mixed_precision: bool = False,
    var_list: Iterable[Any] | None = None,
    hvd: Any = None,
    *,
    max_step: int | None = None,
    moving_average_decay: float | None = None,
    nominal_count: float | None = None,
    jit_compile: bool = True,
    compile_loss: bool = True,
    whole_update: bool = False,
) -> tuple["TrainOp", list[tf.Variable]]:
    """Returns the operation that minimises `loss`, and every variable that it keeps.

    `loss(*batch)` returns a scalar, or `(sum, count)` for exact weighting, and then any metrics
    in a dict. `params` is a run config's section of that name. `var_list` holds `tf.Variable`s or
    Keras 3 variables, with their starting values. docs/optimization.md has the other arguments.
    """
    if not callable(loss):
        raise ParameterError.at("loss", f"must be a function of a batch, not {type(loss).__name__}")
    if hvd is not None and not hasattr(hvd, "grouped_allreduce"):
        raise ParameterError.at("hvd", "must be the module horovod.tensorflow, or None")
    settings = with_instance_keys(Settings.from_params(params))
    settings.warn_of_surprises(mixed_precision)

    given = as_weights(() if var_list is None else var_list)
    weights = unfrozen(given, settings.freeze_variables)
    trained_names = {weight.name for weight in weights}
    untrained = [weight for weight in given if weight.name not in trained_names]

    optimizer = make_optimizer(settings, max_step)
    horovod = settings.horovod or HorovodOptions()
    distributed, workers = None, 1
    if hvd is not None:
        distributed, workers = DistributedOptimizer(optimizer, horovod, hvd), hvd.size()
        broadcast(hvd, [weight.variable for weight in given])
    elif horovod.compression != "none" or horovod.op == "Adasum":
        warnings.warn("horovod: compression and Adasum have no effect on one worker", stacklevel=1)
    optimizer.build(weights)
    scaler = LossScaler(settings.scale_policy()) if mixed_precision else None
    average = make_average(optimizer, moving_average_decay)
    pending = DelayedUpdate(optimizer, settings.micro_batches)
    # `tf.train.Checkpoint` knows these by their places in the list, so the order is fixed.
    state = [
        *optimizer.variables,
        *(scaler.state.values() if scaler else ()),
        *(average.averages.values() if average else ()),
        *pending.variables,
        *([scaler.last_good] if scaler else ()),
        # A Keras model's own checkpoint leaves its dropout seeds out.
        *(weight.variable for weight in untrained if "seed_generator_state" in weight.name),
    ]

    rollback = Rollback([weight.variable for weight in untrained])
    scale = scaler.state["scale"] if scaler else None
    compile_loss = jit_compile and compile_loss
    accumulator = Accumulator(
        loss, weights, pending, rollback, scale, nominal_count, workers, compile_loss
    )
    op = TrainOp(accumulator, distributed, scaler, average, state, jit_compile, whole_update)
    return op, state


def optimize(*args: Any, **kwargs: Any) -> "TrainOp":
    """`optimize_loss`, returning the operation alone."""
    return optimize_loss(*args, **kwargs)[0]


@dataclass(eq=False, repr=False)
class TrainOp:
    """Call it with each micro-batch, or drive `accumulate`, `apply` and `reset` yourself."""

    accumulator: Accumulator
    distributed: DistributedOptimizer | None
    scaler: LossScaler | None
    average: MovingAverage | None
    state: list[tf.Variable]
    jit_compile: bool
    whole_update: bool

    def __post_init__(self) -> None:
        self.pending = self.accumulator.pending
        self.optimizer = optimizer = self.pending.optimizer
        self.step = optimizer.iterations
        self.averages = self.average.averages if self.average else optimizer.evaluation_weights
        self._rate = tf.function(optimizer.rate, autograph=False)
        self.compiled_accumulate = self.accumulator.compiled
        self.compiled_inspect = Compiled(self._inspect, self.jit_compile)
        self.compiled_update: Callable[..., None] = self._update
        if optimizer.runs_in_graph:
            as_one = self.jit_compile and (self.whole_update or not optimizer.compile_by_shape())
            self.compiled_update = Compiled(self._update, as_one)

    def __call__(self, *batch: Any) -> Result:
        """One micro-batch; every `gradients_accum`-th updates. L-BFGS minimises the batch whole."""
        if isinstance(self.optimizer, LbfgsOptimizer):
            return self._minimize(self.optimizer, batch)
        loss = self.accumulate(*batch)
        return tf.cond(self.pending.is_due(), self.apply, lambda: self._result_so_far(loss))

    def accumulate(self, *batch: Any) -> tf.Tensor:
        """Adds one micro-batch's gradients to the pending update. Returns its mean loss."""
        return self.accumulator.accumulate(*batch)

    def reduce(self) -> None:
        """Sums what the workers accumulated. `apply` does it, unless told that it is done."""
        if self.distributed:
            self.distributed.reduce(self.pending)
            self.accumulator.metrics.reduce(self.distributed.hvd)

    def apply(self, reduced: bool = False) -> Result:
        """Makes one update from all that was accumulated, or skips it if that is not finite."""
        if not reduced:
            self.reduce()
        rate = self._rate()
        figures, objective = self.compiled_inspect(rate)
        metrics = self.accumulator.metrics.means()
        with tf.device("CPU"):  # the update's one wait for a GPU
            *numbers, applied, skipped, retry = tf.unstack(figures)
            fields = *numbers, applied > 0, skipped > 0, retry > 0, metrics
            is_recorded = tf.summary.should_record_summaries()
        result = Result(*fields)

        def update() -> None:
            tf.cond(is_recorded, lambda: write_summaries(self.accumulator, result), lambda: None)
            self.compiled_update(rate, objective)
            self.accumulator.end_update(undo=False)

        tf.cond(result.applied, update, self.reset)
        return result

    def reset(self) -> None:
        """Drops what was accumulated, and undoes what the loss assigned meanwhile."""
        self.accumulator.reset()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside the block, the variables hold the weights to evaluate, such as an average."""
        self._swap_averages()
        try:
            yield
        finally:
            self._swap_averages()

    def trace(self, *batch: Any) -> None:
        """Makes the three programs' graphs for batches like this one, and runs none."""
        rate, objective = tf.TensorSpec([]), tf.TensorSpec([], tf.float64)
        self.compiled_accumulate.trace(*batch)
        self.compiled_inspect.trace(rate)
        if isinstance(self.compiled_update, Compiled):
            self.compiled_update.trace(rate, objective)

    def _inspect(self, rate: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Measures the pending update, and adjusts the loss scale.

        Returns the `Result`'s figures as one float32 tensor [9], and the loss with its penalty.
        """
        gradients, _, penalty = self.accumulator.gradients()
        loss = self.pending.mean_loss()
        norm = clipped_norm = global_norm(gradients)
        finite = tf.math.is_finite(norm) & tf.math.is_finite(loss)
        scale = self._loss_scale()
        scale_came_down = self.scaler.adjust(finite, gradients) if self.scaler else False
        if clips(self.optimizer.settings):
            clipped_norm = global_norm(self.accumulator.clipped(gradients))
        applied, retry = finite & (self.pending.micro_batches > 0), ~finite & scale_came_down
        result = Result(loss, penalty, rate, norm, clipped_norm, scale, applied, ~finite, retry)
        figures = tf.stack([tf.cast(figure, tf.float32) for figure in result])
        return figures, loss + tf.cast(penalty, tf.float64)

    def _update(self, rate: tf.Tensor, objective: tf.Tensor) -> None:
        """Moves the weights and their averages, and empties the sums."""
        gradients, rows, _ = self.accumulator.gradients()
        self.optimizer.update(self.accumulator.clipped(gradients), rows, rate, objective)
        if self.average:
            self.average.update(self.step)
        self.pending.reset()

    def _result_so_far(self, loss: tf.Tensor) -> Result:
        unknown, no = tf.constant(math.nan), tf.constant(False)
        rate, scale, metrics = self._rate(), self._loss_scale(), self.accumulator.metrics.means()
        return Result(loss, unknown, rate, unknown, unknown, scale, no, no, no, metrics)

    def _loss_scale(self) -> tf.Tensor:
        return self.scaler.loss_scale if self.scaler else tf.ones([])

    def _minimize(self, optimizer: LbfgsOptimizer, batch: tuple[Any, ...]) -> Result:
        """Updates on one batch until SciPy stops, or until the loss is not finite."""
        if optimizer.finished:
            optimizer.restart()
        while True:
            self.accumulate(*batch)
            result = self.apply()
            if result.skipped:
                optimizer.retreat()
                optimizer.restart()
            if result.skipped or optimizer.finished:
                return result

    def _swap_averages(self) -> None:
        for weight in self.optimizer.weights:
            average = self.averages.get(weight.name)
            if average is not None:
                held = tf.identity(weight.variable)
                weight.variable.assign(average)
                average.assign(held)
