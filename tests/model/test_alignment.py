import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.batch import RowShape, make_batch, with_links
from nmt.model import layers
from nmt.model.alignment import Guidance
from tests.model.test_transformer import EXAMPLES, PACKED, VARIANTS

# For each of the examples, [labels, source]. Some labels have two links, and some none.
LINKS = [[[0, 1, 1], [0, 0, 0], [0, 0, 0]], [[1], [0], [1], [1], [0]], [[0.5, 0.5, 0, 0], [0] * 4]]
matrices = np.zeros((2, 9, 6), np.float32)
matrices[0, :3, :3], matrices[0, 3:8, 3:4], matrices[1, :2, :4] = LINKS
LINKED = tf.nest.map_structure(tf.constant, with_links(PACKED, matrices))


def with_gradients(model, function):
    weights = [weight for weight in model.weights.values() if weight.trainable]
    with tf.GradientTape() as tape:
        loss = function()
    parts = loss, *tape.gradient(loss, weights, unconnected_gradients="zero")
    return tf.concat([tf.reshape(tf.convert_to_tensor(part), [-1]) for part in parts], 0)


@pytest.mark.parametrize(
    "name, kind",
    [("modern", "ce"), ("post-norm, tied", "mse"), ("t5", "ce"), ("lora", "mse")],
)
def test_packed_rows_give_the_loss_of_each_pairs_real_attention(
    make_model, monkeypatch, name, kind
):
    model, attention, seen = make_model(**VARIANTS[name]), layers.attention, {}

    def watched(scope, queries, keys, values, bias, rate, scale, terms):
        scores = tf.matmul(queries, keys, transpose_b=True) / (
            keys.shape[-1] ** 0.5 if scale else 1
        )
        seen[scope.path] = tf.nn.softmax(scores)
        return attention(scope, queries, keys, values, bias, rate, scale, terms)

    def pair_by_pair():
        total = 0
        for example, links in zip(EXAMPLES, map(np.float32, LINKS), strict=True):
            total += model.loss(make_batch([[example]], RowShape(*links.shape[::-1])))
            shares = seen["decoder/layer_1/cross_attention/"][0, 0]
            by_label = {
                "ce": -tf.reduce_sum(links * tf.math.log(shares), -1),
                "mse": tf.reduce_mean(tf.square(links - shares), -1) * links.any(-1),
            }
            total += 3 * example.weight * tf.reduce_sum(by_label[kind])
        return total

    ours = with_gradients(model, lambda: model.loss(LINKED, guidance=Guidance(kind, 3)))
    assert ours[0] > model.loss(PACKED) + 0.1
    monkeypatch.setattr(layers, "attention", watched)
    np.testing.assert_allclose(ours, with_gradients(model, pair_by_pair), rtol=1e-3, atol=1e-4)


def test_with_r_drop_it_is_the_mean_of_both_passes(make_model):
    model, guidance = make_model(), Guidance("ce", 2)
    once, twice = (model.loss(LINKED, rdrop=rdrop, guidance=guidance) for rdrop in (0, 5))
    np.testing.assert_allclose(twice, once, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "way, recompute, precision",
    [
        ("whole", True, "float32"),
        ("by_parts", True, "float32"),
        ("whole", False, "float16"),
    ],
)
def test_every_kind_of_program_gives_the_same_gradients(make_model, way, recompute, precision):
    def gradients(model):
        return with_gradients(
            model, lambda: model.loss(LINKED, 0.1, True, guidance=Guidance("ce", 3))
        )

    keys = VARIANTS["modern"] | {"decoder_layers": 1}
    model = make_model(precision, recompute=recompute, **{way: True}, **keys)
    found = tf.function(lambda: gradients(model), jit_compile=way == "whole", autograph=False)()
    wanted = gradients(make_model(**keys))
    tolerance = 1e-5 if precision == "float32" else 0.05
    assert tf.norm(found[1:] - wanted[1:]) < tolerance * tf.norm(wanted[1:])
    np.testing.assert_allclose(found[0], wanted[0], rtol=tolerance)
