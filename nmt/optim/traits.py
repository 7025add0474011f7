"""Facts about an optimizer, so that no code outside this package has to know one by name."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from nmt.optim.rules.adafactor import Adafactor
from nmt.optim.rules.base import Rule, Shape
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.optim.settings import Settings


class Traits(NamedTuple):
    state_bytes: Callable[[Mapping[str, Shape]], int]  # from the trained weights' shapes
    keeps_state_by_weight: bool = False  # so that weights can join it later
    steps_by_weight: bool = False  # so that a step holds only one weight's temporaries
    steps_by_size: bool = False  # a step is in proportion to its weight
    picks_weights_to_evaluate: bool = False
    # It has no rate, and needs the very same loss each time: the whole corpus, and no dropout.
    searches_line: bool = False


def traits(settings: Settings) -> Traits:
    rule = settings.rule
    if rule is None:  # most of Keras's optimizers keep two slots
        return Traits(lambda shapes: 2 * 4 * _size(shapes))
    if isinstance(rule, Lbfgs):
        return Traits(
            lambda shapes: rule.memory(_size(shapes)),
            picks_weights_to_evaluate=True,
            searches_line=True,
        )
    return Traits(
        lambda shapes: 4 * sum(_size(slot_shapes(rule, *weight)) for weight in shapes.items()),
        keeps_state_by_weight=True,
        steps_by_weight=rule.is_built_in,
        steps_by_size=isinstance(rule, Adafactor) and rule.multiply_by_parameter_scale,
        picks_weights_to_evaluate=bool(rule.evaluation_slot),
    )


def slot_shapes(rule: Rule, name: str, shape: Shape) -> dict[str, Shape]:
    own_rule, _ = rule.for_weight(name, shape)
    return {key: slot.shape for key, slot in own_rule.init(shape).items()}


def _size(shapes: Mapping[str, Shape]) -> int:
    return sum(map(math.prod, shapes.values()))
