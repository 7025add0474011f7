"""A learner's tensors, on their way from a checkpoint or a starting model, and into checkpoints."""

import os
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np
import tensorflow as tf

from nmt.cache import Cache
from nmt.checkpoints.checkpoint import OPTIMIZER_FILE, RAW, Checkpoint, Tensors
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.config.schema import RunConfig
from nmt.distributed.team import Team
from nmt.model.layout import Layout, Shape
from nmt.model.lora import merged
from nmt.model.quantization import quantized_names, row_blocks
from nmt.optim.train_op import TrainOp
from nmt.planning.plan import Plan


class Originals:
    """The first values of the weights that training holds only in part: quantized, or without some
    rows. They lie in a nameless file, since the model that they came from may be replaced."""

    def __init__(self, config: RunConfig, team: Team) -> None:
        # Only rank 0's machine has the run folder.
        self._folder = (
            Path(config.model_dir or ".") if team.leads else Cache(config.data.cache_dir).root
        )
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
        """The whole weight, of the `shape` that the plan's layout gives it."""
        team, is_listed = self.team, name in self.plan.listed_rows
        values = self._first(name, shape) if team.leads else np.zeros(shape, np.float32)
        if is_listed or name in self._quantized:
            if team.size > 1:  # `optimize_loss` never sees these values
                for rows in row_blocks(shape):
                    sent = team.broadcast(values[rows])
                    if not team.leads:
                        values[rows] = sent
            # All workers validate, and an elastic team may make any of them the one that saves.
            if is_listed or team.leads or team.is_elastic:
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
    params, before, layout = plan.config.params, checkpoint.settings["params"], plan.layout
    scale_keys = params.loss_scale, params.loss_scale_params
    is_new_scale = scale_keys != (before.get("loss_scale"), before["loss_scale_params"])
    for name, variable in optimizer_state(train_op).items():
        is_stale = is_new_scale and name.startswith("loss_scale/")
        if name in checkpoint.optimizer_shapes and not is_stale:
            stored = checkpoint.tensor(OPTIMIZER_FILE, name)
            if stored.shape != variable.shape:
                table = name.removeprefix("slots/").rpartition("/")[0]
                stored = _with_stored_rows(variable.numpy(), stored, table, checkpoint, plan)
            variable.assign(stored)
    merged_names, shapes = _merged_names(layout), layout.shapes
    for name, average in train_op.averages.items():
        if name not in merged_names:  # theirs are in the state above
            average.assign(plan.listed(name, checkpoint.weight(name, shapes[name])))


def _with_stored_rows(
    slot: np.ndarray, stored: np.ndarray, table: str, checkpoint: Checkpoint, plan: Plan
) -> np.ndarray:
    """A table's new `slot`, with the state of the pieces that the stored shortlist had too."""
    side, size = plan.layout.tables[table], plan.layout.shapes[table][0]
    new, old = (
        s.of(side) if s else np.arange(size) for s in (plan.shortlist, checkpoint.shortlist)
    )
    _, new_places, old_places = np.intersect1d(new, old, return_indices=True)
    slot[new_places] = stored[old_places]
    return slot


def plain_weights(plan: Plan, weights: Mapping[str, tf.Variable], originals: Originals) -> Tensors:
    """The weights of a plain model with all its pieces. Adapters and added rows are merged in.

    A tensor is fetched only when it is read; on a CPU it is a view.
    """
    layout, adapters = plan.layout, plan.layout.adapters
    whole = partial(_whole, plan, weights, originals)

    def plain(name: str) -> np.ndarray:
        if added := layout.added_rows_of(name):
            return added.written_into(whole(name), whole(added.name))
        if name in adapters.kernels:
            own = replace(adapters, kernels=(name,))
            return merged({key: whole(key) for key in (name, *own.names)}, own)[name]
        return whole(name)

    return LazyTensors(layout.plain.shapes, plain)


def checkpoint_tensors(
    plan: Plan, weights: Mapping[str, tf.Variable], train_op: TrainOp, originals: Originals
) -> tuple[Tensors, Tensors]:
    """Returns the weights to translate with, and the rest that training needs.

    The first are plain, and are the moving averages if there are any. The second are the
    optimizer's state and, under `RAW`, each weight that the first displace.
    """
    merged_names, state = _merged_names(plan.layout), optimizer_state(train_op)
    for name, average in train_op.averages.items():
        if name not in merged_names:  # it is among the weights
            del state[_name_of(average)]
    displaced = *plan.layout.adapters.kernels, *merged_names, *train_op.averages

    def rest(name: str) -> np.ndarray:
        if name in state:
            return _array(state[name])
        return _whole(plan, weights, originals, name.removeprefix(RAW))

    names = dict.fromkeys([*state, *(RAW + name for name in displaced)])
    to_translate_with = plain_weights(plan, {**weights, **train_op.averages}, originals)
    return to_translate_with, LazyTensors(names, rest)


def _whole(
    plan: Plan, weights: Mapping[str, tf.Variable], originals: Originals, name: str
) -> np.ndarray:
    """A weight in float32, with all its rows."""
    if name not in originals.places:
        return _array(weights[name])
    values = originals[name]
    if name in weights:  # or else it is quantized, and so frozen
        values[plan.listed_rows[name]] = _array(weights[name])
    return values


def _array(variable: tf.Variable) -> np.ndarray:
    return np.asarray(memoryview(variable.value()))


def _merged_names(layout: Layout) -> list[str]:
    """The weights that a checkpoint's model has only as part of others."""
    return [*layout.adapters.names, *(rows.name for rows in layout.added_rows)]


def _name_of(variable: tf.Variable) -> str:
    return variable.name.removesuffix(":0")
