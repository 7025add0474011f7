"""Checks, at each summary and checkpoint, that the workers still hold the same weights."""

import numpy as np
import tensorflow as tf

from nmt.console import warn
from nmt.training.learner import Learner
from nmt.training.run import Hook, Metrics, Run

_ROUNDING = 1e-5


class Agreement(Hook):
    def __init__(self, learner: Learner) -> None:
        self.learner, self.team = learner, learner.team
        self._weights = [weight for weight in learner.model.weights.values() if weight.trainable]
        self._summary = tf.function(self._summarize, autograph=False)

    def on_summary(self, run: Run, metrics: Metrics) -> None:
        self.check(run.step)

    def check(self, step: int) -> None:
        if self.team.size == 1:
            return
        with self.team.slow():
            own = [part.numpy().tolist() for part in self._summary()]
        (bits, norms), *others = self.team.gather(own)
        for rank, (_, other_norms) in enumerate(others, 1):
            if not np.allclose(other_norms, norms, rtol=_ROUNDING, atol=0):
                self.team.fail(
                    f"rank {rank}'s weights differ from rank 0's at step {step:,}; check its "
                    "hardware and its installation, then resume from the last checkpoint"
                )
        if any(other_bits != bits for other_bits, _ in others):
            warn("the workers' weights differ by rounding, as on unlike hardware; taking rank 0's")
            self.learner.broadcast_state()

    def _summarize(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns a checksum of each weight's bits and its L1 norm, both [weights]."""
        bits = [tf.reduce_sum(tf.bitcast(weight, tf.int32)) for weight in self._weights]
        return tf.stack(bits), tf.stack([tf.reduce_sum(tf.abs(weight)) for weight in self._weights])
