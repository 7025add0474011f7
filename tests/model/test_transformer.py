import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.batch import Example, RowShape, make_batch
from nmt.config.model import CATALOG
from nmt.config.schema import Lora
from nmt.model.dropout import dropout
from nmt.model.freezing import frozen_names
from nmt.model.loss import chunked_cross_entropy

EXAMPLES = [
    Example([4, 5, 6], [1, 7, 8, 2]),
    Example([9], [1, 3, 4, 5, 6, 2], 0.5),
    Example([7, 7, 3, 10], [1, 9, 2], 2.0),
]
MODERN = CATALOG["TransformerModern"] | {"ffn_inner_dim": 12}
PACKED = make_batch([EXAMPLES[:2], EXAMPLES[2:]], RowShape(6, 9), np.uint32([5, 6]))


def loss_and_gradients(model, batch, dropout=False):
    with tf.GradientTape() as tape:
        loss = model.loss(batch, 0.1, dropout)
    gradients = tape.gradient(loss, list(model.weights.values()))
    return tf.concat(
        [tf.reshape(tf.convert_to_tensor(part), [-1]) for part in (loss, *gradients)], 0
    )


@pytest.mark.parametrize(
    "keys", [{}, {"pre_norm": False, "share_embeddings": "all", "output_layer_bias": False}, MODERN]
)
def test_a_packed_batch_equals_its_pairs_alone(make_model, keys):
    model = make_model(**keys)
    alone = [make_batch([[e]], RowShape(len(e.source), len(e.target) - 1)) for e in EXAMPLES]
    expected = sum(loss_and_gradients(model, batch) for batch in alone)
    np.testing.assert_allclose(loss_and_gradients(model, PACKED), expected, rtol=1e-4, atol=2e-5)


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


@pytest.mark.parametrize("name", ["pre-norm, tied", "t5", "relative", "modern"])
def test_a_cache_that_grows_or_slides_gives_the_scores_of_training(make_model, name):
    model, (source, target, _) = make_model(**VARIANTS[name]), EXAMPLES[1]
    expected = model.log_probs(make_batch([[EXAMPLES[1]]], RowShape(2, 5)))[0]
    real = tf.constant([[True, False]])
    memory = model.start_decoding(tf.constant([source + [0]]), real)
    for room in (0, 7):
        cache = [(tf.ones([1, 2, room, model.config.depth]),) * 2] * 2
        for place, (fed, label) in enumerate(zip(target, target[1:], strict=False)):
            position = tf.constant(place) if room else None
            logits, cache = model.decode_step(tf.constant([[fed]]), cache, memory, real, position)
            found = float(tf.nn.log_softmax(logits)[0, label])
            assert found == pytest.approx(float(expected[place]), abs=1e-5)
        assert cache[0][0].shape[2] == (room or 5)


def test_a_modern_models_sublayers_start_by_adding_nothing(make_model):
    layout = make_model(**MODERN).layout
    zero = {n for n, shape in layout.shapes.items() if not layout.first_value(n, shape, 1).any()}
    assert len(zero) == 2 + 3 * 2 + 1 and "decoder/output/kernel" not in zero
    assert all(n.endswith(("/output/kernel", "/outer/kernel", "/output/bias")) for n in zero)


def cross_entropy(states, matrix, bias, labels, weights, smoothing, *_, rows):
    classes = matrix.shape[0]
    wanted = tf.one_hot(labels, classes, 1 - smoothing, smoothing / (classes - 1))
    log_probs = tf.nn.log_softmax(tf.matmul(states, matrix, transpose_b=True) + bias)
    return -tf.reduce_sum(weights[:, None] * wanted * log_probs)


@pytest.mark.parametrize("keys", VARIANTS.values(), ids=VARIANTS)
def test_every_weights_gradient_equals_plain_autodiffs(make_model, monkeypatch, keys):
    model = make_model(decoder_layers=1, **keys)
    weights = {name: weight for name, weight in model.weights.items() if weight.trainable}

    def gradients():
        with tf.GradientTape() as tape:
            loss = 3 * model.loss(PACKED, 0.1, dropout=True)  # as a loss scale does
        return {"loss": loss} | tape.gradient(loss, weights)

    ours = gradients()
    monkeypatch.setattr(tf, "custom_gradient", lambda function: lambda *x: function(*x)[0])
    monkeypatch.setattr("nmt.model.transformer.chunked_cross_entropy", cross_entropy)
    for name, plain in gradients().items():
        size = np.abs(tf.convert_to_tensor(plain)).max()
        assert size > 1e-3, f"{name} has no gradient to compare"
        both = map(tf.convert_to_tensor, (ours[name], plain))
        np.testing.assert_allclose(*both, rtol=0, atol=1e-4 * size, err_msg=name)


def test_the_hand_written_gradients_match_finite_differences(make_model):
    model = make_model(share_embeddings="all")
    gradient = loss_and_gradients(model, PACKED, dropout=True)[1:]
    direction, losses = gradient / tf.norm(gradient), []
    parts = tf.split(direction, [weight.shape.num_elements() for weight in model.weights.values()])
    for distance in (1e-3, -2e-3):
        for weight, part in zip(model.weights.values(), parts, strict=True):
            weight.assign_add(distance * tf.reshape(part, weight.shape))
        losses.append(model.loss(PACKED, 0.1, dropout=True))
    np.testing.assert_allclose((losses[0] - losses[1]) / 2e-3, tf.norm(gradient), rtol=2e-3)


@pytest.mark.parametrize(("vocabulary", "chunk_size"), [(7, 1), (7, 4), (7, 50), (256_000, 3)])
def test_the_chunked_loss_equals_the_plain_one(vocabulary, chunk_size):
    random = np.random.default_rng(0)
    inputs = [
        tf.constant(random.normal(size=s), tf.float32)
        for s in ((10, 4), (vocabulary, 4), vocabulary)
    ]
    labels, weights = np.int32(random.integers(0, vocabulary, 10)), np.float32(random.random(10))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        chunked = 3 * chunked_cross_entropy(
            *inputs, tf.constant(labels), tf.constant(weights), 0.2, chunk_size=chunk_size
        )
        logits = inputs[0] @ tf.transpose(inputs[1]) + inputs[2]
        wanted = tf.one_hot(labels, vocabulary, 0.8, 0.2 / (vocabulary - 1))
        plain = 3 * tf.reduce_sum(weights * tf.nn.softmax_cross_entropy_with_logits(wanted, logits))
    np.testing.assert_allclose(chunked, plain, rtol=1e-4)
    for ours, theirs in zip(
        tape.gradient(chunked, inputs), tape.gradient(plain, inputs), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=2e-4)


def test_recomputing_gives_the_same_gradients_with_dropout_on(make_model):
    kept, recomputed = (
        tf.function(lambda model=model: loss_and_gradients(model, PACKED, True), jit_compile=True)
        for model in (make_model(), make_model(recompute=True))
    )
    np.testing.assert_allclose(recomputed(), kept(), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    "keys",
    [
        {"share_embeddings": "all"},
        {"pre_norm": False, "recompute": True},
        MODERN | {"recompute": True},
        {"frozen": {"decoder/layer_0/ffn/inner/kernel", "embeddings/target"}},
    ],
)
def test_compiling_by_parts_gives_the_same_gradients_and_masks(make_model, keys):
    def step(model):
        weights = [weight for weight in model.weights.values() if weight.trainable]
        with tf.GradientTape() as tape:
            loss = model.loss(PACKED, 0.1, dropout=True)
        parts = loss, *tape.gradient(loss, weights)
        return tf.concat([tf.reshape(tf.convert_to_tensor(part), [-1]) for part in parts], 0)

    whole = step(make_model(**keys | {"recompute": False}))
    parts = tf.function(step, autograph=False)(make_model(by_parts=True, **keys))
    np.testing.assert_allclose(parts, whole, rtol=1e-4, atol=2e-5)


def test_dropout_has_its_rate_and_independent_masks():
    def mask(keys, site):
        return dropout(
            tf.ones([len(keys), 100, 200]), 0.3, tf.constant(keys, tf.uint32), site
        ).numpy()

    first, second = mask([1, 2], "a")
    assert abs((first == 0).mean() - 0.3) < 0.01 and abs(first.mean() - 1) < 0.02
    assert np.array_equal(mask([2], "a")[0], second)
    for other in (second, mask([1], "b")[0], np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.025


def test_dropout_keeps_the_masks_that_stored_runs_began_with():
    """Release 0.3.1 gave these."""
    mask = dropout(tf.ones([2, 2, 3, 4]), 0.5, tf.constant([1, 2], tf.uint32), "a").numpy()
    assert np.packbits(mask > 0).tobytes().hex() == "c9b488d94497"


def test_embeddings_have_a_dropout_of_their_own(make_model):
    keys = {"dropout": 0, "attention_dropout": 0, "ffn_dropout": 0}
    plain, model = make_model(**keys), make_model(**keys, embedding_dropout=0.3)
    assert (
        plain.loss(PACKED, dropout=True) == model.loss(PACKED) != model.loss(PACKED, dropout=True)
    )


def test_frozen_layers_run_without_dropout(make_model):
    names = set(make_model().weights)
    assert make_model().loss(PACKED, dropout=True) != make_model().loss(PACKED)
    model = make_model(frozen=names - {"embeddings/source"})
    assert model.loss(PACKED, dropout=True) == model.loss(PACKED)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_low_precision_multiplies_in_that_type_and_normalises_in_float32(make_model, precision):
    model = make_model(precision)
    graph = tf.function(lambda: loss_and_gradients(model, PACKED)).get_concrete_function().graph
    types = {}
    for op in graph.get_operations():
        types.setdefault(op.type, set()).update(output.dtype.name for output in op.outputs)
    assert types["MatMul"] == types["BatchMatMulV2"] == {precision}
    assert types["Softmax"] == types["Rsqrt"] == {"float32"}
    assert (
        {weight.dtype for weight in model.weights.values()}
        == {model.loss(PACKED).dtype}
        == {tf.float32}
    )


@pytest.mark.parametrize("rdrop", [0, pytest.param(5, marks=pytest.mark.slow)])
def test_a_cpus_bfloat16_rounds_the_products_and_no_more(make_model, rdrop):
    def gradients(model):
        with tf.GradientTape() as tape:
            loss = model.loss(PACKED, 0.1, True, rdrop=rdrop)
        found = tape.gradient(loss, list(model.weights.values()))
        return np.concatenate([np.ravel(tf.convert_to_tensor(part)) for part in found])

    tf.config.run_functions_eagerly(False)
    keys = MODERN | {"decoder_layers": 1}
    exact = gradients(make_model(**keys))
    rounded = gradients(make_model("bfloat16", by_parts=True, **keys))
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.03


def test_freezing_takes_our_names_and_both_of_opennmts(make_model):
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


FROZEN = {"embeddings/source", "decoder/output/kernel", "decoder/layer_0/self_attention/key/kernel"}
FROZEN |= {"decoder/layer_0/ffn/inner/kernel"}
NARROW = {"frozen": FROZEN, "held": "int8", "lora": Lora(rank=2, alpha=3)}
WHOLE = {
    "t5, narrow": T5 | NARROW,
    "modern, recomputed": MODERN | NARROW | {"recompute": True},
    "post-norm, frozen": {"pre_norm": False, "activation": "gelu", "frozen": FROZEN},
    "relative": VARIANTS["relative"] | {"frozen": FROZEN, "held": "bfloat16"},
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "t5, narrow")) for n in WHOLE]
)
def test_a_whole_program_has_the_plain_gradients(make_model, monkeypatch, name):
    monkeypatch.setattr("nmt.model.single_program.loss._whole_loss_chunk", lambda *_: 8)
    keys = WHOLE[name] | {"decoder_layers": 1}

    def gradients(model):
        trained = {name: weight for name, weight in model.weights.items() if weight.trainable}
        with tf.GradientTape() as tape:
            loss = model.loss(PACKED, 0.1, True)
        return loss, tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(loss, trained))

    tf.config.run_functions_eagerly(False)
    wanted = gradients(make_model(**keys | {"recompute": False}))
    compiled = tf.function(gradients, jit_compile=True, autograph=False)
    found = compiled(make_model(**keys, whole=True))
    for ours, theirs in zip(*map(tf.nest.flatten, (found, wanted)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * np.abs(theirs).max())
