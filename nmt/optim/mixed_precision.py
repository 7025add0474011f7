"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from nmt.optim.gradients import as_dense, global_norm, times
from nmt.optim.loss_scales import LossScale
from nmt.optim.optimizer import Optimizer
from nmt.optim.settings import Settings
from nmt.optim.weights import as_weights, state_variable


def get_loss_scale_from_params(params: Mapping[str, Any] | Settings) -> LossScale:
    """The policy that `loss_scale` and `loss_scale_params` describe."""
    return Settings.from_params(params).scale_policy()


class LossScaler:
    """The loss scale's variables, and the policy that moves them."""

    def __init__(self, policy: LossScale) -> None:
        self.policy = policy
        self.state = {
            name: state_variable(f"loss_scale/{name}", float(value), tf.float64)
            for name, value in policy.init().items()
        }
        # `state` as the last finite update left it. All zeros until an update has been seen.
        self.last_good = state_variable("loss_scale/last_good", [0.0] * len(self.state), tf.float64)

    @property
    def loss_scale(self) -> tf.Tensor:
        return tf.cast(self.state["scale"], tf.float32)

    def adjust(self, finite: tf.Tensor, gradients: Sequence[tf.Tensor]) -> tf.Tensor:
        """Moves the scale after an update's unscaled gradients. Returns whether it came down.

        If even the lowest scale fails, the batch is the cause, and the last good state comes back.
        """
        before = tf.stack(list(self.state.values()))
        last_good = tf.where(tf.reduce_any(self.last_good != 0), self.last_good, before)
        state = SimpleNamespace(**{name: variable.value() for name, variable in self.state.items()})
        self.policy.update(state, finite, list(gradients))
        came_down = tf.cast(state.scale, tf.float32) < self.loss_scale
        after = tf.stack([getattr(state, name) for name in self.state])
        after = tf.where(finite | came_down, after, last_good)
        for variable, value in zip(self.state.values(), tf.unstack(after), strict=True):
            variable.assign(value)
        self.last_good.assign(tf.where(finite, after, last_good))
        return came_down


class MixedPrecisionOptimizerWrapper(LossScaler):
    """An optimizer for the gradients of `scale_loss(loss)`. It skips those that overflow."""

    def __init__(
        self, optimizer: Optimizer, loss_scale: LossScale | float | str | None = None
    ) -> None:
        if not isinstance(loss_scale, LossScale):
            loss_scale = get_loss_scale_from_params({"loss_scale": loss_scale})
        super().__init__(loss_scale)
        self.optimizer = optimizer

    @property
    def variables(self) -> list[tf.Variable]:
        return [*self.optimizer.variables, *self.state.values(), self.last_good]

    def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
        return tf.cast(loss, tf.float32) * self.loss_scale

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]]) -> tf.Tensor:
        """Unscales and applies gradients. Returns whether they were finite, and so applied."""
        scaled, variables = zip(*grads_and_vars, strict=True)
        weights = as_weights(variables)
        if not self.optimizer.weights:
            self.optimizer.build(weights)
        gradients = [times(gradient, 1 / self.loss_scale) for gradient in scaled]
        dense = [as_dense(*pair) for pair in zip(gradients, weights, strict=True)]
        finite = tf.math.is_finite(global_norm(dense))
        self.adjust(finite, dense)
        pairs = list(zip(gradients, variables, strict=True))
        tf.cond(finite, lambda: self.optimizer.apply_gradients(pairs), lambda: None)
        return finite
