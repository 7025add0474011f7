"""A model's variables, and the embeddings and output layer that are read from them."""

from collections.abc import Callable, Collection
from copy import copy

import numpy as np
import tensorflow as tf

from nmt.model.added_rows import AddedRows
from nmt.model.kernels.reference import ReferenceKernels, dequantize
from nmt.model.layout import Layout, Shape
from nmt.model.output_layer import OutputLayer
from nmt.model.quantization import SCALE, quantize, quantized_names
from nmt.model.scope import Scope

InitialValues = Callable[[str, Shape], np.ndarray]


class WeightStore:
    """Holds each weight in `variables` as float32, or in `quantized` in `frozen_precision`."""

    def __init__(
        self, layout: Layout, values: InitialValues, frozen: Collection[str], frozen_precision: str
    ) -> None:
        self.layout = layout
        self.variables: dict[str, tf.Variable] = {}
        self.quantized: dict[str, tf.Variable] = {}
        to_quantize = quantized_names(layout, frozen, frozen_precision)
        for name, shape in layout.shapes.items():
            if name in to_quantize:
                for key, array in quantize(name, values(name, shape), frozen_precision).items():
                    self.quantized[key] = tf.Variable(array, name=key, trainable=False)
            else:
                trainable = name not in frozen
                self.variables[name] = tf.Variable(values(name, shape), trainable, name=name)
        self.trained = frozenset(self.variables.keys() - frozen)

    def replica(self) -> "WeightStore":
        """Copies the trained weights, and shares the frozen ones."""
        other = copy(self)
        other.variables = {
            name: tf.Variable(weight, name=name) if weight.trainable else weight
            for name, weight in self.variables.items()
        }
        return other

    def scope(self, row_keys: tf.Tensor | None = None) -> Scope:
        """The top of the model. Dropout is on if there are `row_keys`."""
        weights = self.variables | self.quantized
        return Scope(weights, self.trained, self.layout.adapters.scale, row_keys)

    def lookup(self, name: str, ids: tf.Tensor) -> tf.Tensor:
        """The rows `ids` [rows, length] of an embedding table, as float32 [rows, length, width]."""
        table = self.scope()[name]
        # Gathering from the variable itself would make each later read of it a copy.
        rows = tf.gather(tf.convert_to_tensor(table), ids)
        scales = self.quantized.get(name + SCALE)
        if scales is not None:
            scales = tf.gather(tf.convert_to_tensor(scales), ids)
        rows = dequantize(rows, scales, tf.float32)
        if added := self.layout.added_rows_of(name):
            places = tf.gather(added.places(table.shape[0]), ids)
            added_rows = tf.gather(self._rows(added), tf.maximum(places, 0))
            rows = tf.where(places[..., None] >= 0, added_rows, rows)
        return rows

    def output_layer(self, kernels: ReferenceKernels, states: tf.Tensor) -> OutputLayer:
        """The output layer for `states`, with any added rows written into a copy of its matrix."""
        layer = self._stored_output_layer(kernels, states)
        added = self.layout.added_rows_of(self.layout.output_matrix)
        if not added:
            return layer
        matrix = layer.matrix if layer.is_trained else tf.cast(layer.matrix, kernels.frozen_dtype)
        rows = tf.cast(self._rows(added), matrix.dtype)
        matrix = tf.tensor_scatter_nd_update(matrix, np.array(added.ids)[:, None], rows)
        if layer.is_trained:
            return layer._replace(matrix=matrix)
        # The loss gives the added rows their gradient, so none is formed for the whole matrix.
        matrix = tf.stop_gradient(matrix)
        return layer._replace(matrix=matrix, added_ids=added.ids, added_rows=self._rows(added))

    def logits(self, kernels: ReferenceKernels, states: tf.Tensor) -> tf.Tensor:
        """As `output_layer` would give. For few tokens, its copy costs more than the product."""
        layer = self._stored_output_layer(kernels, states)
        logits = layer.logits(states)
        added = self.layout.added_rows_of(self.layout.output_matrix)
        if not added:
            return logits
        of_added = OutputLayer(self._rows(added), tf.gather(layer.bias, added.ids)).logits(states)
        places = added.places(self.layout.target_vocabulary_size)
        return tf.where(places >= 0, tf.gather(of_added, np.maximum(places, 0), axis=1), logits)

    def _stored_output_layer(self, kernels: ReferenceKernels, states: tf.Tensor) -> OutputLayer:
        bias = self.variables.get("decoder/output/bias")
        if bias is None:
            bias = tf.zeros([self.layout.target_vocabulary_size])
        name = self.layout.output_matrix
        if name in self.variables:
            return OutputLayer(self.variables[name], bias, name in self.trained)
        stored, scales = self.quantized[name], self.quantized.get(name + SCALE)
        matrix = kernels.dequantize_after(states, tf.convert_to_tensor(stored), scales)
        return OutputLayer(matrix, bias, is_trained=False)

    def _rows(self, added: AddedRows) -> tf.Tensor:
        return self.variables[added.name] * added.scale
