"""TransformerModern in a run, and what its keys leave alone."""

import shutil

import numpy as np
import pytest

from nmt.checkpoints.checkpoint import Checkpoint
from nmt.errors import UserError
from tests.support import make_plan, plan_of, train_eagerly, weights_of, write_config

MODERN = {"type": "TransformerModern"}
NO_OPTIMIZER = {"optimizer": None, "learning_rate": None}
NEW_KEYS = {
    "position_encoding": "rotary",
    "qk_norm": True,
    "gated_ffn": True,
    "rms_norm": True,
    "linear_bias": False,
    "zero_init_outputs": True,
}


def train_modern(folder, corpus, **keys):
    keys = {"max_step": 3, "save_checkpoints_steps": 1, "effective_batch_size": 128} | keys
    model = MODERN | {"embedding_dropout": 0.1}
    assert train_eagerly(folder, corpus, model=model, params=NO_OPTIMIZER, train=keys) == 0
    return folder / "run/ckpt-3"


@pytest.fixture(scope="module")
def modern(tmp_path_factory, corpus):
    return train_modern(tmp_path_factory.mktemp("modern"), corpus)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, corpus):
    """A Transformer that was tuned from another, so that its config lists its shape."""
    first, second = (tmp_path_factory.mktemp("plain") for _ in range(2))
    keys = {"max_step": 1, "effective_batch_size": 64}
    assert train_eagerly(first, corpus, train=keys) == 0
    assert train_eagerly(second, corpus, train=keys | {"init_from": f"{first}/run"}) == 0
    return second / "run/ckpt-1"


def test_it_resumes_exactly_and_learns_alike_on_any_split(modern, corpus, tmp_path):
    shutil.copytree(modern.with_name("ckpt-2"), tmp_path / "resumed/run/ckpt-2")
    whole, first = weights_of(modern), weights_of(modern.with_name("ckpt-1"))
    np.testing.assert_equal(weights_of(train_modern(tmp_path / "resumed", corpus)), whole)
    for name, values in weights_of(train_modern(tmp_path / "cut", corpus, batch_size=64)).items():
        assert np.abs(whole[name] - first[name]).max() > 1e-3, name
        np.testing.assert_allclose(values, whole[name], atol=2e-5, rtol=0, err_msg=name)


@pytest.mark.parametrize(
    ("params", "moved"),
    [
        ({"lora": {"rank": 2, "variables": [".*/ffn/linear"]}}, "ffn/linear/kernel"),
        ({"freeze_variables": ["encoder", "embeddings"]}, "decoder/"),
    ],
)
def test_a_part_of_it_can_be_tuned(modern, corpus, tmp_path, params, moved):
    keys = {"init_from": str(modern), "max_step": 1, "effective_batch_size": 64}
    assert train_eagerly(tmp_path, corpus, params=params, train=keys) == 0
    before, after = Checkpoint(modern), Checkpoint(tmp_path / "run/ckpt-1")
    assert after.architecture == before.architecture
    for name, values in before.weights().items():
        change = np.abs(after.weight(name, values.shape) - values).max()
        assert 0 < change < 0.011 if moved in name else change == 0, name


@pytest.mark.parametrize("key", NEW_KEYS)
def test_a_key_that_the_weights_were_not_trained_with_is_refused(plain, corpus, tmp_path, key):
    model = {key: NEW_KEYS[key]}
    with pytest.raises(UserError, match=f"model.{key} is"):
        plan_of(tmp_path, corpus, model=model, train={"init_from": str(plain)})
    with pytest.raises(UserError, match=f"model.{key} is"):
        make_plan(write_config(tmp_path, corpus, model=model), Checkpoint(plain, True))


def test_a_kernel_cannot_be_frozen_at_zero(corpus, tmp_path):
    params = {"freeze_variables": "encoder"}
    with pytest.raises(UserError, match="zero_init_outputs: encoder/.* is frozen"):
        plan_of(tmp_path, corpus, model=MODERN, params=params)
    assert plan_of(tmp_path, corpus, model=MODERN, params=params | {"unfreeze_at_step": 2}).frozen
