"""Runs a Keras 3 optimizer under our schedule, groups and weight decay."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from nmt.optim.learning_rate import RateFunction
from nmt.optim.optimizer import Optimizer, Rows
from nmt.optim.options import ParameterError
from nmt.optim.settings import Settings
from nmt.optim.weights import Weight, state_variable


class KerasOptimizer(Optimizer):
    """Without a `schedule`, the Keras optimizer keeps the rate that it was built with."""

    def __init__(self, settings: Settings, schedule: RateFunction | None) -> None:
        self.inner = _inner(settings)
        self.sets_rate = schedule is not None
        if self.sets_rate and not hasattr(self.inner._learning_rate, "assign"):
            raise ParameterError.at("learning_rate", "the optimizer has its own schedule; keep one")
        super().__init__(settings, schedule or (lambda _: self.inner.learning_rate))

    def build(self, weights: Sequence[Weight]) -> None:
        super().build(weights)
        if self.inner.built:
            raise ParameterError.at("optimizer", "this instance is in use; pass a new one")
        self.inner.build([weight.variable for weight in weights])
        # Keras numbers its names by process, so they are replaced by ones that a resume finds.
        for index, variable in enumerate(self.inner.variables):
            if variable is not self.inner._learning_rate or not self.sets_rate:
                variable._value = state_variable(f"slots/keras/{index}", variable.value)
                self.variables.append(variable.value)

    def update(
        self, gradients: Sequence[tf.Tensor], rows: Sequence[Rows], rate: tf.Tensor, loss: tf.Tensor
    ) -> None:
        if self.sets_rate:
            self.inner.learning_rate = rate
        starts = []
        for weight, pace, touched in zip(self.weights, self.paces, rows, strict=True):
            if pace.weight_decay:
                share = self.decay_share(weight.variable, pace, touched, rate * pace.rate_scale)
                weight.variable.assign_sub(share * weight.variable)
            starts.append(None if pace.rate_scale == 1 else tf.identity(weight.variable))
        self.inner.apply(list(gradients), [weight.variable for weight in self.weights])
        for weight, pace, start in zip(self.weights, self.paces, starts, strict=True):
            if start is not None:
                weight.variable.assign(start + pace.rate_scale * (weight.variable - start))
            if weight.constraint:
                weight.variable.assign(weight.constraint(weight.variable))
        self.iterations.assign_add(1)


def _inner(settings: Settings) -> Any:
    import keras  # slow to load, and most runs do without it

    if isinstance(settings.optimizer, keras.optimizers.Optimizer):
        return settings.optimizer
    if not isinstance(settings.optimizer, str):
        raise ParameterError.at("optimizer", "expected a name, or an optimizer of nmt or Keras 3")
    for key, ours in (
        ("learning_rate", "learning_rate"),
        ("use_ema", "use_avg_model_params"),
        ("loss_scale_factor", "loss_scale"),
        ("gradient_accumulation_steps", "gradients_accum"),
    ):
        if key in settings.optimizer_params:
            raise ParameterError.at(f"optimizer_params.{key}", f"use params.{ours} instead")
    try:
        return getattr(keras.optimizers, settings.optimizer)(**settings.optimizer_params)
    except (TypeError, ValueError) as error:
        raise ParameterError.at("optimizer_params", f"{settings.optimizer}: {error}") from None
