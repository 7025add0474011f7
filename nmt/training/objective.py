"""What a stage gives its optimizer: a summed loss with its count, and the groups of weights."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.batching.updates import PlannedUpdate
from nmt.config.schema import ParamsConfig
from nmt.model.added_rows import PACE
from nmt.model.objectives import Objective
from nmt.model.shortlist import smoothing_within
from nmt.model.transformer import Transformer
from nmt.optim.settings import Group
from nmt.optim.traits import traits
from nmt.optim.weights import matching
from nmt.planning.plan import Plan


def summed_loss(model: Transformer, plan: Plan) -> Callable[[Batch], tuple[tf.Tensor, tf.Tensor]]:
    """Returns a function from a batch to its loss and its weighted count of tokens or pairs."""
    params = plan.stage_params
    objective = Objective.of(params)
    if plan.shortlist:
        sizes = model.layout.target_vocabulary_size, plan.layout.target_vocabulary_size
        objective = objective._replace(
            label_smoothing=smoothing_within(params.label_smoothing, *sizes)
        )
    dropout = not traits(params).searches_line  # a line search needs the same function each time

    @tf.autograph.experimental.do_not_convert
    def loss(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        counted = batch.weights
        if not params.average_loss_in_time:
            counted *= tf.cast(tf.equal(batch.target_positions, 0), tf.float32)
        return model.loss(batch, objective, dropout=dropout), tf.reduce_sum(counted)

    return loss


def loss_per_token(mean_loss: float, update: PlannedUpdate, params: ParamsConfig) -> float:
    """Converts the update's mean loss, which may be per sentence, for the metrics."""
    pairs = update.packed.pairs
    tokens = float((pairs.weights * pairs.targets).sum(dtype=np.float64))
    count = tokens if params.average_loss_in_time else float(pairs.weights.sum(dtype=np.float64))
    return mean_loss * (count / (tokens or 1))


def groups_of(plan: Plan) -> tuple[Group, ...]:
    """The config's groups, and one for the rows of new tokens if they need it."""
    has_stages = len(plan.stage_schedule.stages) > 1
    groups = tuple(_for_this_stage(plan)) if has_stages else plan.config.params.groups
    added = {rows.name for rows in plan.layout.added_rows}
    if not (added and traits(plan.config.params).steps_by_size):
        return groups
    # Steps in proportion to a weight's size undo the scale that makes added rows learn faster.
    patterns = [pattern for group in groups for pattern in group.variables]
    taken = matching("params.groups", patterns, dict.fromkeys(plan.layout.shapes, ()))
    free = sorted(added - taken)
    return (*groups, Group(variables=tuple(free), learning_rate_scale=PACE)) if free else groups


def _for_this_stage(plan: Plan) -> Iterator[Group]:
    """The config's groups, without the patterns that match only what another stage trains."""
    names = dict.fromkeys(plan.layout.shapes, ())
    trained = set(names) - plan.frozen
    for index, group in enumerate(plan.config.params.groups):
        key = f"params.groups.{index}.variables"
        patterns = [p for p in group.variables if matching(key, [p], names) & trained]
        if patterns:
            yield group.model_copy(update={"variables": tuple(patterns)})
            trained -= matching(key, patterns, names)
