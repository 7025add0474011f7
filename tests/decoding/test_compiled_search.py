"""A GPU's decoding, run on the CPU and held to the CPU's."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from nmt.config.schema import Batching, ParamsConfig, RunConfig
from nmt.decoding import compiled_search
from nmt.decoding.compiled_search import CompiledSearch
from nmt.decoding.next_token import top_k
from nmt.decoding.search import Search
from nmt.inference.engines.checkpoint import CheckpointEngine
from nmt.inference.pipeline import Pipeline
from nmt.inference.searching import Searcher
from nmt.runtime.backend import Device
from nmt.tokens.markup.markup import Markup
from tests.decoding.test_search import SOURCES, TARGET
from tests.model.helpers import make_model, slow

LINES = ["4 5 6 7 3", "9", "", "10 8 8", "3 3", "7 4 9 9"]
CPU, GPU = (Device(kind, 0).backend for kind in ("CPU", "GPU"))


def codec(prefix=()):
    return SimpleNamespace(
        markup=Markup(),
        carried=None,
        token_patterns=(),
        directions=(),
        knows_paragraphs=False,
        lacks_capitals=False,
        source=SimpleNamespace(
            unknown_id=0, encode=lambda lines: [list(map(int, x.split())) for x in lines]
        ),
        target=SimpleNamespace(
            **vars(TARGET), unknown_id=0, decode=lambda ids: " ".join(map(str, ids))
        ),
        target_prefix=prefix,
        prefix_tokens="",
        calibrations={},
        frame_source=list,
    )


BEAM = {"beam_width": 3, "length_penalty": 1.5, "minimum_decoding_length": 2}
DRAWN = {"sampling_temperature": 1.5, "length_penalty": 1, "minimum_decoding_length": 1}
CASES = [
    ({"position_encoding": "rotary"}, (5,), 2, BEAM | {"length_normalization": True}),
    ({}, (), 2, {"beam_width": 4, "num_hypotheses": 3}),
    ({}, (), 1, DRAWN | {"sampling_topk": 2, "length_normalization": True}),
    slow({}, (), 1, {}),
    slow({}, (), 2, DRAWN | {"sampling_topk": 0}),
    slow({"decoder_layers": 2, "maximum_relative_position": 3}, (5, 6), 3, BEAM),
    slow({}, (5,), 3, DRAWN | {"sampling_topk": 5}),
    slow({}, (), 14, {"beam_width": 14, "maximum_decoding_length": 1}),
]


@pytest.mark.parametrize(("shape", "prefix", "n_best", "params"), CASES)
def test_a_gpu_translates_as_a_cpu_does(monkeypatch, shape, prefix, n_best, params):
    monkeypatch.setattr(Searcher, "fault", lambda *_: None)  # a second try has other batches
    model = make_model(**{"decoder_layers": 1} | shape)
    cpu, gpu = (CheckpointEngine(model, "float32", 2**30, backend) for backend in (CPU, GPU))
    params = ParamsConfig(**{"maximum_decoding_length": 9} | params)
    config = RunConfig(params=params).updated("infer", n_best=n_best)
    expected = Pipeline(cpu, codec(prefix), config).translate(LINES)
    found = Pipeline(gpu, codec(prefix), config.updated("infer", batch_size=3)).translate(LINES)
    assert [[t.text for t in row] for row in found] == [[t.text for t in row] for row in expected]
    scores = ([[t.score for t in row] for row in rows] for rows in (found, expected))
    np.testing.assert_allclose(*scores, atol=1e-4)
    program = gpu.searcher(codec(prefix), params).program
    assert program.experimental_get_tracing_count() == 1  # for batches of 3 and 2


@pytest.mark.parametrize("precision", ["float32", slow("bfloat16"), slow("float16")])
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
    model, params = make_model(), ParamsConfig(maximum_decoding_length=9)
    size = partial(CheckpointEngine(model, "float32", 0, GPU).sentence_bytes, codec(), params)
    engine = CheckpointEngine(model, "float32", 5 * size(256), GPU)
    _, (ids, *_) = engine.search_program(codec(), params, Batching(), 256)
    assert 4 * size(256) < len(ids) * size(ids.shape[1]) <= 5 * size(256)


@pytest.mark.parametrize("count", [1, 7, 400])
def test_top_k_by_groups_is_exact_with_ties(count):
    values = tf.constant(np.random.default_rng(0).integers(300, size=(20, 1003)), tf.float32)
    np.testing.assert_array_equal(top_k(values, count), tuple(tf.math.top_k(values, count)))
