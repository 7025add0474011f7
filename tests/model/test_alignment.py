import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.batch import RowShape, make_batch
from nmt.model.kernels.cpu import CpuKernels
from nmt.model.kernels.gpu import GpuKernels
from nmt.model.kernels.reference import ReferenceKernels
from nmt.model.objectives import Objective
from tests.model.helpers import EXAMPLES, PACKED, VARIANTS, flat, make_model, with_gradients

# For each of the examples, [labels, source]. Some labels have two links, and some none.
LINKS = [[[0, 1, 1], [0, 0, 0], [0, 0, 0]], [[1], [0], [1], [1], [0]], [[0.5, 0.5, 0, 0], [0] * 4]]
matrices = np.zeros((2, 9, 6), np.float32)
matrices[0, :3, :3], matrices[0, 3:8, 3:4], matrices[1, :2, :4] = LINKS
LINKED = tf.nest.map_structure(tf.constant, PACKED._replace(links=matrices))


@pytest.mark.parametrize(
    "name, kind",
    [("modern", "ce"), ("post-norm, tied", "mse"), ("t5", "ce"), ("lora", "mse")],
)
def test_packed_rows_give_the_loss_of_each_pairs_real_attention(name, kind):
    seen = {}

    class Watched(ReferenceKernels):
        def attention(self, scope, qkv, *others):
            queries, keys, _ = qkv
            seen[scope.path] = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True))
            return super().attention(scope, qkv, *others)

    model = make_model(Watched(), **VARIANTS[name])

    def pair_by_pair():
        total = 0
        for example, links in zip(EXAMPLES, map(np.float32, LINKS), strict=True):
            total += model.loss(make_batch([[example]], RowShape(*links.shape[::-1])), Objective())
            probs = seen["decoder/layer_1/cross_attention/"][0, 0]
            by_label = {
                "ce": -tf.reduce_sum(links * tf.math.log(probs), -1),
                "mse": tf.reduce_mean(tf.square(links - probs), -1) * links.any(-1),
            }
            total += 3 * example.weight * tf.reduce_sum(by_label[kind])
        return total

    guided = Objective(alignment_type=kind, alignment_weight=3)
    ours = with_gradients(model, lambda: model.loss(LINKED, guided))
    assert ours["loss"] > model.loss(PACKED, Objective()) + 0.1
    wanted = with_gradients(model, pair_by_pair)
    np.testing.assert_allclose(flat(ours), flat(wanted), rtol=1e-3, atol=1e-4)


def test_with_r_drop_it_is_the_mean_of_both_passes():
    model = make_model()
    once, twice = (model.loss(LINKED, Objective(0, rdrop, "ce", 2)) for rdrop in (0, 5))
    np.testing.assert_allclose(twice, once, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernels",
    [GpuKernels(recompute=True), CpuKernels(recompute=True), GpuKernels("float16")],
    ids=["gpu", "cpu", "gpu-float16"],
)
def test_every_kind_of_program_gives_the_same_gradients(kernels):
    def gradients(model):
        return with_gradients(model, lambda: model.loss(LINKED, Objective(0.1, 0, "ce", 3), True))

    keys = VARIANTS["modern"] | {"decoder_layers": 1}
    model, single_program = make_model(kernels, **keys), isinstance(kernels, GpuKernels)
    found = tf.function(lambda: gradients(model), jit_compile=single_program, autograph=False)()
    wanted = gradients(make_model(**keys))
    tolerance = 1e-5 if kernels.precision == "float32" else 0.05
    np.testing.assert_allclose(found.pop("loss"), wanted.pop("loss"), rtol=tolerance)
    assert np.linalg.norm(flat(found) - flat(wanted)) < tolerance * np.linalg.norm(flat(wanted))
