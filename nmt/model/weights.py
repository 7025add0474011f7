"""A model's variables, and the embeddings and output layer that are read from them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from nmt.model.added_rows import AddedRows
from nmt.model.kernels.reference import ReferenceKernels, dequantize
from nmt.model.layout import Layout, Shape
from nmt.model.objectives import OutputLayer
from nmt.model.quantization import SCALE, quantize, quantized_names
from nmt.model.scope import Scope


class ModelWeights:
    """`values(name, shape)` gives each weight its first value.

    `weights` are float32, and `quantized` has the frozen matrices if `frozen_precision` is another.
    The default `kernels` are for inference; training takes `training_kernels`.
    """

    def __init__(
        self,
        layout: Layout,
        values: Callable[[str, Shape], np.ndarray],
        *,
        kernels: ReferenceKernels | None = None,
        frozen: Collection[str] = (),
        frozen_precision: str = "float32",
    ) -> None:
        self.layout, self.config = layout, layout.config
        self.kernels = kernels or ReferenceKernels()
        self.weights: dict[str, tf.Variable] = {}
        self.quantized: dict[str, tf.Variable] = {}
        self._frozen, self._frozen_precision = frozen, frozen_precision
        self.load(layout, values, layout.shapes)
        self.trained = frozenset(self.weights.keys() - frozen)

    def load(
        self, layout: Layout, values: Callable[[str, Shape], np.ndarray], names: Iterable[str]
    ) -> None:
        """Takes a layout, and makes new variables for the weights of these `names`."""
        self.layout, shapes, precision = layout, layout.shapes, self._frozen_precision
        to_quantize = quantized_names(layout, self._frozen, precision)
        for name in names:
            if name in to_quantize:
                for key, array in quantize(name, values(name, shapes[name]), precision).items():
                    self.quantized[key] = tf.Variable(array, name=key, trainable=False)
            else:
                trainable = name not in self._frozen
                self.weights[name] = tf.Variable(values(name, shapes[name]), trainable, name=name)

    @property
    def dtype(self) -> tf.DType:
        """The type of the activations."""
        return self.kernels.dtype

    def for_inference(self, precision: str = "float32") -> Self:
        """A model that shares these weights, and computes with the reference kernels."""
        other = copy(self)
        other.kernels = ReferenceKernels(precision)
        return other

    def with_tables(self, layout: Layout, tables: Mapping[str, tf.Variable]) -> Self:
        """A model of another vocabulary, which shares all weights but the `tables`."""
        other = copy(self)
        other.layout = layout
        other.weights, other.quantized = (
            {name: v for name, v in own.items() if name.removesuffix(SCALE) not in tables}
            for own in (self.weights, self.quantized)
        )
        for name, table in tables.items():
            (other.weights if table.dtype == tf.float32 else other.quantized)[name] = table
        return other

    def replica(self) -> Self:
        """A model with its own copy of the trained weights, and its own compiled programs."""
        other = copy(self)
        other.kernels = replace(self.kernels)
        other.weights = {
            name: tf.Variable(weight, name=name) if weight.trainable else weight
            for name, weight in self.weights.items()
        }
        return other

    def scope(self, row_keys: Tensor | None = None) -> Scope:
        """The top of the model. Dropout is on if there are `row_keys`."""
        weights = self.weights | self.quantized
        return Scope(weights, self.trained, self.layout.adapters.scale, row_keys)

    def lookup(self, name: str, ids: Tensor) -> Tensor:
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

    def output_layer(self, states: Tensor) -> OutputLayer:
        """The output layer for `states`, with any added rows written into a copy of its matrix."""
        layer = self._stored_output_layer(states)
        added = self.layout.added_rows_of(self.layout.output_matrix)
        if not added:
            return layer
        dtype = tf.float32 if layer.is_trained else self.kernels.frozen_dtype
        matrix, rows = tf.cast(layer.matrix, dtype), tf.cast(self._rows(added), dtype)
        matrix = tf.tensor_scatter_nd_update(matrix, np.array(added.ids)[:, None], rows)
        if layer.is_trained:
            return layer._replace(matrix=matrix)
        # The loss gives the added rows their gradient, so none is formed for the whole matrix.
        matrix = tf.stop_gradient(matrix)
        return layer._replace(matrix=matrix, added_ids=added.ids, added_rows=self._rows(added))

    def logits(self, states: Tensor) -> Tensor:
        """[tokens, width] to [tokens, vocabulary]. For few tokens, it does not copy the matrix."""
        layer = self._stored_output_layer(states)
        logits = layer.logits(states)
        added = self.layout.added_rows_of(self.layout.output_matrix)
        if not added:
            return logits
        of_added = OutputLayer(self._rows(added), tf.gather(layer.bias, added.ids)).logits(states)
        places = added.places(self.layout.target_vocabulary_size)
        return tf.where(places >= 0, tf.gather(of_added, np.maximum(places, 0), axis=1), logits)

    def _stored_output_layer(self, states: Tensor) -> OutputLayer:
        name, bias = self.layout.output_matrix, self.weights.get("decoder/output/bias")
        if bias is None:
            bias = tf.zeros([self.layout.target_vocabulary_size])
        if name in self.weights:
            return OutputLayer(self.weights[name], bias, name in self.trained)
        stored = self.kernels.read_after(states, self.quantized[name])
        matrix = dequantize(stored, self.quantized.get(name + SCALE), self.kernels.frozen_dtype)
        return OutputLayer(matrix, bias, is_trained=False)

    def _rows(self, added: AddedRows) -> Tensor:
        return self.weights[added.name] * added.scale
