"""Exports of models with TransformerModern's keys, held to our own scores."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

from nmt.batching.batch import Example, RowShape, make_batch
from nmt.checkpoints.stored_model import ModelInMemory
from nmt.config.model import CATALOG, Architecture
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.inference import exporting
from nmt.inference.engines.ctranslate2 import CTranslate2Engine
from nmt.interop import export, to_ctranslate2
from nmt.model.layout import Layout, initial_value
from nmt.model.transformer import Transformer
from nmt.tokens.codec import Codec
from nmt.tokens.subwords import Subwords, learn_subwords
from tools.demo_corpus import sentence_pairs

PAIRS = sentence_pairs(40)
LINES = [source for source, _ in PAIRS[:3]]
SHAPE = {"encoder_layers": 1, "decoder_layers": 2, "num_units": 16, "num_heads": 2}
MODERN = CATALOG["TransformerModern"]
CHANGES = [
    {"position_encoding": "rotary"},
    {"qk_norm": True},
    {"gated_ffn": True},
    {"rms_norm": True},
    {"linear_bias": False},
    {"pre_norm": False},
]
COMBINATIONS = [
    {key: value for change in chosen for key, value in change.items()}
    for chosen in product(*(({}, change) for change in CHANGES))
]


@pytest.fixture(scope="module")
def codec():
    pieces = Subwords(learn_subwords([line for pair in PAIRS for line in pair], 400))
    return Codec(pieces, pieces)


def random_model(codec, keys):
    """No weight is zero or one, and a large epsilon shows wherever it is left out."""
    shape = Architecture.parse(keys | SHAPE | {"ffn_inner_dim": 24, "norm_epsilon": 0.01})
    layout, noise = Layout(shape, codec.source.size, codec.target.size), np.random.default_rng(0)
    weights = {
        name: initial_value(name, size, 1) + 0.2 * noise.standard_normal(size, np.float32)
        for name, size in layout.shapes.items()
    }
    weights["decoder/output/bias"][list(codec.target.never_output)] = -1e4  # as exports have it
    stored = ModelInMemory(Path("random"), shape, codec, weights)
    return stored, Transformer(layout, stored.weight)


@pytest.mark.parametrize(
    "keys",
    [
        MODERN,
        MODERN | {"maximum_relative_position": 3},
        *(pytest.param(k, marks=[pytest.mark.slow] * (len(k) > 1)) for k in COMBINATIONS if k),
    ],
    ids=" ".join,
)
def test_ctranslate2_gives_our_scores(codec, tmp_path, keys):
    (stored, model), config = random_model(codec, keys), RunConfig()
    export.refuse_if_impossible("ctranslate2", stored.architecture, codec)
    to_ctranslate2.write(stored, tmp_path, config, None)
    sources, targets = (codec.source.encode(list(side)) for side in zip(*PAIRS[:3], strict=True))
    pairs = list(zip(sources, targets, strict=True))
    served = CTranslate2Engine(tmp_path, codec).token_losses(pairs, codec, config.score)
    rows = [[Example(codec.frame_source(ids), codec.frame_target(other))] for ids, other in pairs]
    ours = -model.log_probs(make_batch(rows, RowShape(64, 64))).numpy()
    for found, expected, target in zip(served, ours, targets, strict=True):
        np.testing.assert_allclose(found, expected[: len(target) + 1], atol=1e-4)


@pytest.mark.parametrize(
    "format", ["ctranslate2", pytest.param("saved_model", marks=pytest.mark.slow)]
)
def test_an_export_decodes_as_we_do(codec, tmp_path, caplog, format):
    """Scoring takes a sentence at once, so only this turns one token at a time."""
    config = RunConfig.parse({"params": {"maximum_decoding_length": 8, "beam_width": 2}})
    with caplog.at_level("INFO", "nmt"):
        exporting.export(*random_model(codec, MODERN), format, tmp_path / "out", config, LINES)
    assert "3 of 3 translations equal" in caplog.text


def test_what_cannot_serve_it_says_so(codec, monkeypatch):
    shape = Architecture.parse(MODERN)
    with pytest.raises(UserError, match="export this one as ctranslate2"):
        export.refuse_if_impossible("huggingface", shape, codec)
    monkeypatch.setattr(export, "version", lambda _: "4.6.2")
    with pytest.raises(UserError, match="4.6.3 or later"):
        export.refuse_if_impossible("ctranslate2", shape, codec)
