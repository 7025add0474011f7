"""Setting one key leaves the recipes' other features on."""

import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt.checkpoints.checkpoint import write_model
from nmt.checkpoints.stored_model import ModelInMemory
from nmt.config.schema import RunConfig
from nmt.model.layout import initial_value
from nmt.planning.describe_data import data_lines
from tests.support import make_plan, plan_of

# Each key's value, and the features that it decides.
KEYS = {
    "train.max_step": (100, ""),
    "train.max_epochs": (1, ""),
    "train.single_pass": (True, ""),
    "train.stages": ([{"steps": 2}, {"steps": 2}], ""),
    "train.batch_size": (8, ""),
    "train.moving_average_decay": (0.9, ""),
    "train.average_last_checkpoints": (2, ""),
    "eval.steps": (7, ""),
    "eval.eval_delay": (60, ""),
    "eval.early_stopping.steps": (8, "stopping"),
    "eval.best_metric": ("ter", "metric"),
    "eval.scorers": (["chrf", "ter"], ""),
    "eval.export_on_best": ("bleu", ""),
    "params.beam_width": (2, ""),
    "params.length_penalty": (0.6, ""),
    "params.sampling_temperature": (0.5, ""),
    "params.sampling_topk": (5, "beam penalty"),
    "params.learning_rate": (0.001, ""),
    "params.optimizer": ("Adafactor", "schedule"),
    "params.dropout": (0.2, ""),
    "params.rdrop": (1, ""),
    "params.freeze_variables": (["encoder"], ""),
    "data.hold_out": (9, ""),
    "data.placeholders": (True, ""),
    "data.deduplicate": (True, ""),
}
SCRATCH_KEYS = {
    "model.num_layers": (2, ""),
    "model.type": ("TransformerTiny", ""),
    "params.freeze_layers": (["encoder/layers/5"], ""),
    "auto_config": (True, ""),
}


@pytest.fixture(scope="module")
def configs(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one key")
    plan = plan_of(folder, corpus)
    weights = {name: initial_value(name, shape, 1) for name, shape in plan.layout.shapes.items()}
    model = ModelInMemory(folder, plan.layout.config, plan.codec, weights)
    write_model(folder / "start", model, RunConfig())
    data = {"train_features_file": corpus / "train.en", "train_labels_file": corpus / "train.de"}
    tuning = {"data": data, "train": {"init_from": folder / "start"}}
    return {"scratch": {"data": data}, "tuning": tuning}


def features(config, keys):
    with warnings.catch_warnings(action="ignore"):
        plan = make_plan(config, overrides=keys)
    params, evaluation = plan.config.params, plan.config.eval
    stopping = evaluation.early_stopping
    return {
        "validation": list(plan.eval_sets) == ["held_out"],
        "interval": bool(evaluation.eval_delay or evaluation.steps < 5000),
        "metric": evaluation.metric == "chrf",
        "stopping": bool(stopping) and stopping.metric == evaluation.metric,
        "end": bool(plan.last_step or stopping),
        "schedule": bool(params.decay_type),
        "beam": params.beam_width > 1,
        "penalty": params.length_penalty > 0,
        "smoothing": params.label_smoothing > 0,
    }


def assert_keeps_the_rest(config, keys, table):
    values = {key: table[key][0] for key in keys}
    if "params.optimizer" in keys:
        values["params.learning_rate"] = 0.001
    decided = " ".join(table[key][1] for key in keys).split()
    after = features(config, values)
    lost = [name for name, is_on in features(config, {}).items() if is_on and not after[name]]
    assert set(lost) <= set(decided), keys


def test_every_feature_is_on_with_no_key_set(configs):
    for recipe, absent in (("scratch", "stopping"), ("tuning", "smoothing")):
        assert [name for name, on in features(configs[recipe], {}).items() if not on] == [absent]


@pytest.mark.parametrize(("recipe", "table"), [("scratch", KEYS | SCRATCH_KEYS), ("tuning", KEYS)])
def test_no_key_switches_another_feature_off(configs, recipe, table):
    for key in table:
        assert_keeps_the_rest(configs[recipe], [key], table)


@settings(max_examples=10)
@given(st.sampled_from(["scratch", "tuning"]), st.sets(st.sampled_from(list(KEYS)), max_size=5))
def test_nor_do_several(configs, recipe, keys):
    if "train.stages" in keys:  # which are counted in steps
        keys -= {"train.max_epochs", "train.single_pass"}
    assert_keeps_the_rest(configs[recipe], sorted(keys), KEYS)


def test_a_second_file_keeps_the_held_out_set_and_the_plan_says_that_a_mixture_has_none(
    configs, corpus
):
    files = {
        "data.train_features_file": [corpus / "train.en", corpus / "val.en"],
        "data.train_labels_file": [corpus / "train.de", corpus / "val.de"],
    }
    assert features(configs["tuning"], files)["validation"]
    mixed = make_plan(configs["tuning"], overrides=files | {"data.train_files_shares": [1, 3]})
    assert dict(data_lines(mixed))["Validation"].startswith("none, and so no best/")
