"""Plans for a named card, `precision: auto`, and frozen weights held in fewer bits."""

import shutil
import tracemalloc

import numpy as np
import pytest
from safetensors.numpy import load_file

import nmt
from nmt.checkpoints.tensor_files import LazyTensors, write_safetensors
from nmt.cli import main
from nmt.config.model import Architecture
from nmt.errors import UserError
from nmt.model.family import best_precision
from nmt.model.quantization import held_bytes
from nmt.runtime.backend import named_device
from nmt.runtime.cards import CARDS
from nmt.training.learner import Learner
from tests.support import make_plan, weights_of, write_config

BIG = {"num_layers": 6, "num_units": 1024, "num_heads": 16, "ffn_inner_dim": 4096}
pytestmark = pytest.mark.usefixtures("eager")

HAS_BFLOAT16 = "nmt.runtime.backend.multiplies_bfloat16"


def test_a_card_is_planned_for_without_what_tensorflow_withholds(tmp_path, corpus, capsys):
    assert [CARDS[name].available_bytes >> 20 for name in ("gtx1650", "rtx3050")] == [3046, 2560]
    config = write_config(tmp_path, corpus, model=BIG, train={"effective_batch_size": 25000})
    with pytest.raises(UserError, match="the rtx3050 has 2.26 GB.*Adafactor.*precision: auto"):
        nmt.check(config, device="NVIDIA GeForce RTX 3050")
    small, large = (nmt.check(config, device=card) for card in ("rtx4060", "l4"))
    assert sum(small.memory.values()) < CARDS["rtx4060"].available_bytes
    assert small.memory["activations"] < large.memory["activations"]
    assert "auto would use bfloat16" in str(small) and "on the rtx4060" in str(small)
    assert main(["check", "--config", config, "--device", "rtx9"]) == 2
    assert "choose from gtx1080ti" in capsys.readouterr().err


def test_auto_follows_the_card_and_spares_t5_float16(tmp_path, corpus, monkeypatch):
    monkeypatch.setattr(HAS_BFLOAT16, lambda: False)
    config = write_config(tmp_path, corpus, train={"precision": "auto"})
    cards = [None, "gtx1080ti", "t4", "h100"]
    chosen = [nmt.check(config, device=card).config.train.precision for card in cards]
    assert chosen == ["float32", "float32", "float16", "bfloat16"]
    monkeypatch.setattr(HAS_BFLOAT16, lambda: True)
    assert nmt.check(config).config.train.precision == "bfloat16"
    t5 = Architecture(position_buckets=32)
    assert [best_precision(named_device(c), t5) for c in cards[2:]] == ["float32", "bfloat16"]


def test_a_run_keeps_what_auto_chose(tmp_path, corpus, monkeypatch):
    config = write_config(tmp_path, corpus, train={"precision": "auto", "max_step": 1})
    monkeypatch.setattr(HAS_BFLOAT16, lambda: True)
    assert nmt.train(config).config.train.precision == "bfloat16"
    monkeypatch.setattr(HAS_BFLOAT16, lambda: False)
    with pytest.warns(UserWarning, match="keeps bfloat16, which is slow here"):
        assert nmt.train(config, {"train.max_step": 2}).config.train.precision == "bfloat16"
    assert nmt.check(config, {"train.precision": "float32"}).config.train.precision == "float32"


@pytest.fixture(scope="module")
def base(tmp_path_factory, corpus, eager):
    return nmt.train(write_config(tmp_path_factory.mktemp("base"), corpus)).folder / "ckpt-4"


def tuning(folder, corpus, base, params, held, **train):
    train |= {"init_from": str(base), "frozen_precision": held, "keep_checkpoint_max": 1}
    params = params | {"optimizer": "SGD", "learning_rate": 0.5}
    return write_config(folder, corpus, params=params, train=train | {"save_checkpoints_steps": 1})


@pytest.mark.parametrize(
    ("held", "params"),
    [
        ("int8", {"lora": {"rank": 2}}),
        pytest.param(
            "bfloat16", {"freeze_variables": ["encoder", "embeddings"]}, marks=pytest.mark.slow
        ),
    ],
)
def test_quantized_weights_train_alike_and_are_saved_whole(tmp_path, corpus, base, held, params):
    def tuned(name, start, held, *hooks, **train):
        return nmt.train(tuning(tmp_path / name, corpus, start, params, held, **train), hooks=hooks)

    class Interrupt(nmt.Hook):
        def on_update(self, run, metrics):
            shutil.rmtree(copy, ignore_errors=True)  # the run must not need its starting model
            if run.step == 2:
                run.stop()

    copy = shutil.copytree(base, tmp_path / "copy")
    tuned("stopped", copy, held, Interrupt())
    runs = tuned("wide", base, "float32"), tuned("narrow", base, held), tuned("stopped", copy, held)
    runs += (tuned("split", base, held, batch_size=64),)
    start, (wide, narrow, resumed, split) = (
        weights_of(base),
        (weights_of(r.folder / "ckpt-4") for r in runs),
    )
    raw = load_file(runs[2].folder / "ckpt-4/optimizer.safetensors")
    for name, values in start.items():
        np.testing.assert_array_equal(resumed[name], narrow[name])
        np.testing.assert_allclose(split[name], narrow[name], atol=1e-5, rtol=0)
        if (wide[name] == values).all() or "lora" in params:
            np.testing.assert_array_equal(raw.get(f"raw/{name}", resumed[name]), values)
    change, error = (sum(np.sum((w[n] - wide[n]) ** 2) for n in wide) for w in (start, narrow))
    assert 0 < error < 0.01 * change

    plan = make_plan(tuning(tmp_path / "plan", corpus, base, params, held))
    model = Learner(plan, 1).model
    held_now = sum(w.numpy().nbytes for w in (model.weights | model.quantized).values())
    assert held_now == held_bytes(plan.trained_layout, plan.frozen, held)
    assert held_now < 0.8 * held_bytes(plan.trained_layout, plan.frozen, "float32")
    with pytest.warns(UserWarning, match="frozen_precision has no effect"):
        make_plan(write_config(tmp_path, corpus, train={"frozen_precision": held}))


def test_tensors_are_written_one_at_a_time(tmp_path):
    odd = {"step": np.int64(7), "seen": np.array([True, False, True]), "none": np.zeros((0, 2))}
    odd |= {"turned ü": np.arange(6, dtype=np.float32).reshape(2, 3).T, "u": np.uint32([1, 2])}
    write_safetensors(tmp_path / "odd", odd)
    for name, values in load_file(tmp_path / "odd").items():
        np.testing.assert_array_equal(values, odd.pop(name), strict=True)
    assert not odd
    many = LazyTensors(dict.fromkeys("abcdefgh"), lambda name: np.full(10**6, ord(name), np.uint8))
    tracemalloc.start()
    write_safetensors(tmp_path / "many", many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * 10**6 and load_file(tmp_path / "many")["h"][-1] == ord("h")
