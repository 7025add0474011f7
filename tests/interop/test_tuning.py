import numpy as np
import pytest

import nmt
from tests.interop.helpers import Opened
from tests.interop.hub_models import PREFIXES
from tests.interop.test_new_tokens import (
    assert_resumes_and_splits_alike,
    config_of,
    tune_with_markup,
)
from tests.support import records, train, weights_of


def tune(folder, corpus, source, data, **keys):
    sections = {"data": {"subwords": None, **data}, "train": {"init_from": str(source), **keys}}
    model = dict.fromkeys(
        ("num_layers", "num_units", "num_heads", "ffn_inner_dim", "share_embeddings")
    )
    params = {"freeze_variables": ["encoder", "embeddings"]}
    return train(folder, corpus, with_eval=True, model=model, params=params, **sections)


def test_a_pretrained_model_is_tuned_around_its_frozen_encoder(hub_folder, corpus, tmp_path):
    assert tune(tmp_path, corpus, hub_folder("mt5"), PREFIXES["mt5"], recompute=True) == 0
    before, after = Opened(hub_folder("mt5")).stored.weights(), weights_of(tmp_path / "run/ckpt-4")
    for name in before:
        old_rows = after[name][: len(before[name])]  # the corpus has added a character
        assert np.array_equal(before[name], old_rows) != name.startswith("decoder"), name
    first, last = (record for record in records(tmp_path / "run") if "eval_set" in record)
    assert (first["step"], last["step"]) == (0, 4) and last["loss"] < first["loss"]
    assert Opened(tmp_path / "run").codec.source_prefix


@pytest.mark.slow
def test_a_compiled_run_with_new_tokens_resumes_and_splits_alike(hub_folder, tmp_path):
    assert_resumes_and_splits_alike(*tune_with_markup(hub_folder("marian"), tmp_path), tmp_path)


@pytest.mark.slow
def test_t5_resumes_and_splits_alike_with_its_own_optimizer(hub_folder, tmp_path):
    config = config_of(tmp_path, hub_folder("mt5"), "mt5", params={"lexicon_weight": 1})
    assert_resumes_and_splits_alike(config, nmt.train(config), tmp_path)


@pytest.mark.parametrize("given", [{}, {"source_prefix": "eng_Latn"}])
def test_a_multilingual_model_needs_its_tags(hub_folder, corpus, tmp_path, capsys, given):
    assert tune(tmp_path, corpus, hub_folder("nllb"), given) == 2
    assert f"data.{'target' if given else 'source'}_prefix" in capsys.readouterr().err
