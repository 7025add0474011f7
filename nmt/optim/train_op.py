"""`optimize_loss`: one update, from the micro-batches to the moving average.

accumulate:  loss / count * loss scale -> gradients of unfrozen weights -> unscale -> sum
apply:       sum over workers -> mean -> add the penalty's gradient -> finite?
             -> summaries -> clip -> weight decay, optimizer -> moving average
"""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

import tensorflow as tf

from nmt.optim.accumulation import delayed_update
from nmt.optim.averaging import MovingAverage
from nmt.optim.catalog import make_optimizer, with_instance_keys
from nmt.optim.clipping import clip, clips, global_norm
from nmt.optim.compiled import Compiled
from nmt.optim.distributed import DistributedOptimizer, broadcast
from nmt.optim.external import LbfgsOptimizer
from nmt.optim.horovod_options import HorovodOptions
from nmt.optim.metrics import Metrics, with_metrics
from nmt.optim.mixed_precision import (
    MixedPrecisionOptimizerWrapper,
    get_loss_scale_from_params,
    times,
)
from nmt.optim.optimizer import Optimizer, Rows, as_dense
from nmt.optim.options import ParameterError
from nmt.optim.regularization import regularization_penalty
from nmt.optim.rollback import Rollback
from nmt.optim.settings import Settings
from nmt.optim.summaries import write_summaries
from nmt.optim.weights import Weight, as_weights, unfrozen


class Result(NamedTuple):
    """Scalar tensors. A call that only accumulates has its micro-batch's loss, and NaN norms."""

    loss: tf.Tensor  # per counted item, without the penalty
    penalty: tf.Tensor
    learning_rate: tf.Tensor
    gradient_norm: tf.Tensor  # unscaled, before clipping
    clipped_gradient_norm: tf.Tensor
    loss_scale: tf.Tensor
    applied: tf.Tensor
    skipped: tf.Tensor  # the loss or a gradient was not finite
    retry: tf.Tensor  # skipped, and the loss scale came down: the same batches may now pass

    @property
    def metrics(self) -> dict[str, tf.Tensor]:
        """Those that `loss` returns, over the update so far. Not a field: callers unpack nine."""
        return {}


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

    Args:
        loss: `loss(*batch)` returns a scalar, or a `(sum, count)` pair for exact weighting.
            A dict of metrics may follow either: `(value, {...})` or `(sum, count, {...})`.
        params: the `params` block of a run config. It is not modified.
        mixed_precision: scale the loss, for a model that computes in float16.
        var_list: `tf.Variable`s or Keras 3 variables, holding their starting values. Keras's
            dropout seeds among them, as in `model.variables`, join the returned variables.
        hvd: `horovod.tensorflow`, initialised. All workers then take rank 0's variables, and
            make each update from all their micro-batches.
        max_step: the run's length, for a schedule that follows it.
        moving_average_decay: keep an average of the weights; see `TrainOp.averaged`.
        nominal_count: about an update's whole count. Micro-batch sums are divided by it, not by
            their own counts, before scaling, so that float16 overflows alike on any split.
        jit_compile: compile with XLA.
        compile_loss: false for a loss that compiles its own parts.
        whole_update: compile the optimizer's step as one program, not one for each shape of
            weight. That spares a GPU a launch for each weight, and takes longer to compile.
    """
    if not callable(loss):
        raise ParameterError.at("loss", f"must be a function of a batch, not {type(loss).__name__}")
    if hvd is not None and not hasattr(hvd, "grouped_allreduce"):
        raise ParameterError.at("hvd", "must be the module horovod.tensorflow, or None")
    settings = with_instance_keys(Settings.from_params(params))
    settings.warn_of_surprises(mixed_precision)
    given = as_weights(() if var_list is None else var_list)
    weights = unfrozen(given, settings.freeze_variables)
    optimizer, distributed = make_optimizer(settings, max_step), None
    options = settings.horovod or HorovodOptions()
    if hvd is not None:
        distributed = DistributedOptimizer(optimizer, options, hvd)
        broadcast(hvd, [weight.variable for weight in given])
    elif options.compression != "none" or options.op == "Adasum":
        warnings.warn("horovod: compression and Adasum have no effect on one worker", stacklevel=1)
    optimizer.build(weights)
    scaler = None
    if mixed_precision:
        scaler = MixedPrecisionOptimizerWrapper(optimizer, get_loss_scale_from_params(settings))
    average = _moving_average(optimizer, moving_average_decay)
    compiling = jit_compile, distributed, compile_loss, whole_update
    train_op = TrainOp(loss, optimizer, scaler, average, nominal_count, *compiling)
    trained = {weight.name for weight in weights}
    train_op._look_after([weight for weight in given if weight.name not in trained])
    return train_op, train_op.state


def optimize(*args: Any, **kwargs: Any) -> "TrainOp":
    """`optimize_loss`, returning the operation alone."""
    return optimize_loss(*args, **kwargs)[0]


class TrainOp:
    """Call it with each micro-batch, or drive `accumulate`, `apply` and `reset` yourself."""

    def __init__(
        self,
        loss: Callable[..., Any],
        optimizer: Optimizer,
        scaler: MixedPrecisionOptimizerWrapper | None,
        average: MovingAverage | None,
        nominal_count: float | None,
        jit_compile: bool,
        distributed: DistributedOptimizer | None = None,
        compile_loss: bool = True,
        whole_update: bool = False,
    ) -> None:
        self.optimizer, self.settings, self.step = (
            optimizer,
            optimizer.settings,
            optimizer.iterations,
        )
        self._loss, self._scaler, self._average = loss, scaler, average
        self._sums_micro_batches = self.settings.gradient_reduction == "v1_sum"
        self._nominal_count = None if self._sums_micro_batches else nominal_count
        self._variables = [weight.variable for weight in optimizer.weights]
        self.pending, accumulators = delayed_update(optimizer, None, self.settings.micro_batches)
        self._distributed, self._compile_loss = distributed, jit_compile and compile_loss
        self._factor = (self.settings.horovod or HorovodOptions()).factor(
            distributed.hvd.size() if distributed else 1,
            self.settings.micro_batches,
            self._sums_micro_batches,
        )
        self.averages = average.averages if average else optimizer.evaluation_weights
        # tf.train.Checkpoint knows these by their places, so new ones go last.
        self.state = [
            *optimizer.variables,
            *(scaler.state.values() if scaler else ()),
            *(average.averages.values() if average else ()),
            *accumulators,
            *([scaler._last_good] if scaler else ()),
        ]
        self._metrics, self._rollback = Metrics(), Rollback()
        self._absorbed: list[Rollback] = []  # of the replica that made the pending update
        # Separate programs: within a conditional, XLA would copy the variables that it updates.
        self.compiled_accumulate = Compiled(self._accumulate, self._compile_loss, autograph=True)
        self.compiled_inspect = Compiled(self._inspect, jit_compile)
        as_one = jit_compile and (whole_update or not optimizer.compile_by_weight())
        self.compiled_update = (
            Compiled(self._update, as_one) if optimizer.compiles else self._update
        )
        self._rate = tf.function(optimizer.rate, autograph=False)

    def __call__(self, *batch: Any) -> Result:
        """One micro-batch; every `gradients_accum`-th updates. L-BFGS minimises the batch whole."""
        if isinstance(self.optimizer, LbfgsOptimizer):
            return self._minimize(self.optimizer, batch)
        loss = self.accumulate(*batch)
        return tf.cond(self.pending.is_due(), self.apply, lambda: self._waiting(loss))

    def accumulate(self, *batch: Any) -> tf.Tensor:
        """Adds one micro-batch's gradients to the pending update. Returns its mean loss."""
        step = self.compiled_accumulate.function
        self._rollback.begin(trace=lambda: step.get_concrete_function(*batch))
        return self.compiled_accumulate(*batch)

    def reduce(self) -> None:
        """Sums what the workers accumulated. `apply` does it, unless told that it is done."""
        if self._distributed:
            self._distributed.reduce(self.pending)
            self._metrics.reduce(self._distributed.hvd)

    def apply(self, reduced: bool = False) -> Result:
        """Makes one update from all that was accumulated, or skips it if that is not finite."""
        if not reduced:
            self.reduce()
        figures, objective = self.compiled_inspect(rate := self._rate())
        with tf.device("CPU"):  # the update's one wait for a GPU
            *numbers, applied, skipped, retry = tf.unstack(figures)
            result = Result._make([*numbers, applied > 0, skipped > 0, retry > 0])
            is_recorded = tf.summary.should_record_summaries()
        metrics = self._metrics.means()

        def update() -> None:
            tf.cond(is_recorded, lambda: self._summarize(result), lambda: None)
            self.compiled_update(rate, objective)
            self._end_update(undo=False)

        tf.cond(result.applied, update, self.reset)
        return with_metrics(result, metrics)

    def reset(self) -> None:
        """Drops what was accumulated, and undoes what the loss assigned meanwhile."""
        self.pending.reset()
        self._end_update(undo=True)

    def replica(self, loss: Callable[..., Any], variables: Sequence[tf.Variable]) -> "TrainOp":
        """An operation that accumulates on copies of the unfrozen variables, and never applies."""
        replica = copy(self)
        replica._loss, replica._variables = loss, list(variables)
        replica.pending = delayed_update(self.optimizer)[0]
        replica._metrics, replica._rollback, replica._absorbed = Metrics(), Rollback(), []
        if self._scaler:
            replica._scaler = MixedPrecisionOptimizerWrapper(self.optimizer, self._scaler.policy)
        replica.compiled_accumulate = Compiled(replica._accumulate, self._compile_loss, True)
        return replica

    def follow(self, original: "TrainOp") -> None:
        """Readies a replica for the original's next update."""
        self.reset()
        for own, variable in zip(self._variables, original._variables, strict=True):
            own.assign(variable)
        if self._scaler and original._scaler:
            self._scaler.state["scale"].assign(original._scaler.state["scale"])

    def absorb(self, replica: "TrainOp") -> None:
        """Takes what a replica accumulated as the pending update."""
        for own, variable in zip(self.pending.variables, replica.pending.variables, strict=True):
            own.assign(variable)
        self._metrics.take(replica._metrics)
        self._absorbed = [replica._rollback]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Puts the weights that evaluation should use, if they are others, in the variables."""
        self._swap_averages()
        try:
            yield
        finally:
            self._swap_averages()

    def trace(self, *batch: Any) -> None:
        """Makes the graphs for batches like this one, and runs none."""
        rate, objective = tf.TensorSpec([]), tf.TensorSpec([], tf.float64)
        self.compiled_accumulate.function.get_concrete_function(*batch)
        self.compiled_inspect.function.get_concrete_function(rate)
        if isinstance(self.compiled_update, Compiled):
            self.compiled_update.function.get_concrete_function(rate, objective)

    _trace = trace
    _pending = property(lambda self: self.pending)
    _compiled_inspect = property(lambda self: self.compiled_inspect)
    _compiled_update = property(lambda self: self.compiled_update)

    def _look_after(self, untrained: Sequence[Weight]) -> None:
        """Takes the rest of `var_list`. A Keras model's own checkpoint leaves its seeds out."""
        self.state += [w.variable for w in untrained if "seed_generator_state" in w.name]
        self._rollback.suspects = [weight.variable for weight in untrained]

    def _end_update(self, undo: bool) -> None:
        self._metrics.reset()
        for rollback in (self._rollback, *self._absorbed):
            rollback.end(undo)
        self._absorbed = []

    def _accumulate(self, *batch: Any) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._variables)
            total, count, metrics = _loss_parts(self._loss(*batch))
            # Only float16 cares how large the backward pass's numbers are.
            scale = tf.ones([])
            if self._scaler:
                scale = self._scaler.scale_loss(1 / (self._nominal_count or _or_one(count)))
            scaled = total * tf.cast(scale, total.dtype)
        gradients = tape.gradient(scaled, self._variables)
        if all(gradient is None for gradient in gradients):
            raise ParameterError.at(
                "var_list", "the loss depends on none of the unfrozen variables"
            )
        self._rollback.guard_what_was_traced()
        self._metrics.add(metrics, count)
        if self._scaler:
            gradients = [times(gradient, 1 / scale) for gradient in gradients]
        if self._sums_micro_batches:
            self._add_clipped(gradients, total, count)
        else:
            self.pending.add(gradients, count, total)
        return tf.cast(total, tf.float32) / _or_one(count)

    def _add_clipped(self, gradients: list[Any], total: tf.Tensor, count: tf.Tensor) -> None:
        """OpenNMT-tf v1: each micro-batch is normalised, penalised and clipped alone."""
        pairs = list(zip(gradients, self.optimizer.weights, strict=True))
        mean = [times(as_dense(*pair), 1 / _or_one(count)) for pair in pairs]
        penalised, _, _ = self._with_penalty(mean)
        # Clipping by value would hide an overflow, so the loss carries it to `_inspect`.
        total += tf.cast(0 * global_norm(penalised), total.dtype)
        self.pending.add(clip(penalised, self.settings), count, total, rows_from=gradients)

    def _with_penalty(self, gradients: list[tf.Tensor]) -> tuple[list[tf.Tensor], list[bool], Any]:
        """Returns the gradients with the penalty's added, which ones it reached, and its value."""
        if (options := self.settings.regularization) is None:
            return gradients, [False] * len(gradients), tf.zeros([])
        penalised = [not weight.is_bias for weight in self.optimizer.weights]
        variables = [v for v, chosen in zip(self._variables, penalised, strict=True) if chosen]
        with tf.GradientTape() as tape:
            tape.watch(variables)
            penalty = regularization_penalty(options.type, options.scale, variables)
        extra = tape.gradient(penalty, self._variables, unconnected_gradients="zero")
        return [sum(pair) for pair in zip(gradients, extra, strict=True)], penalised, penalty

    def _gradients(self) -> tuple[list[tf.Tensor], list[Rows], tf.Tensor]:
        """The update's gradients before clipping, the rows that they hold, and the penalty."""
        gradients, penalised, penalty = self._with_penalty(self._scaled(self.pending.mean()))
        if self._sums_micro_batches:
            gradients = self._scaled([total.value() for total in self.pending.sums])
        rows = zip(self.pending.rows(), penalised, strict=True)
        return gradients, [None if dense else touched for touched, dense in rows], penalty

    def _scaled(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return gradients if self._factor == 1 else [g * self._factor for g in gradients]

    def _clipped(self, gradients: list[tf.Tensor]) -> list[tf.Tensor]:
        return gradients if self._sums_micro_batches else clip(gradients, self.settings)

    def _inspect(self, rate: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Measures the pending update, as a `Result` in one tensor, and lets the scale follow."""
        gradients, _, penalty = self._gradients()
        loss, norm = self.pending.mean_loss(), global_norm(gradients)
        finite = tf.math.is_finite(norm) & tf.math.is_finite(loss)
        scale, came_down = self._loss_scale(), False
        if self._scaler:
            came_down = self._scaler.adjust(finite, gradients)
        result = Result(
            loss=tf.cast(loss, tf.float32),
            penalty=penalty,
            learning_rate=rate,
            gradient_norm=norm,
            clipped_gradient_norm=global_norm(self._clipped(gradients))
            if clips(self.settings)
            else norm,
            loss_scale=scale,
            applied=finite & (self.pending.micro_batches > 0),
            skipped=~finite,
            retry=~finite & came_down,
        )
        figures = tf.stack([tf.cast(figure, tf.float32) for figure in result])
        return figures, loss + tf.cast(penalty, tf.float64)

    def _update(self, rate: tf.Tensor, objective: tf.Tensor) -> None:
        gradients, rows, _ = self._gradients()
        self.optimizer.update(self._clipped(gradients), rows, rate, objective)
        if self._average:
            self._average.update(self.step)
        self.pending.reset()

    def _summarize(self, result: Result) -> None:
        write_summaries(
            self.settings,
            self.step + 1,
            result,
            self.optimizer.weights,
            lambda: self._gradients()[0],
            scaled=self._scaler is not None,
        )

    def _waiting(self, loss: tf.Tensor) -> Result:
        unknown, no = tf.constant(math.nan), tf.constant(False)
        rate, scale = self._rate(), self._loss_scale()
        result = Result(loss, unknown, rate, unknown, unknown, scale, no, no, no)
        return with_metrics(result, self._metrics.means())

    def _loss_scale(self) -> tf.Tensor:
        return self._scaler.loss_scale if self._scaler else tf.ones([])

    def _minimize(self, optimizer: LbfgsOptimizer, batch: tuple[Any, ...]) -> Result:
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
            if (average := self.averages.get(weight.name)) is not None:
                held = tf.identity(weight.variable)
                weight.variable.assign(average)
                average.assign(held)


def _moving_average(optimizer: Optimizer, decay: float | None) -> MovingAverage | None:
    settings, key = optimizer.settings, "moving_average_decay"
    if not decay and not settings.use_avg_model_params:
        return None
    if decay and settings.use_avg_model_params:
        raise ParameterError.at(key, "contradicts use_avg_model_params; keep one")
    if decay and not 0 < decay < 1:
        raise ParameterError.at(key, f"must be between 0 and 1; got {decay}")
    if optimizer.evaluation_weights:
        raise ParameterError.at(key, f"{settings.optimizer} picks the weights to evaluate itself")
    return MovingAverage(optimizer.weights, decay or settings.average_decay, warm_up=bool(decay))


@tf.autograph.experimental.do_not_convert
def _loss_parts(output: Any) -> tuple[tf.Tensor, tf.Tensor, Mapping[str, Any]]:
    """The sum, the count and the metrics, from any form that a loss may return."""
    parts = list(output) if isinstance(output, tuple | list) and len(output) > 1 else [output]
    metrics = parts.pop() if isinstance(parts[-1], Mapping) else {}
    expected = "must return a scalar or (sum, count), then any metrics in a dict"
    if len(parts) not in (1, 2):
        raise ParameterError.at("loss", expected)
    total, count = tf.convert_to_tensor(parts[0]), parts[1] if parts[1:] else 1
    if total.shape.rank:
        raise ParameterError.at("loss", f"must return a scalar or (sum, count), not {total.shape}")
    total = tf.cast(total, tf.float32) if total.dtype.size < 4 else total
    return total, tf.cast(count, tf.float32), metrics


def _or_one(count: tf.Tensor) -> tf.Tensor:
    return tf.where(count > 0, count, 1.0)
