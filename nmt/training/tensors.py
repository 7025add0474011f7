"""A learner's tensors, on their way from a checkpoint or a starting model, and into checkpoints."""

import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import tensorflow as tf

from nmt.checkpoints.checkpoint import OPTIMIZER_FILE, RAW, Checkpoint, Tensors
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.distributed.team import Team
from nmt.model.layout import Layout, Shape
from nmt.model.lora import merged
from nmt.model.quantization import quantized_names, row_blocks
from nmt.optim.train_op import TrainOp
from nmt.planning.plan import Plan


class Originals:
    """The float32 values of the quantized weights, which checkpoints need to the bit. They lie in
    a nameless file, since the model or checkpoint that they came from may be replaced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.places: dict[str, tuple[int, Shape]] = {}  # in the file

    def __setitem__(self, name: str, values: np.ndarray) -> None:
        self.places[name] = self._file.seek(0, os.SEEK_END), values.shape
        self._file.write(np.ravel(values).data)
        self._file.flush()

    def __getitem__(self, name: str) -> np.ndarray:
        start, shape = self.places[name]
        values = np.empty(shape, np.float32)
        self._file.seek(start)
        self._file.readinto(values.data)  # type: ignore[attr-defined]
        return values

    @cached_property
    def _file(self) -> IO[bytes]:
        self._folder.mkdir(parents=True, exist_ok=True)
        file = tempfile.TemporaryFile(dir=self._folder)
        weakref.finalize(self, file.close)
        return file


class FirstWeights:
    """Rank 0 reads each weight. Others start from zeros, and `optimize_loss` sends them its own."""

    def __init__(self, plan: Plan, team: Team, originals: Originals) -> None:
        self.plan, self.team, self.originals = plan, team, originals
        precision = plan.config.train.frozen_precision
        self._quantized = quantized_names(plan.layout, plan.frozen, precision)

    def __call__(self, name: str, shape: Shape) -> np.ndarray:
        team = self.team
        values = self._first(name, shape) if team.leads else np.zeros(shape, np.float32)
        if name in self._quantized:
            if team.size > 1:  # `optimize_loss` never sees these weights
                for rows in row_blocks(shape):
                    sent = team.broadcast(values[rows])
                    if not team.leads:
                        values[rows] = sent
            if team.leads or team.is_elastic:  # which may make any worker the one that saves
                self.originals[name] = values
        return values

    def _first(self, name: str, shape: Shape) -> np.ndarray:
        layout = self.plan.layout
        if added := layout.added_rows_of(name):
            # The table's own rows for new tokens are unused. Zeros are the same after any resume.
            return added.written_into(self._stored(name, shape), 0)
        if not self.plan.resumed:
            for added in layout.added_rows:
                if name == added.name:
                    return added.taken_from(self._stored(added.table, layout.shapes[added.table]))
        return self._stored(name, shape)

    def _stored(self, name: str, shape: Shape) -> np.ndarray:
        plan = self.plan
        if plan.resumed:
            return plan.resumed.training_weight(name, shape)
        if plan.initial and name not in plan.layout.adapters.names:
            return plan.initial.weight(name, shape)
        return plan.layout.first_value(name, shape, plan.config.train.seed)


def optimizer_state(train_op: TrainOp) -> dict[str, tf.Variable]:
    """The state that checkpoints hold. It lacks the accumulators, which are empty by then."""
    named = {_name_of(variable): variable for variable in train_op.state}
    return {name: v for name, v in named.items() if not name.startswith("accumulator/")}


def restore_optimizer(train_op: TrainOp, checkpoint: Checkpoint, plan: Plan) -> None:
    """State that the checkpoint lacks, for an unfrozen weight or a new loss scale, starts anew."""
    params, before = plan.config.params, checkpoint.settings["params"]
    scale_keys = params.loss_scale, params.loss_scale_params
    is_new_scale = scale_keys != (before.get("loss_scale"), before["loss_scale_params"])
    for name, variable in optimizer_state(train_op).items():
        is_stale = is_new_scale and name.startswith("loss_scale/")
        if name in checkpoint.optimizer_shapes and not is_stale:
            variable.assign(checkpoint.tensor(OPTIMIZER_FILE, name))
    merged_names = _merged_names(plan.layout)
    for name, average in train_op.averages.items():
        if name not in merged_names:  # theirs are in the state above
            average.assign(checkpoint.weight(name, tuple(average.shape)))


def checkpoint_tensors(
    layout: Layout, weights: Mapping[str, tf.Variable], train_op: TrainOp, originals: Originals
) -> tuple[Tensors, Tensors]:
    """Returns the weights to translate with, and the rest that training needs.

    The first are those of a plain model: moving averages, with adapters and added rows merged in.
    The second are the optimizer's state and, under `RAW`, each weight that the first displace.
    A tensor is fetched only when it is read; on a CPU it is a view.
    """
    adapters, merged_names = layout.adapters, _merged_names(layout)
    # A quantized weight has no float32 variable, so its name stands for its original.
    raw: dict[str, tf.Variable | str] = {name: name for name in originals.places} | dict(weights)
    best = raw | train_op.averages
    rest: dict[str, tf.Variable | str] = dict(optimizer_state(train_op))
    for name in (*adapters.kernels, *merged_names, *train_op.averages):
        rest[RAW + name] = raw[name]
    for name, average in train_op.averages.items():
        if name not in merged_names:  # it is among the weights
            del rest[_name_of(average)]

    def array(source: tf.Variable | str) -> np.ndarray:
        if isinstance(source, str):
            return originals[source]
        return np.asarray(memoryview(source.value()))

    def plain(name: str) -> np.ndarray:
        if added := layout.added_rows_of(name):
            return added.written_into(array(best[name]), array(best[added.name]))
        if name in adapters.kernels:
            own = replace(adapters, kernels=(name,))
            return merged({key: array(best[key]) for key in (name, *own.names)}, own)[name]
        return array(best[name])

    return LazyTensors(layout.plain.shapes, plain), LazyTensors(rest, lambda n: array(rest[n]))


def _merged_names(layout: Layout) -> list[str]:
    """The weights that a checkpoint's model has only as part of others."""
    return [*layout.adapters.names, *(rows.name for rows in layout.added_rows)]


def _name_of(variable: tf.Variable) -> str:
    return variable.name.removesuffix(":0")
