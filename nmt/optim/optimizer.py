"""Applies a rule to variables: slots, per-group rates, decoupled weight decay and lazy rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, cast

import tensorflow as tf

from nmt.optim.gradients import as_dense, clip, rows_of
from nmt.optim.learning_rate import RateFunction
from nmt.optim.options import ParameterError
from nmt.optim.rules.base import Rule, Slot, Slots, Step
from nmt.optim.settings import Group, Settings
from nmt.optim.weights import Weight, as_weights, matching, state_variable

Rows: TypeAlias = "tf.Tensor | None"  # bool [rows]: which had a gradient. None means all


class Pace(NamedTuple):
    """How fast one weight moves and decays."""

    rate_scale: float
    weight_decay: float


class Optimizer:
    """The part that all optimizers share. Call `build` once, then `update` for each step."""

    runs_in_graph = True  # whether `update` can be traced
    finished = False  # whether it has converged by a test of its own

    def __init__(self, settings: Settings, schedule: RateFunction) -> None:
        self.settings = settings
        self.schedule = schedule
        self.iterations = state_variable("step", 0, tf.int64)
        self.weights: list[Weight] = []
        self.variables = [self.iterations]
        self.late_starts: dict[str, int] = {}  # by weight: the updates made before it joined
        self.evaluation_weights: dict[str, tf.Variable] = {}

    def build(self, weights: Sequence[Weight]) -> None:
        self.weights = list(weights)
        self.paces = _paces(self.weights, self.settings)

    @property
    def needs_rows(self) -> bool:
        """Whether `update` must know which rows had a gradient."""
        return any(pace.weight_decay for pace in self.paces)

    def compile_by_shape(self) -> bool:
        """Asks `update` to use one XLA program for each shape. Returns whether it will.

        One program for all weights takes several times as long to compile, and on a CPU holds all
        their temporaries at once. But code that XLA may refuse, such as Keras's or a caller's, must
        be one program, so that the refusal comes before any weight moves.
        """
        return False

    def rate(self) -> tf.Tensor:
        """The learning rate of the next update."""
        return tf.cast(self.schedule(self.iterations), tf.float32)

    def update(
        self, gradients: Sequence[tf.Tensor], rows: Sequence[Rows], rate: tf.Tensor, loss: tf.Tensor
    ) -> None:
        """Moves the weights by dense gradients that are ready to use, and counts the step."""
        raise NotImplementedError

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Any]]) -> None:
        """Clips and applies gradients, dense or sparse, for use without `optimize_loss`."""
        gradients, variables = zip(*grads_and_vars, strict=True)
        weights = as_weights(variables)
        if not self.weights:
            self.build(weights)
        if [w.variable.ref() for w in weights] != [w.variable.ref() for w in self.weights]:
            raise ParameterError.at("grads_and_vars", "must list the same variables in every call")
        pairs = list(zip(gradients, weights, strict=True))
        dense = clip([as_dense(*pair) for pair in pairs], self.settings)
        self.update(dense, [rows_of(*pair) for pair in pairs], self.rate(), tf.zeros([]))

    def decay_share(self, weight: tf.Tensor, pace: Pace, rows: Rows, rate: tf.Tensor) -> tf.Tensor:
        """The share of each element that weight decay takes in this step."""
        share = tf.constant(pace.weight_decay, weight.dtype)
        if self.settings.scale_weight_decay:
            share *= tf.cast(rate, share.dtype)
        return share if rows is None else share * tf.cast(_spread(rows, weight), share.dtype)


class RuleOptimizer(Optimizer):
    def __init__(self, settings: Settings, schedule: RateFunction) -> None:
        super().__init__(settings, schedule)
        self.rule = cast(Rule, settings.rule)
        self.slots: list[dict[str, tf.Variable]] = []
        self._jit_compile: bool | None = None

    def compile_by_shape(self) -> bool:
        self._jit_compile = self.rule.is_built_in or None
        return self.rule.is_built_in

    def build(self, weights: Sequence[Weight]) -> None:
        super().build(weights)
        for weight in weights:
            rule, _ = self.rule.for_weight(weight.name, weight.shape)
            slots = {key: _slot(key, slot, weight) for key, slot in rule.init(weight.shape).items()}
            self.slots.append(slots)
            self.variables += slots.values()
            if rule.evaluation_slot:
                self.evaluation_weights[weight.name] = slots[rule.evaluation_slot]

    @property
    def needs_rows(self) -> bool:
        return self.rule.lazy or super().needs_rows

    def rate(self) -> tf.Tensor:
        return super().rate() * self.rule.warmup_factor(tf.cast(self.iterations + 1, tf.float32))

    def update(
        self, gradients: Sequence[tf.Tensor], rows: Sequence[Rows], rate: tf.Tensor, loss: tf.Tensor
    ) -> None:
        number = tf.cast(self.iterations.assign_add(1), tf.float64)
        functions: dict[Any, Callable[..., Any]] = {}  # weights of one kind share their programs
        parts = zip(self.weights, gradients, rows, self.slots, self.paces, strict=True)
        for weight, gradient, touched, state, pace in parts:
            rule, rule_scale = self.rule.for_weight(weight.name, weight.shape)
            kind = rule, rule_scale, pace
            if kind not in functions:
                advance = partial(self._advance, rule, rule_scale, pace)
                if not tf.executing_eagerly():
                    advance = tf.function(advance, autograph=False, jit_compile=self._jit_compile)
                functions[kind] = advance
            start = self.late_starts.get(weight.name)
            own_number = number - start if start else number
            functions[kind](weight.variable, gradient, touched, state, rate, own_number)
            if weight.constraint:
                weight.variable.assign(weight.constraint(weight.variable.value()), read_value=False)

    def _advance(
        self,
        rule: Rule,
        rule_scale: float,
        pace: Pace,
        variable: tf.Variable,
        gradient: tf.Tensor,
        rows: Rows,
        state: dict[str, tf.Variable],
        rate: tf.Tensor,
        number: tf.Tensor,
    ) -> None:
        """Moves one weight and its slots."""
        weight = variable.value()
        old_slots = {key: slot.value() for key, slot in state.items()}
        step = Step(tf.cast(rate, weight.dtype) * (rule_scale * pace.rate_scale), number)
        value, slots = weight, Slots(**old_slots)
        if pace.weight_decay:
            value = rule.decay(value, slots, self.decay_share(weight, pace, rows, step.rate))
        value = rule.update(value, gradient, slots, step)
        new_slots = vars(slots)
        if rule.lazy and rows is not None:  # rows without a gradient keep their old values
            value, new_slots = tf.nest.map_structure(
                partial(tf.where, _spread(rows, weight)), (value, new_slots), (weight, old_slots)
            )
        variable.assign(value, read_value=False)
        for key, slot in state.items():
            slot.assign(new_slots[key], read_value=False)


def _spread(rows: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """[rows] -> [rows, 1, ...], which broadcasts over the weight."""
    return tf.reshape(rows, [*weight.shape[:1], *[1] * (weight.shape.rank - 1)])


def _slot(key: str, slot: Slot, weight: Weight) -> tf.Variable:
    def value() -> tf.Tensor:
        if slot.fill is None:
            return tf.identity(weight.variable)
        return tf.fill(slot.shape, tf.constant(slot.fill, weight.variable.dtype))

    return state_variable(f"slots/{weight.name}/{key}", value)


def _paces(weights: Sequence[Weight], settings: Settings) -> list[Pace]:
    """One for each weight, which follows the first group that matches it."""
    names = {weight.name: () for weight in weights}
    groups: dict[str, Group] = {}
    for index, group in enumerate(settings.groups):
        key = f"groups.{index}.variables"
        members = matching(key, group.variables, names) - set(groups)
        if not members:
            raise ParameterError.at(key, "earlier groups take all that it matches; move it up")
        groups |= dict.fromkeys(members, group)

    paces, patterns = [], settings.exclude_from_weight_decay
    for weight in weights:
        exempt = weight.is_bias
        if patterns is not None:
            exempt = any(re.search(pattern, f"{weight.name}:0") for pattern in patterns)
        group = groups.get(weight.name) or Group(variables=())
        decay = group.weight_decay
        if decay is None and not exempt:
            decay = settings.weight_decay
        paces.append(Pace(group.learning_rate_scale, decay or 0))
    return paces
