"""The programs that a run would use on a card, as StableHLO with names for what goes in and out."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from nmt.distributed.team import Team
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.model.layout import Shape
from nmt.optim.weights import restore
from nmt.planning.job import Job, fit, longest_decoded
from nmt.planning.precision import with_precision
from nmt.runtime.backend import named_device
from nmt.training.learner import Learner

_IN_PLACE = re.compile(r"parameter_number = (\d+) : i64}, output_index = array<i64: (\d+)>")


class Program(NamedTuple):
    text: str
    inputs: list[str]  # `given/0`, `given/1` and so on, then variables
    updated: dict[int, str]  # the variables among the outputs, by their places


def _zeros(name: str, shape: Shape) -> np.ndarray:
    return np.zeros(shape, np.float32)


def _bytes(variables: Iterable[tf.Variable]) -> int:
    return sum(variable.dtype.size * variable.shape.num_elements() for variable in variables)


class GpuRun:
    def __init__(self, job: Job, card: str, with_weights: bool = False) -> None:
        self.device, team = named_device(card), Team()
        plan = job.plan(job.folder.latest(for_training=True), team)
        self.plan = with_precision(plan, self.device, team)
        self.sizing = fit(self.plan, self.device)
        weights = None if with_weights else _zeros  # the compiler needs only their shapes
        self.learner = Learner(self.plan, self.sizing.rows, team, self.device.backend, weights)
        model = self.learner.model
        variables = [
            *model.weights.values(),
            *model.quantized.values(),
            *self.learner.train_op.state,
        ]
        self.variables = {variable.name.removesuffix(":0"): variable for variable in variables}
        whole = self.learner.whole_vocabulary
        self._whole_tables = whole.tables if whole else {}

    @property
    def lasting_bytes(self) -> int:
        return _bytes(self.variables.values())

    @property
    def validation_bytes(self) -> int:
        """The variables' while validating: without the gradients, and with all the pieces."""
        sums = self.learner.train_op.pending.sums
        return self.lasting_bytes - _bytes(sums) + _bytes(self._whole_tables.values())

    def accumulate(self, batch: Any) -> Program:
        """With a frozen encoder's outputs given, unless new tokens may need its gradient."""
        plan, layout = self.plan, self.learner.model.layout
        if plan.caches_encoder and not layout.added_rows_of(layout.embedding("source")):
            shape = *batch.source_ids.shape, layout.config.num_units
            batch = batch._replace(memory=tf.zeros(shape, self.learner.model.dtype))
        return self.export(self.learner.train_op.compiled_accumulate.function, [batch])

    def optimize(self) -> dict[str, Program]:
        """L-BFGS steps on the host, so it has no `update`."""
        op, rate, objective = self.learner.train_op, np.float32(0), np.float64(0)
        programs = {"inspect": self.export(op.compiled_inspect.function, [rate])}
        if function := getattr(op.compiled_update, "function", None):
            programs["update"] = self.export(function, [rate, objective])
        return programs

    def decode(self) -> Program:
        """For the longest source that validation has, or else for a short one."""
        plan, length = self.plan, longest_decoded(self.plan) or 32
        params, batching = plan.config.params, plan.config.eval
        for table in self._whole_tables.values():
            restore(table, tf.zeros(table.shape, table.dtype))
        return self.export(*self.engine().search_program(plan.codec, params, batching, length))

    def engine(self) -> CheckpointEngine:
        """The one that validation would use."""
        precision, allowance = self.plan.config.train.precision, self.sizing.evaluation_allowance
        return CheckpointEngine(self.learner.whole_model, precision, allowance, self.device.backend)

    def export(self, function: Any, given: Sequence[Any]) -> Program:
        given = tf.nest.map_structure(lambda v: v if type(v) is int else tf.constant(v), given)
        text = function.experimental_get_compiler_ir(*given)(stage="stablehlo")
        names = {variable.handle.ref(): name for name, variable in self.variables.items()}
        names |= {table.handle.ref(): f"whole/{name}" for name, table in self._whole_tables.items()}
        captured = function.get_concrete_function(*given).captured_inputs
        inputs = [f"given/{n}" for n, _ in enumerate(filter(tf.is_tensor, tf.nest.flatten(given)))]
        inputs += [names[handle.ref()] for handle in captured]
        updated = {int(place): inputs[int(number)] for number, place in _IN_PLACE.findall(text)}
        return Program(text, inputs, updated)
