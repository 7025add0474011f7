"""Names the caller's variables, finds them by pattern, and makes the variables of our state."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from nmt.optim.lazy import tf
from nmt.optim.options import ParameterError


class Weight(NamedTuple):
    name: str  # unique, and without TensorFlow's ":0"
    variable: tf.Variable
    trainable: bool
    is_bias: bool
    constraint: Callable[[tf.Tensor], tf.Tensor] | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.variable.shape)

    @property
    def row_count(self) -> int:
        return self.shape[0] if self.shape else 1


def as_weights(variables: Iterable[Any]) -> list[Weight]:
    """Wraps `tf.Variable`s and Keras 3 variables, each once."""
    weights: dict[str, Weight] = {}
    seen = set()
    for given in variables:
        is_keras = hasattr(given, "path")
        variable = given.value if is_keras else given
        if not isinstance(variable, tf.Variable):
            raise ParameterError.at("var_list", f"holds a {type(given).__name__}, not a variable")
        if variable.ref() in seen:
            continue
        seen.add(variable.ref())
        base = given.path if is_keras else variable.name.rsplit(":", 1)[0]
        name, copies = base, 0
        while name in weights:
            copies += 1
            name = f"{base}_{copies}"
        is_bias = variable.shape.rank == 1 and base.endswith("bias")
        weights[name] = Weight(name, variable, given.trainable, is_bias, given.constraint)
    return list(weights.values())


def matching(key: str, patterns: Iterable[str], names: Mapping[str, Sequence[str]]) -> set[str]:
    """The names whose start a pattern matches. `names` maps each to its other spellings."""
    found = set()
    for pattern in patterns:
        matches = {
            name
            for name, others in names.items()
            if any(re.match(pattern, f"{spelling}:0") for spelling in (name, *others))
        }
        if not matches:
            parts = [name.split("/") for name in names]
            starts = {"/".join(part[:end]) for part in parts for end in range(1, len(part) + 1)}
            near = difflib.get_close_matches(pattern, sorted(starts), 4, cutoff=0)
            raise ParameterError.at(
                key, f"{pattern!r} matches the start of no variable's name; near: {', '.join(near)}"
            )
        found |= matches
    return found


def unfrozen(weights: Sequence[Weight], patterns: Iterable[str]) -> list[Weight]:
    if not weights:
        raise ParameterError.at("var_list", "is empty; build the model, then pass its variables")
    frozen = matching("freeze_variables", patterns, {weight.name: () for weight in weights})
    kept = [weight for weight in weights if weight.trainable and weight.name not in frozen]
    if not kept:
        key = "freeze_variables" if frozen else "var_list"
        raise ParameterError.at(key, "leaves no variable to train")
    for weight in kept:
        if weight.variable.dtype not in (tf.float32, tf.float64):
            kind = weight.variable.dtype.name
            raise ParameterError.at("var_list", f"{weight.name} is {kind}; keep weights in float32")
    return kept


def state_variable(name: str, value: Any, dtype: Any = None) -> tf.Variable:
    """An untrained variable with exactly this name. `value` may be a function that returns it."""
    with tf.init_scope(), tf.name_scope(""):
        return tf.Variable(value() if callable(value) else value, False, name=name, dtype=dtype)


def release(variable: tf.Variable) -> None:
    """Frees a variable's memory. Nothing may read it until `restore`."""
    restore(variable, tf.zeros([0], variable.dtype))


def restore(variable: tf.Variable, values: Any) -> None:
    """Unlike `assign`, this does not compare the shapes of the old and the new values."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=values)


def late_variable(name: str, value: Any, dtype: Any = None) -> tf.Variable:
    """Makes a variable during a trace, on another thread lest `tf.function` retrace or refuse."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(state_variable, name, value, dtype).result()
