"""Muon (Jordan et al., 2024): a hidden matrix moves along its orthogonalised momentum."""

from __future__ import annotations

import re

from nmt.optim.lazy import tf
from nmt.optim.options import Count, Fraction, Positive, Regex
from nmt.optim.rules.adam import Adam
from nmt.optim.rules.base import RULES, Rule, Shape, Slot, Slots, Step, average


def orthogonalize(matrix: tf.Tensor, steps: int) -> tf.Tensor:
    """[m, n] -> [m, n], with singular values near 1, by the quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:  # the smaller Gram matrix is cheaper
        return tf.transpose(orthogonalize(tf.transpose(matrix), steps))
    matrix /= tf.norm(matrix) + 1e-7
    for _ in range(steps):
        gram = tf.matmul(matrix, matrix, transpose_b=True)
        matrix = 3.4445 * matrix + (-4.7750 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix


@RULES.register("Muon")
class Muon(Rule):
    """Vectors, and matrices whose name holds `adam_variables`, are left to Adam."""

    momentum: Fraction = 0.95
    nesterov: bool = True
    ns_steps: Count = 5
    adam_variables: Regex = "emb|^decoder/output/"
    adam_learning_rate_scale: Positive = 0.3
    adam_beta_1: Fraction = 0.9
    adam_beta_2: Fraction = 0.98
    epsilon: Positive = 1e-7

    def for_weight(self, name: str, shape: Shape) -> tuple[Rule, float]:
        if len(shape) >= 2 and not re.search(self.adam_variables, name):
            return self, 1.0
        adam = Adam(beta_1=self.adam_beta_1, beta_2=self.adam_beta_2, epsilon=self.epsilon)
        return adam, self.adam_learning_rate_scale

    def init(self, shape: Shape) -> dict[str, Slot]:
        return {"m": Slot(shape)}

    def update(self, weight: tf.Tensor, gradient: tf.Tensor, slots: Slots, step: Step) -> tf.Tensor:
        slots.m = average(slots.m, self.momentum, gradient)
        direction = average(slots.m, self.momentum, gradient) if self.nesterov else slots.m
        matrix = tf.reshape(direction, [-1, weight.shape[-1]])
        inputs, outputs = matrix.shape
        change = orthogonalize(matrix, self.ns_steps) * max(1, outputs / inputs) ** 0.5
        return weight - step.rate * tf.reshape(change, weight.shape)
