import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.batch import RowShape, make_batch
from nmt.model.dropout import dropout, site_salt
from nmt.model.freezing import frozen_names
from nmt.model.incremental import decode_step, encode_sources
from tests.model.helpers import (
    EXAMPLES,
    MODERN,
    PACKED,
    SMOOTHED,
    VARIANTS,
    flat,
    make_model,
    with_gradients,
)


@pytest.mark.parametrize(
    "keys", [{}, {"pre_norm": False, "share_embeddings": "all", "output_layer_bias": False}, MODERN]
)
def test_a_packed_batch_equals_its_pairs_alone(keys):
    model = make_model(**keys)

    def gradients(batch):
        return flat(with_gradients(model, lambda: model.loss(batch, SMOOTHED)))

    alone = [make_batch([[e]], RowShape(len(e.source), len(e.target) - 1)) for e in EXAMPLES]
    np.testing.assert_allclose(gradients(PACKED), sum(map(gradients, alone)), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", ["pre-norm, tied", "t5", "relative", "modern"])
def test_a_cache_that_grows_or_slides_gives_the_scores_of_training(name):
    model, (source, target, _) = make_model(**VARIANTS[name]), EXAMPLES[1]
    expected = model.log_probs(make_batch([[EXAMPLES[1]]], RowShape(2, 5)))[0]
    is_real = tf.constant([[True, False]])
    memory = encode_sources(model, tf.constant([source + [0]]), is_real)
    for room in (0, 7):
        cache = [(tf.ones([1, 2, room, model.config.depth]),) * 2] * 2
        for place, (fed, label) in enumerate(zip(target, target[1:], strict=False)):
            ids, position = tf.constant([[fed]]), tf.constant(place) if room else None
            logits, cache = decode_step(model, ids, cache, memory, is_real, position)
            found = float(tf.nn.log_softmax(logits)[0, label])
            assert found == pytest.approx(float(expected[place]), abs=1e-5)
        assert cache[0][0].shape[2] == (room or 5)


def test_a_modern_models_sublayers_start_by_adding_nothing():
    layout = make_model(**MODERN).layout
    zero = {n for n, shape in layout.shapes.items() if not layout.first_value(n, shape, 1).any()}
    assert len(zero) == 2 + 3 * 2 + 1 and "decoder/output/kernel" not in zero
    assert all(n.endswith(("/output/kernel", "/outer/kernel", "/output/bias")) for n in zero)


def mask(shape, rate, keys, site):
    ones = tf.ones([len(keys), *shape])
    return dropout(ones, rate, tf.constant(keys, tf.uint32), site_salt(site)).numpy()


def test_dropout_has_its_rate_and_independent_masks():
    first, second = mask([100, 200], 0.3, [1, 2], "a")
    assert abs((first == 0).mean() - 0.3) < 0.01 and abs(first.mean() - 1) < 0.02
    assert np.array_equal(mask([100, 200], 0.3, [2], "a")[0], second)
    other_site = mask([100, 200], 0.3, [1], "b")[0]
    for other in (second, other_site, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.025


def test_dropout_keeps_the_masks_that_stored_runs_began_with():
    assert np.packbits(mask([2, 3, 4], 0.5, [1, 2], "a") > 0).tobytes().hex() == "c9b488d94497"


def loss(model, dropout=False):
    return model.loss(PACKED, SMOOTHED, dropout)


def test_embeddings_have_a_dropout_of_their_own():
    keys = {"dropout": 0, "attention_dropout": 0, "ffn_dropout": 0}
    plain, model = make_model(**keys), make_model(**keys, embedding_dropout=0.3)
    assert loss(plain, dropout=True) == loss(model) != loss(model, dropout=True)


def test_frozen_layers_run_without_dropout():
    trained = make_model()
    assert loss(trained, dropout=True) != loss(trained)
    frozen = make_model(frozen=trained.weights.keys() - {"embeddings/source"})
    assert loss(frozen, dropout=True) == loss(frozen)


def test_freezing_takes_our_names_and_both_of_opennmts():
    layout = make_model().layout
    encoder = {name for name in layout.shapes if name.startswith("encoder/")}
    assert frozen_names(layout, ["encoder"], []) == frozen_names(layout, [], ["encoder"]) == encoder
    assert frozen_names(layout, ["transformer/encoder/.*"], []) == encoder | {"embeddings/source"}
    assert frozen_names(
        layout, ["transformer/decoder/layer_1/multi_head/conv1d_1/kernel:0"], []
    ) == {f"decoder/layer_1/cross_attention/{part}/kernel" for part in ("key", "value")}
    assert frozen_names(layout, [], ["decoder/output_layer", "labels_inputter"]) == {
        "decoder/output/kernel",
        "decoder/output/bias",
        "embeddings/target",
    }
    with pytest.raises(ValueError, match="near: encoder/layers/0"):
        frozen_names(layout, [], ["encoder/layers/7"])
    with pytest.raises(ValueError, match="freezes everything"):
        frozen_names(layout, [".*"], [])
