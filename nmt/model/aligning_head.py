"""The first head of the last cross-attention, whose weights serve as word alignments.

Its scores are computed a second time here, so that attention's kernels and the searches need not
return them, and a run without alignments pays nothing.
"""

from typing import TYPE_CHECKING, NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from nmt.batching.batch import Batch
from nmt.model.objectives import alignment_loss
from nmt.model.scope import Scope

if TYPE_CHECKING:
    from nmt.model.transformer import Transformer


class AligningHead(NamedTuple):
    """It holds the inputs of its sublayer."""

    model: "Transformer"
    scope: Scope
    states: Tensor  # [rows, target, width]
    memory: Tensor  # [rows, source, width]
    mask: Tensor  # [rows, 1, target, source]

    def attention(self) -> Tensor:
        """[rows, target, source]."""
        return tf.nn.softmax(self.scores() + self.mask[:, 0])

    def loss(self, batch: Batch, kind: str) -> Tensor:
        """The `alignment_loss` against the batch's links."""
        inputs = self.states, self.memory, self.mask, batch.links, batch.weights
        return self.model.kernels.run(_loss, self.scope, self.model, kind, *inputs)

    def scores(self) -> Tensor:
        model, scope, config = self.model, self.scope, self.model.config
        inputs = model.norm(scope / "norm", self.states) if config.pre_norm else self.states
        (queries,) = model.project(scope, inputs, "query")
        (keys,) = model.project(scope, self.memory, "key")
        queries, keys = queries[:, :1], model.norm_and_rotate(keys[:, :1])
        if config.scale_queries:
            queries *= config.depth**-0.5
        scores = tf.matmul(queries, keys, transpose_b=True)[:, 0]
        return tf.cast(model.kernels.barrier(scores), tf.float32)


def _loss(scope: Scope, model: "Transformer", kind: str, *inputs: Tensor) -> Tensor:
    states, memory, mask, links, weights = inputs
    scores = AligningHead(model, scope, states, memory, mask).scores()
    return alignment_loss(scores, mask[:, 0], links, weights, kind)
