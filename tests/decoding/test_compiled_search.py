"""A GPU's decoding, run on the CPU and held to the CPU's."""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from nmt.config.schema import Batching, ParamsConfig, RunConfig
from nmt.decoding import compiled_search
from nmt.decoding.compiled_search import CompiledSearch
from nmt.decoding.next_token import top_k
from nmt.decoding.search import Search
from nmt.inference.batching import Batcher
from nmt.inference.translator import Translator
from nmt.runtime.backend import Device
from nmt.tokens.markup.markup import Markup
from tests.decoding.test_search import SOURCES, TARGET
from tests.model.helpers import make_model

LINES = ["4 5 6 7 3", "9", "", "10 8 8", "3 3", "7 4 9 9"]
slow = pytest.mark.slow


def codec(prefix=()):
    return SimpleNamespace(
        markup=Markup(),
        markup_in_use=Markup(),
        source=SimpleNamespace(encode=lambda lines: [list(map(int, x.split())) for x in lines]),
        target=SimpleNamespace(**vars(TARGET), decode=lambda ids: " ".join(map(str, ids))),
        target_prefix=prefix,
        frame_source=list,
    )


def translators(model, prefix=(), **params):
    config = RunConfig(params=ParamsConfig(**{"maximum_decoding_length": 9} | params))
    return [Translator(model, codec(prefix), config, Device(k, 0).backend) for k in ("CPU", "GPU")]


BEAM = {"beam_width": 3, "length_penalty": 1.5, "minimum_decoding_length": 2}
DRAWN = {"sampling_temperature": 1.5, "length_penalty": 1, "minimum_decoding_length": 1}
CASES = [
    ({}, (), 1, {}),
    ({"position_encoding": "rotary"}, (5,), 2, BEAM | {"length_normalization": True}),
    ({}, (), 2, {"beam_width": 4, "num_hypotheses": 3}),
    ({}, (), 2, DRAWN | {"sampling_topk": 0}),
    ({}, (), 1, DRAWN | {"sampling_topk": 2, "length_normalization": True}),
    pytest.param(
        {"decoder_layers": 2, "maximum_relative_position": 3}, (5, 6), 3, BEAM, marks=slow
    ),
    pytest.param({}, (5,), 3, DRAWN | {"sampling_topk": 5}, marks=slow),
    pytest.param({}, (), 14, {"beam_width": 14, "maximum_decoding_length": 1}, marks=slow),
]


@pytest.mark.parametrize(("shape", "prefix", "n_best", "params"), CASES)
def test_a_gpu_translates_as_a_cpu_does(shape, prefix, n_best, params):
    cpu, gpu = translators(make_model(**{"decoder_layers": 1} | shape), prefix, **params)
    expected = cpu.translate(LINES, Batcher(Batching(), 2**30), n_best)
    found = gpu.translate(LINES, Batcher(Batching(batch_size=3), 2**30), n_best)
    assert [[t.text for t in row] for row in found] == [[t.text for t in row] for row in expected]
    scores = ([[t.score for t in row] for row in rows] for rows in (found, expected))
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert gpu.search.program.experimental_get_tracing_count() == 1  # for batches of 3 and 2


@pytest.mark.parametrize(
    "precision", ["float32", *(pytest.param(p, marks=slow) for p in ("bfloat16", "float16"))]
)
def test_a_long_output_goes_on_in_a_larger_cache(monkeypatch, precision):
    monkeypatch.setattr(compiled_search, "padded_length", lambda length: length)
    params = ParamsConfig(beam_width=2, minimum_decoding_length=12, maximum_decoding_length=14)
    model = make_model(decoder_layers=1).for_inference(precision)
    found = CompiledSearch(model, codec(), params).beam_search(SOURCES, 1)
    expected = Search(model, codec(), params).beam_search(SOURCES, 1)
    for (ours,), (theirs,) in zip(found, expected, strict=True):
        assert ours.ids == theirs.ids or precision != "float32" and len(ours.ids) >= 12
        assert ours.score == pytest.approx(theirs.score, 1e-5 if precision == "float32" else 0.05)


def test_the_largest_program_fills_the_allowance():
    gpu = translators(make_model())[1]
    _, (ids, *_) = gpu._program(Batcher(Batching(), 5 * gpu._memory(256)), 256)
    assert 4 * gpu._memory(256) < len(ids) * gpu._memory(ids.shape[1]) <= 5 * gpu._memory(256)


@pytest.mark.parametrize("count", [1, 7, 400])
def test_top_k_by_groups_is_exact_with_ties(count):
    values = tf.constant(np.random.default_rng(0).integers(300, size=(20, 1003)), tf.float32)
    np.testing.assert_array_equal(top_k(values, count), tuple(tf.math.top_k(values, count)))
