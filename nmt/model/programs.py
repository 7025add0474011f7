"""Compiles the model part by part, so that layers of one kind share their programs.

Against one program for the whole step, there is less to trace, compile and keep, and a layer's
gradients can be added up and freed before the next layer's exist.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace

import tensorflow as tf
from tensorflow.python.eager import record

from nmt.model.dropout import site_salt
from nmt.model.layers import Scope
from nmt.model.two_programs import TwoPrograms

Part = Callable[..., tf.Tensor]


_MOST_SITES = 8  # of dropout, in one part


class Programs:
    def __init__(self) -> None:
        self._programs: dict[Hashable, tuple[TwoPrograms, list[str]]] = {}

    def run(self, kind: Hashable, part: Part, scope: Scope, *inputs: tf.Tensor) -> tf.Tensor:
        """Returns `part(scope, *inputs)`. Parts of one `kind` may differ in their path alone."""
        weights = scope.own_weights()
        keys = [] if scope.row_keys is None else [scope.row_keys]
        tensors = [tf.convert_to_tensor(value) for value in (*keys, *weights.values(), *inputs)]
        wanted = (False, *(record.should_record_backprop([tensor]) for tensor in tensors))
        specs = (
            tf.TensorSpec([_MOST_SITES], tf.uint32),
            *(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors),
        )
        trained = tuple((n.removeprefix(scope.path), w.trainable) for n, w in weights.items())
        sites: list[str] = []

        def function(salts: tf.Tensor, *tensors: tf.Tensor) -> tf.Tensor:
            def salt(path: str) -> tf.Tensor:
                if (site := path.removeprefix(scope.path)) not in sites:
                    sites.append(site)
                return salts[sites.index(site)]

            rest = iter(tensors)
            row_keys = next(rest) if keys else None
            own = {name: next(rest) for name in weights}
            return part(replace(scope, weights=own, row_keys=row_keys, salt=salt), *rest)

        if (key := (kind, specs, wanted, trained)) not in self._programs:
            self._programs[key] = TwoPrograms(function, specs, wanted), sites
        programs, known_sites = self._programs[key]
        salts = [site_salt(scope.path + site) for site in known_sites]
        salts += [0] * (_MOST_SITES - len(salts))
        return programs(tf.constant(salts, tf.uint32), *tensors)
