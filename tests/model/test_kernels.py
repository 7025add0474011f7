"""The CPU's and the GPU's kernels against the reference, in values and gradients."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from nmt.config.schema import Lora
from nmt.model.kernels.cpu import CpuKernels
from nmt.model.kernels.gpu import GpuKernels
from nmt.model.kernels.reference import ReferenceKernels
from nmt.model.objectives import Labels, Objective, OutputLayer
from tests.model.helpers import (
    MODERN,
    PACKED,
    SMOOTHED,
    T5,
    VARIANTS,
    flat,
    make_model,
    slow,
    with_gradients,
)

EagerKernels = partial(CpuKernels, compiled=False)
FROZEN = {"embeddings/source", "decoder/output/kernel", "decoder/layer_0/self_attention/key/kernel"}
FROZEN |= {"decoder/layer_0/ffn/inner/kernel"}
QUANTIZED = {"frozen": FROZEN, "frozen_precision": "int8", "lora": Lora(rank=2, alpha=3)}
MODELS = VARIANTS | {
    "t5, int8": T5 | QUANTIZED,
    "modern, int8": MODERN | QUANTIZED,
    "post-norm, frozen": {"pre_norm": False, "activation": "gelu", "frozen": FROZEN},
    "relative, bfloat16": VARIANTS["relative"] | {"frozen": FROZEN, "frozen_precision": "bfloat16"},
    "one layer frozen": {"frozen": {"decoder/layer_0/ffn/inner/kernel", "embeddings/target"}},
}


@pytest.fixture(autouse=True)
def compiling():
    tf.config.run_functions_eagerly(False)


def gradients(model, objective=SMOOTHED):
    return with_gradients(model, lambda: 3 * model.loss(PACKED, objective, True))  # as if scaled


def compiled_gradients(model, jit_compile):
    return tf.function(lambda: gradients(model), jit_compile=jit_compile, autograph=False)()


@pytest.mark.parametrize("name", VARIANTS)
def test_a_cpus_gradients_equal_automatic_ones(monkeypatch, name):
    keys = VARIANTS[name] | {"decoder_layers": 1}
    found = gradients(make_model(EagerKernels(), **keys))
    # Dropout and the rotation have closed-form gradients in the reference too.
    monkeypatch.setattr(tf, "custom_gradient", lambda function: lambda *x: function(*x)[0])
    for name, wanted in gradients(make_model(**keys)).items():
        size = np.abs(wanted).max()
        assert size > 1e-3, f"{name} has no gradient to compare"
        np.testing.assert_allclose(found[name], wanted, rtol=0, atol=1e-4 * size, err_msg=name)


def test_a_cpus_gradients_match_finite_differences():
    model = make_model(EagerKernels(), share_embeddings="all")
    found = with_gradients(model, lambda: model.loss(PACKED, SMOOTHED, True))
    del found["loss"]
    length, losses = np.linalg.norm(flat(found)), []
    for distance in (1e-3, -2e-3):
        for name, weight in model.weights.items():
            weight.assign_add(distance * found[name] / length)
        losses.append(model.loss(PACKED, SMOOTHED, True))
    np.testing.assert_allclose((losses[0] - losses[1]) / 2e-3, length, rtol=2e-3)


def assert_same_gradients(found, wanted):
    assert {name: g.shape for name, g in found.items()} == {n: g.shape for n, g in wanted.items()}
    np.testing.assert_allclose(flat(found) / 3, flat(wanted) / 3, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "recompute"),
    [
        ("relative, bfloat16", True),  # its tables' gradients are sparse
        slow("relative", False),
        slow("one layer frozen", False),
        slow("pre-norm, tied", False),
        slow("post-norm, untied", True),
        slow("modern", True),
        slow("t5, int8", False),
    ],
)
def test_a_cpus_compiled_parts_give_the_references_gradients_and_masks(name, recompute):
    model = make_model(CpuKernels(recompute=recompute), **MODELS[name])
    assert_same_gradients(compiled_gradients(model, False), gradients(make_model(**MODELS[name])))


@pytest.mark.slow
def test_recomputing_in_one_program_gives_the_same_gradients():
    found = compiled_gradients(make_model(EagerKernels(recompute=True)), True)
    assert_same_gradients(found, gradients(make_model()))


@pytest.mark.parametrize(
    ("name", "recompute"),
    [
        ("t5, int8", False),
        slow("pre-norm, tied", False),
        slow("modern, int8", True),
        slow("post-norm, frozen", False),
        slow("relative, bfloat16", False),
    ],
)
def test_a_gpus_single_program_gives_the_references_gradients(monkeypatch, name, recompute):
    monkeypatch.setattr("nmt.model.kernels.gpu.gpu_loss_chunk_size", lambda *_: 8)
    keys = MODELS[name] | {"decoder_layers": 1}
    found = compiled_gradients(make_model(GpuKernels(recompute=recompute), **keys), True)
    for name, wanted in gradients(make_model(**keys)).items():
        tolerance = 1e-4 * np.abs(wanted).max()
        np.testing.assert_allclose(found[name], wanted, rtol=1e-4, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("kernels", [ReferenceKernels, CpuKernels, GpuKernels])
def test_the_layer_norm_holds_with_a_large_mean_or_an_outlier(kernels):
    values, upstream = np.random.default_rng(0).normal(size=(2, 5, 512)).astype(np.float32)
    values += np.float32([[0], [100], [-1000], [0], [1000]])
    values[3:, 0] += 3000  # pretrained models have such features

    def with_gradient(norm, inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = norm(inputs)
        return outputs, tape.gradient(outputs, inputs, tf.cast(upstream, inputs.dtype))

    def exact(inputs):
        mean, variance = tf.nn.moments(inputs, -1, keepdims=True)
        return (inputs - mean) * tf.math.rsqrt(variance + 1e-6)

    norm = partial(kernels().norm, epsilon=1e-6, gamma=tf.ones(512), beta=tf.zeros(512))
    compiled = tf.function(partial(with_gradient, norm), jit_compile=True, autograph=False)
    wanted = with_gradient(exact, tf.constant(values, tf.float64))
    np.testing.assert_allclose(compiled(tf.constant(values)), wanted, rtol=3e-4, atol=3e-4)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_low_precision_multiplies_in_that_type_and_normalises_in_float32(precision):
    model = make_model(EagerKernels(precision), decoder_layers=1)
    function = tf.function(lambda: gradients(model), autograph=False).get_concrete_function()
    types = {}
    for op in function.graph.get_operations():
        types.setdefault(op.type, set()).update(output.dtype.name for output in op.outputs)
    assert types["MatMul"] == types["BatchMatMulV2"] == {precision}
    assert types["Softmax"] == types["Rsqrt"] == {"float32"}
    results = *model.weights.values(), function.structured_outputs["loss"]
    assert {result.dtype for result in results} == {tf.float32}


@pytest.mark.parametrize("rdrop", [0, slow(5)])
def test_a_cpus_bfloat16_rounds_the_products_and_no_more(rdrop):
    def without_loss(kernels):
        found = gradients(make_model(kernels, **MODERN, decoder_layers=1), Objective(0.1, rdrop))
        return flat(found | {"loss": 0})

    exact, rounded = without_loss(ReferenceKernels()), without_loss(CpuKernels("bfloat16"))
    assert 1e-4 < np.linalg.norm(rounded - exact) / np.linalg.norm(exact) < 0.03


def by_the_papers(states, layer, labelled, objective):
    labels, weights = labelled
    smoothing, alpha, classes = objective.label_smoothing, objective.rdrop, layer.matrix.shape[0]
    logs = tf.nn.log_softmax(tf.matmul(states, layer.matrix, transpose_b=True) + layer.bias)
    wanted = tf.one_hot(labels, classes, 1 - smoothing, smoothing / (classes - 1))
    entropy = -tf.reduce_sum(weights[:, None] * wanted * logs)
    if not alpha:
        return entropy
    (p, q), (own, _) = tf.split(logs, 2), tf.split(weights, 2)
    both_ways = tf.reduce_sum(tf.exp(p) * (p - q) + tf.exp(q) * (q - p), -1)
    return (entropy + alpha / 2 * tf.reduce_sum(own * both_ways)) / 2


def output_loss(function, objective, vocabulary=11, dtype=tf.float32):
    """The loss of 14 tokens, and its gradients for their states, the matrix and the bias."""
    random = np.random.default_rng(0)
    shapes = (14, 4), (vocabulary, 4), (vocabulary,)
    states, matrix, bias = (tf.constant(random.normal(size=s), tf.float32) for s in shapes)
    labels = tf.constant(np.tile([*random.integers(0, vocabulary, 6), vocabulary - 1], 2), tf.int32)
    weights = tf.constant([1, 0, 0.5, 1, 0.2, 0.7, 0.9] * 2)
    with tf.GradientTape() as tape:
        tape.watch([states, matrix, bias])
        layer = OutputLayer(matrix, bias)
        loss = 3 * function(tf.cast(states, dtype), layer, Labels(labels, weights), objective)
    return loss, tape.gradient(loss, [states, matrix, bias])


@pytest.mark.parametrize(
    ("kernels", "rdrop", "vocabulary", "chunk_size"),
    [
        *((kernels, 0, 7, 4) for kernels in (ReferenceKernels, CpuKernels, GpuKernels)),
        *((kernels, 5, 11, 6) for kernels in (ReferenceKernels, CpuKernels, GpuKernels)),
        (CpuKernels, 0, 7, 1),
        (CpuKernels, 0, 7, 50),
        (CpuKernels, 0, 256_000, 3),
    ],
)
def test_each_loss_is_the_papers(monkeypatch, kernels, rdrop, vocabulary, chunk_size):
    for name in ("cpu.loss_chunk_size", "gpu.gpu_loss_chunk_size"):  # the last chunk is padded
        monkeypatch.setattr(f"nmt.model.kernels.{name}", lambda *_: chunk_size)
    objective = Objective(0.2, rdrop)
    loss, found = output_loss(kernels().loss, objective, vocabulary)
    wanted_loss, wanted = output_loss(by_the_papers, objective, vocabulary)
    np.testing.assert_allclose(loss, wanted_loss, rtol=1e-5 if rdrop else 1e-4)
    for pair in zip(found, wanted, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4 if rdrop else 0, atol=1e-4 if rdrop else 2e-4)


def test_half_precision_pads_the_vocabulary_to_no_effect():
    objective = Objective(0.1, rdrop=5)
    _, found = output_loss(GpuKernels("float16").loss, objective, dtype=tf.float16)
    _, wanted = output_loss(by_the_papers, objective)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours / 3, theirs / 3, atol=0.02)
