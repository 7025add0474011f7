"""The later layer wins in any spelling, and a dotted key changes only itself."""

from pathlib import Path

import numpy as np
import pytest

from nmt.cli.flags import parse
from nmt.cli.request import request_of
from nmt.config.resolver import resolve, users_layers
from nmt.errors import UserError
from tests.support import load_config

BASE = {
    "params": {
        "optimizer": "Adam",
        "learning_rate": 1,
        "optimizer_params": {"beta_2": 0.5},
        "decay_type": "ExponentialDecay",
        "decay_params": {"decay_steps": 10, "decay_rate": 0.5},
    }
}


def depth(config):
    return config.model.architecture(None).encoder_layers


# Spellings of one setting, how to read it, and two values.
SPELLINGS = [
    (["model.num_layers", "model.encoder_layers"], depth, (2, 3)),
    (["train.train_steps", "train.max_step"], lambda c: c.train.max_step, (2, 3)),
    (
        ["params.adam_beta1", "params.optimizer_params.beta1", "params.optimizer_params.beta_1"],
        lambda c: c.params.rule.beta_1,
        (0.2, 0.3),
    ),
    (
        [f"params.{k}" for k in ("clip_gradients", "global_clipnorm")]
        + ["params.optimizer_params.global_clipnorm"],
        lambda c: c.params.clip_gradients,
        (2, 3),
    ),
    (
        ["params.min_learning_rate", "params.minimum_learning_rate"],
        lambda c: c.params.minimum_learning_rate,
        (0.2, 0.3),
    ),
    (
        ["params.decay_steps", "params.decay_params.decay_steps"],
        lambda c: c.params.schedule(None).decay_steps,
        (2, 3),
    ),
    (
        ["data.eval_sets.a.file", "data.eval_sets.a.eval_file"],
        lambda c: c.data.eval_sets["a"].file,
        ("x", "y"),
    ),
]


@pytest.mark.parametrize(
    ("keys", "read", "values"), SPELLINGS, ids=[row[0][0] for row in SPELLINGS]
)
def test_the_later_layer_wins_in_any_spelling(keys, read, values):
    for earlier in keys:
        for later in keys:
            config = resolve(users_layers([BASE, {earlier: values[0]}], {later: values[1]})).final()
            assert read(config) == values[1], (earlier, later)
            assert config.params.rule.beta_2 == 0.5 == config.params.schedule(None).decay_rate


def test_nested_overrides_are_respelled_too(tmp_path):
    (tmp_path / "a.yml").write_text("model: {encoder_layers: 5}\ntrain: {max_step: 1, seed: 9}")
    overrides = {"model": {"num_layers": 2}, "train": {"train_steps": 7}}
    config = load_config([tmp_path / "a.yml"], overrides)
    assert (depth(config), config.train.max_step, config.train.seed) == (2, 7, 9)
    assert overrides == {"model": {"num_layers": 2}, "train": {"train_steps": 7}}


def test_another_way_to_say_it_replaces_an_earlier_layers_but_not_its_own():
    files = {"data": {"train_features_file": "a", "train_labels_file": "b"}}
    config = resolve(users_layers([files, {"train.single_pass": True}], {"data.train_file": "c"}))
    assert config.config.data.train_texts[0].paths == ("c",)
    later = resolve([*config.layers, *users_layers([], {"train.max_epochs": 3})])
    assert later.config.train.passes == 3
    with pytest.raises(UserError, match="contradicts"):
        resolve(users_layers({"data": files["data"] | {"train_file": "c"}}))


def test_a_dotted_key_changes_one_option_of_a_tokenization_file(tmp_path):
    (tmp_path / "tok.yml").write_text("mode: aggressive\ncase_markup: true")
    keys = {
        "data.source_tokenization": tmp_path / "tok.yml",
        "data.source_tokenization.mode": "char",
    }
    options = load_config([], keys).data.source_tokenization.params
    assert options == {"mode": "char", "case_markup": True}


def test_values_as_python_programs_pass_them():
    keys = {"model_dir": Path("a"), "train.seed": np.int64(3), "params.freeze_variables": ("b",)}
    config = load_config([], keys)
    assert (config.model_dir, config.train.seed, config.params.freeze_variables) == ("a", 3, ("b",))
    with pytest.raises(UserError, match="expected a path or a dict, not int"):
        users_layers([3])


def command(*arguments):
    return request_of(*parse(["check", *arguments]))


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("params.learning_rate=1e-4", 1e-4),
        ("params.learning_rate = 2", 2),
        ("params.freeze_variables=[a, b]", ["a", "b"]),
        ("params.lora={rank: 2}", {"rank": 2, "variables": []}),
        ("train.recompute=yes", True),
        ("data.source_prefix=translate English to German:", "translate English to German:"),
        ("data.source_prefix=>>de<<", ">>de<<"),
        ("data.source_prefix=''", ""),
        ("data.source_prefix=a=b", "a=b"),
        ("data.source_prefix=", None),
    ],
)
def test_the_value_of_set_is_yaml(assignment, expected):
    section, key = assignment.split("=")[0].strip().split(".")
    assert command("--set", assignment).config.to_dict()[section].get(key) == expected


def test_each_value_knows_its_origin(tmp_path):
    (path := tmp_path / "a.yml").write_text(
        "auto_config: true\ntrain:\n  train_steps: 5\n  batch_size: 7"
    )
    flags = "--config", str(path), "--seed", "4", "--set", "train.batch_size=8"
    origins = {key: (value, origin) for key, value, origin in command(*flags).settings}
    assert origins["train.max_step"] == (5, f"{path}:3")
    assert origins["train.seed"] == ("4", "--seed")
    assert origins["train.batch_size"] == (8, "--set")
    assert origins["params.beam_width"] == (4, "auto_config")
    with pytest.warns(UserWarning, match="--seed has no effect"):
        assert command(*flags, "--set", "train.seed=6").config.train.seed == 6
