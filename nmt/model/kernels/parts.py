"""Two ways to run a part of the model: recomputed for its gradient, and compiled by itself.

A part is a function of a scope and inputs that returns one tensor. Inputs that are not tensors or
arrays are constants, and must be hashable.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.eager import record

from nmt.model.dropout import site_salt
from nmt.model.kernels.two_programs import TwoPrograms
from nmt.model.scope import Scope

Part = Callable[..., Tensor]
_MOST_SITES = 8  # of dropout, in one part


def barrier(*tensors: Tensor) -> list[Tensor]:
    """The same values. XLA writes them all to memory here, and fuses nothing across this place."""
    return list(xla.optimization_barrier(*tensors))


def run_twice(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Returns `function(*tensors)`, and keeps only `tensors`: its gradient runs it again."""

    @tf.custom_gradient
    def forward(*tensors: Tensor) -> tuple[Tensor, object]:
        def gradient(upstream: Tensor) -> list[Tensor | None]:
            # Without the barrier, XLA would see the same computation twice and keep the first.
            upstream, *again = barrier(upstream, *tensors)
            sources = {place: t for place, t in enumerate(again) if t.dtype.is_floating}
            with tf.GradientTape() as tape:
                tape.watch(sources)
                outputs = function(*again)
            gradients = tape.gradient(outputs, sources, upstream)
            return [gradients.get(place) for place in range(len(again))]

        with record.stop_recording():
            return function(*tensors), gradient

    return forward(*map(tf.convert_to_tensor, tensors))


def recomputed(scope: Scope, part: Part, *inputs: Any) -> Tensor:
    """Returns `part(scope, *inputs)`, trading time for memory: only the inputs are kept."""
    weights = scope.own_weights()
    own_inputs = list(filter(_is_tensor, inputs))

    def of_tensors(*tensors: Tensor) -> Tensor:
        new_weights = dict(zip(weights, tensors[len(own_inputs) :], strict=True))
        return part(replace(scope, weights=new_weights), *_with_tensors(inputs, tensors))

    return run_twice(of_tensors, *own_inputs, *weights.values())


class CompiledParts:
    """Compiles each part once. Calls that differ only in their scope's path share the programs."""

    def __init__(self) -> None:
        # With each, the dropout sites that it has, relative to its scope.
        self._programs: dict[Hashable, tuple[TwoPrograms, list[str]]] = {}

    def run(self, part: Part, scope: Scope, *inputs: Any) -> Tensor:
        weights = scope.own_weights()
        row_keys = [] if scope.row_keys is None else [scope.row_keys]
        arguments = *row_keys, *weights.values(), *filter(_is_tensor, inputs)
        tensors = [tf.convert_to_tensor(argument) for argument in arguments]
        # The dropout salts come first. They are an argument, since each layer has its own.
        specs = tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors)
        specs = tf.TensorSpec([_MOST_SITES], tf.uint32), *specs
        needs_gradient = False, *(record.should_record_backprop([t]) for t in tensors)
        new_sites: list[str] = []

        def of_tensors(salts: Tensor, *tensors: Tensor) -> Tensor:
            def salt(path: str) -> Tensor:
                site = path.removeprefix(scope.path)
                if site not in new_sites:
                    new_sites.append(site)
                return salts[new_sites.index(site)]

            rest = list(tensors)
            new_keys = rest.pop(0) if row_keys else None
            new_weights = {name: rest.pop(0) for name in weights}
            new_scope = replace(scope, weights=new_weights, row_keys=new_keys, salt=salt)
            return part(new_scope, *_with_tensors(inputs, rest))

        constants = tuple(Tensor if _is_tensor(value) else value for value in inputs)
        trained = tuple((name.removeprefix(scope.path), name in scope.trained) for name in weights)
        key = part, constants, trained, specs, needs_gradient
        if key not in self._programs:
            self._programs[key] = TwoPrograms(of_tensors, specs, needs_gradient), new_sites
        programs, sites = self._programs[key]
        salts = [site_salt(scope.path + site) for site in sites]
        salts += [0] * (_MOST_SITES - len(salts))
        return programs(tf.constant(salts, tf.uint32), *tensors)


def _is_tensor(value: object) -> bool:
    return tf.is_tensor(value) or isinstance(value, np.ndarray)


def _with_tensors(inputs: Sequence[Any], tensors: Sequence[Tensor]) -> list[Any]:
    """`inputs`, with their tensors replaced by the first of `tensors`."""
    replacements = iter(tensors)
    return [next(replacements) if _is_tensor(value) else value for value in inputs]
