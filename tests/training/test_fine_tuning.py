import numpy as np
import pytest
import tensorflow as tf

from nmt.batching.updates import Cursor
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.cli import main
from nmt.errors import UserError
from nmt.training.learner import Learner
from tests.support import (
    load_config,
    make_plan,
    plan_of,
    records,
    train,
    train_eagerly,
    weights_of,
    write_config,
    write_lines,
)
from tools.demo_corpus import sentence_pairs


@pytest.fixture(scope="module")
def base(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("base")
    assert train_eagerly(folder, corpus, train={"max_step": 1}) == 0
    return folder / "run/ckpt-1"


def changed(before, after):
    old, new = weights_of(before), weights_of(after)
    assert old.keys() == new.keys()
    return {name for name in old if not np.array_equal(old[name], new[name])}


def test_two_files_alone_get_a_recipe_that_ends(base, tmp_path):
    pairs = sentence_pairs(20_000)
    files = [write_lines(tmp_path / str(side), [pair[side] for pair in pairs]) for side in (0, 1)]
    (tmp_path / "run.yml").write_text(
        f"train: {{init_from: {base}}}\n"
        f"data: {{train_features_file: {files[0]}, train_labels_file: {files[1]}}}"
    )
    plan = make_plan(load_config([tmp_path / "run.yml"]), None)
    config, per_pass = plan.config, 19_500 / plan.stream.pairs_per_update
    assert len(plan.eval_sets["held_out"]) == 500 and config.eval.early_stopping
    assert config.train.passes <= 10 and 100 < per_pass < 400
    # Its 500 pairs take as long as 2,750 in training, which is a twelfth of 33,000.
    assert config.eval.steps == pytest.approx(per_pass * 33_000 / 19_500, rel=0.1)
    assert config.params.learning_rate < 0.001 and config.params.decay_params["warmup_steps"] > 0


def test_a_wrong_shape_is_refused_before_the_corpus_is_read(base, corpus, tmp_path):
    write_lines(tmp_path / "short.de", ["Ein Satz."])  # reading it would be refused too
    data = {"train_labels_file": str(tmp_path / "short.de")}
    with pytest.raises(UserError, match="model.num_units is 64"):
        plan_of(
            tmp_path, corpus, data=data, model={"num_units": 64}, train={"init_from": str(base)}
        )


def test_a_small_domain_in_a_mixture_sets_the_length(base, corpus, tmp_path):
    data = {
        "train_features_file": [f"{corpus}/val.en", f"{corpus}/train.en"],
        "train_labels_file": [f"{corpus}/val.de", f"{corpus}/train.de"],
        "train_files_shares": [1, 1],
    }
    plan = plan_of(tmp_path, corpus, data=data, train={"init_from": str(base), "max_step": None})
    assert plan.stream.end / 2 / 12 == pytest.approx(10, rel=0.01)  # passes over the 12 pairs


def test_lora_trains_only_adapters_and_resumes_exactly(base, corpus, tmp_path, capsys):
    params = {"lora": {"rank": 2, "alpha": 8, "variables": ["decoder/.*/(query|inner)"]}}
    keys = {"init_from": str(base), "moving_average_decay": 0.5, "recompute": True}

    def run(name, steps, **more):
        sections = {"params": params | more, "train": keys | {"max_step": steps}}
        return train(tmp_path / name, corpus, with_eval=True, eval={"scorers": []}, **sections)

    assert (run("whole", 4), run("parts", 2), run("parts", 4)) == (0, 0, 0)
    last = tmp_path / "whole/run/ckpt-4"
    assert not changed(last, tmp_path / "parts/run/ckpt-4")
    adapted = ("self_attention/query", "cross_attention/query", "ffn/inner")
    assert changed(base, last) == {f"decoder/layer_0/{part}/kernel" for part in adapted}
    # The merged weights score what the adapters scored in training.
    losses = [record["loss"] for record in records(last.parent) if "eval_set" in record]
    capsys.readouterr()
    assert main(["eval", "--checkpoint_path", str(last)]) == 0
    assert f'"loss": {losses[-1]:.6f}'[:-2] in capsys.readouterr().out and losses[-1] < losses[0]
    assert run("whole", 6, lora={"rank": 2}) == 2
    assert "params.lora" in capsys.readouterr().err


def test_frozen_variables_are_released_at_their_step(base, corpus, tmp_path):
    groups = [{"variables": ["encoder"], "learning_rate_scale": 0.5}]
    params = {"freeze_variables": ["transformer/encoder/.*"], "unfreeze_at_step": 2}
    params["optimizer_params"] = {"epsilon": 1e-12}  # or it shortens a small gradient's step
    keys = {"init_from": str(base), "save_checkpoints_steps": 1}

    def run(name, steps):
        sections = {"params": params | {"groups": groups}, "train": keys | {"max_step": steps}}
        assert train(tmp_path / name, corpus, **sections) == 0
        return tmp_path / name / "run"

    whole = run("whole", 4)
    encoder = {name for name in weights_of(base) if name.startswith("encoder")}
    assert not changed(base, whole / "ckpt-2") & encoder
    assert changed(base, whole / "ckpt-3") >= encoder
    # Adam's first step moves each weight by its rate, whenever that step comes.
    before, after = (weights_of(whole / f"ckpt-{n}")["encoder/norm/gamma"] for n in (2, 3))
    np.testing.assert_allclose(np.abs(after - before), 0.005, rtol=0.02)
    for stop in (1, 3):  # on either side of the release
        config = load_config([write_config(tmp_path, corpus, params=params, train=keys)])
        plan = make_plan(config, Checkpoint(whole / f"ckpt-{stop}", for_training=True))
        assert plan.frozen == (encoder if stop < 2 else set())
    last = weights_of(whole / "ckpt-4")
    (whole / "ckpt-4").rename(tmp_path / "aside")
    np.testing.assert_equal(weights_of(run("whole", 4) / "ckpt-4"), last)


def test_patience_ends_a_run_only_in_its_last_stage(base, corpus, tmp_path):
    params = {"freeze_variables": "encoder", "unfreeze_at_step": 4}
    evaluation = {"steps": 1, "scorers": [], "early_stopping": {"steps": 2, "min_improvement": 99}}
    keys = {"init_from": str(base), "max_step": 99}
    sections = {"with_eval": True, "params": params, "train": keys, "eval": evaluation}
    assert train_eagerly(tmp_path, corpus, **sections) == 0
    assert records(tmp_path / "run")[-1]["step"] == 4 + 2


def test_the_starting_model_is_a_layer_and_null_turns_a_default_off(base, corpus):
    data = {"train_features_file": corpus / "train.en", "train_labels_file": corpus / "train.de"}
    config = {"data": data, "train": {"init_from": base}, "model": {"dropout": 0.4}}
    plan = make_plan(config)
    origins = {setting.key: setting.origin for setting in plan.settings}
    assert (origins["model.num_units"], origins["model.dropout"]) == (
        "the starting model",
        "config",
    )
    assert origins["eval.early_stopping.steps"] == "the recipe for fine-tuning"
    assert not make_plan(config, None, {"eval.early_stopping": None}).config.eval.early_stopping


@pytest.mark.parametrize(
    ("params", "search"),
    [
        ({}, (4, 1)),
        ({"optimizer": "L-BFGS"}, (4, 1)),
        ({"beam_width": 2}, (2, 1)),
        ({"length_penalty": 0}, (4, 0)),
        ({"sampling_topk": 5}, (1, 0)),
    ],
)
def test_a_tuned_model_gets_a_beam_unless_it_samples(base, corpus, tmp_path, params, search):
    start = {"init_from": str(base)}
    chosen = plan_of(tmp_path, corpus, train=start, params=params).config.params
    assert (chosen.beam_width, chosen.length_penalty) == search


def test_no_backward_pass_goes_through_what_is_frozen(corpus, tmp_path):
    def products(*frozen):
        plan = plan_of(tmp_path, corpus, params={"freeze_variables": list(frozen)})
        batch = next(next(plan.stream.updates(Cursor())).batch().micro_batches(2))
        step = Learner(plan, 2).train_op.compiled_accumulate.function
        graph = step.get_concrete_function(tf.nest.map_structure(tf.constant, batch)).graph
        definition = graph.as_graph_def()
        programs = {function.signature.name: function for function in definition.library.function}
        calls = (programs[node.attr["f"].func.name] for node in definition.node if "f" in node.attr)
        return sum(node.op == "BatchMatMulV2" for program in calls for node in program.node_def)

    # An attention has two products on the way up, and four on the way down.
    assert (products("encoder"), products("encoder", "embeddings")) == (3 * 6, 2 * 6 + 2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"lora": {}}, "set train.init_from"),
        ({"unfreeze_at_step": 2}, "nothing is frozen"),
        ({"unfreeze_at_step": 2, "freeze_variables": "encoder", "lora": {}}, "contradicts lora"),
    ],
)
def test_settings_that_cannot_work_are_refused(corpus, tmp_path, capsys, params, message):
    assert train(tmp_path, corpus, params=params) == 2
    assert message in capsys.readouterr().err
