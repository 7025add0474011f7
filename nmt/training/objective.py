"""What a run minimises: a loss that is summed, with the count that it is later divided by."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.batching.updates import PlannedUpdate
from nmt.config.schema import ParamsConfig
from nmt.model.objectives import Objective
from nmt.model.transformer import Transformer
from nmt.optim.traits import traits
from nmt.planning.plan import Plan


def summed_loss(
    model: Transformer, params: ParamsConfig
) -> Callable[[Batch], tuple[tf.Tensor, tf.Tensor]]:
    """Returns a function from a batch to two scalars: its loss, and its weighted count.

    The count is of target tokens with `average_loss_in_time`, and otherwise of sentences.
    """
    objective = Objective.of(params)
    dropout = not traits(params).searches_line  # a line search needs the same function each time

    @tf.autograph.experimental.do_not_convert
    def loss(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        counted = batch.weights
        if not params.average_loss_in_time:
            counted *= tf.cast(tf.equal(batch.target_positions, 0), tf.float32)
        return model.loss(batch, objective, dropout=dropout), tf.reduce_sum(counted)

    return loss


def usual_count(plan: Plan) -> float:
    """About the count of a whole update."""
    if plan.stage_params.average_loss_in_time:
        return plan.stream.pairs_per_update * plan.stream.mixture.mean_length("target")
    return plan.stream.pairs_per_update


def loss_per_token(mean_loss: float, update: PlannedUpdate, params: ParamsConfig) -> float:
    """Converts the update's mean loss, which may be per sentence, for the metrics."""
    pairs = update.packed.pairs
    tokens = float((pairs.weights * pairs.targets).sum(dtype=np.float64))
    count = tokens if params.average_loss_in_time else float(pairs.weights.sum(dtype=np.float64))
    return mean_loss * (count / (tokens or 1))
