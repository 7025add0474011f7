"""Tiny models with noisy weights, and a batch for them."""

import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.batch import Example, RowShape, make_batch
from nmt.config.model import CATALOG, Architecture
from nmt.config.schema import Lora
from nmt.model.layout import Layout, initial_value
from nmt.model.lora import with_adapters
from nmt.model.objectives import Objective
from nmt.model.transformer import Transformer

VOCABULARY = 11
EXAMPLES = [
    Example([4, 5, 6], [1, 7, 8, 2]),
    Example([9], [1, 3, 4, 5, 6, 2], 0.5),
    Example([7, 7, 3, 10], [1, 9, 2], 2.0),
]
PACKED = make_batch([EXAMPLES[:2], EXAMPLES[2:]], RowShape(6, 9), np.uint32([5, 6]))
SMOOTHED = Objective(label_smoothing=0.1)

SHAPE = {"encoder_layers": 1, "decoder_layers": 2, "num_units": 8, "num_heads": 2}
MODERN = CATALOG["TransformerModern"] | {"ffn_inner_dim": 12}
T5 = {"rms_norm": True, "linear_bias": False, "gated_ffn": True, "activation": "gelu_tanh"}
T5 |= {"position_encoding": "none", "position_buckets": 8, "head_dim": 3, "scale_outputs": True}
T5 |= {"scale_queries": False, "scale_embeddings": False, "output_layer_bias": False}
VARIANTS = {
    "pre-norm, untied": {},
    "pre-norm, tied": {"share_embeddings": "all"},
    "post-norm, untied": {"pre_norm": False},
    "post-norm, tied": {"pre_norm": False, "share_embeddings": "target"},
    "t5": T5,
    "modern": MODERN,
    "relative": {"position_encoding": "none", "maximum_relative_position": 2},
    "lora": {"lora": Lora(rank=2, alpha=3), "frozen": {"decoder/output/kernel"}},
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def make_model(kernels=None, frozen=(), frozen_precision="float32", lora=None, **keys):
    noise = np.random.default_rng(0)  # so that no bias is zero and no gain is one

    def values(name, shape):
        return initial_value(name, shape, 1) + 0.2 * noise.standard_normal(shape, np.float32)

    layout = Layout(Architecture(**SHAPE | {"ffn_inner_dim": 12} | keys), VOCABULARY, VOCABULARY)
    if lora:
        layout = with_adapters(layout, lora, set())
    return Transformer(
        layout, values, kernels=kernels, frozen=frozen, frozen_precision=frozen_precision
    )


def with_gradients(model, function):
    """The result of `function` as "loss", and its gradient for each trained weight."""
    trained = {name: weight for name, weight in model.weights.items() if weight.trainable}
    with tf.GradientTape() as tape:
        loss = function()
    gradients = tape.gradient(loss, trained, unconnected_gradients="zero")
    return {"loss": loss} | {name: tf.convert_to_tensor(g) for name, g in gradients.items()}


def flat(tensors):
    return np.concatenate([np.ravel(tensors[name]) for name in sorted(tensors)])
