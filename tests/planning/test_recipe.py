"""What a run gets when it names no optimizer, or nothing but its files."""

import json
import re

import pytest

from nmt.checkpoints.checkpoint import Checkpoint, write_checkpoint
from nmt.checkpoints.run_folder import RunFolder
from nmt.cli import main
from nmt.config.layers import Rank, layers_of
from nmt.config.model import Architecture
from nmt.config.resolver import resolve, users_layers
from nmt.errors import UserError
from nmt.planning.recipes import from_scratch, optimizer, small_corpus
from nmt.planning.recipes.corpus_size import CorpusSize
from tests.support import load_config, make_plan, records


def completed(tmp_path, text, width=128, last_step=800, **shape):
    (tmp_path / "run.yml").write_text(text)
    request = resolve(users_layers(tmp_path / "run.yml"))
    architecture = Architecture.parse({"num_units": width, **shape})
    chosen = optimizer.choose(request.config, architecture, last_step)
    keys = optimizer.as_keys(chosen, request.config, architecture, last_step)
    return request.over(*layers_of(keys, Rank.RECIPE, "recipe", is_default=True)).config.params


@pytest.mark.parametrize(("width", "scale"), [(64, 1), (128, 1), (512, 0.35)])
def test_a_run_from_scratch_gets_muon_with_less_adam_when_wide(tmp_path, width, scale):
    params = completed(tmp_path, "model_dir: run", width)
    assert (params.optimizer, params.learning_rate, params.weight_decay) == ("Muon", 0.01, 0.03)
    assert params.rule.adam_learning_rate_scale == scale
    assert params.decay_params == {"warmup_steps": 100, "decay_share": 0.7}


def test_normalised_keys_get_muon_faster_and_sooner(tmp_path):
    params = completed(tmp_path, "model_dir: run", qk_norm=True)
    assert (params.learning_rate, params.decay_params["warmup_steps"]) == (0.02, 25)
    adam = completed(tmp_path, "params: {weight_decay: 0.0001}", qk_norm=True)
    assert (adam.learning_rate, adam.decay_params["warmup_steps"]) == (0.003, 100)


@pytest.mark.parametrize(
    "text",
    [
        "params: {learning_rate: 0.001}",
        "params: {minimum_learning_rate: 0.0001}",
        "params: {optimizer_params: {beta_1: 0.8}}",
        "params: {adam_beta1: 0.8}",
        "params: {weight_decay: 0.0001}",
        "params: {decay_type: null}",
        "params: {groups: [{variables: [encoder], learning_rate_scale: 0.5}]}",
        "train: {init_from: other}",
    ],
)
def test_keys_whose_meaning_depends_on_the_optimizer_are_adams(tmp_path, text):
    params = completed(tmp_path, text)
    assert params.optimizer == "Adam"
    assert not params.scale_weight_decay


T5_RUN = "train: {init_from: t5}\n"


@pytest.mark.parametrize(("last_step", "rate"), [(50, 0.006), (2500, 0.0011), (None, 0.0012)])
def test_t5_is_tuned_with_adafactor_and_more_gently_for_longer(tmp_path, last_step, rate):
    params = completed(tmp_path, T5_RUN, last_step=last_step, position_buckets=32)
    assert (params.optimizer, params.learning_rate) == ("Adafactor", rate)
    assert params.rule.multiply_by_parameter_scale


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (T5_RUN + "params: {learning_rate: 0.0002}", ("Adam", 0.0002)),
        (T5_RUN + "params: {lora: {rank: 2}}", ("Adam", 0.002)),
        (
            "train: {init_from: t5, stages: [{steps: 5}, {params: {learning_rate: 0.0001}}]}",
            ("Adam", 0.0005),
        ),
    ],
)
def test_t5_gets_adam_where_its_keys_mean_adam(tmp_path, text, wanted):
    params = completed(tmp_path, text, position_buckets=32)
    assert (params.optimizer, params.learning_rate) == wanted


def bare(tmp_path, corpus, text=""):
    files = f"train_features_file: {corpus}/train.en, train_labels_file: {corpus}/train.de"
    (tmp_path / "run.yml").write_text(f"model_dir: {tmp_path}/run\ndata: {{{files}}}\n{text}")
    return load_config([tmp_path / "run.yml"])


def test_two_files_get_a_small_model_an_end_and_validation(tmp_path, corpus):
    plan = make_plan(bare(tmp_path, corpus), None)
    model = plan.layout.config
    assert (model.num_units, model.share_embeddings, model.ffn_dropout) == (128, "all", 0)
    assert (model.position_encoding, model.ffn_inner_dim) == ("rotary", 176)
    assert plan.config.params.decay_type == "WarmupStableDecay"
    assert len(plan.eval_sets["held_out"]) == 15


@pytest.fixture(scope="module")
def two_files(tmp_path_factory, corpus):
    """The folder of the README's first run, which was started with one `--set`."""
    folder = tmp_path_factory.mktemp("two files")
    bare(folder, corpus)
    flags = ["--set", "params.maximum_decoding_length=5"]
    with pytest.MonkeyPatch.context() as patch:
        tiny, model = {"num_layers": 1, "num_units": 16, "num_heads": 2}, from_scratch._model
        patch.setattr(from_scratch, "_model", lambda *facts: model(*facts) | tiny)
        assert main(["train", "--config", str(folder / "run.yml"), *flags]) == 0
    return folder


def test_every_verb_sees_the_runs_settings(two_files, corpus, capsys):
    def output(verb, *flags):
        assert main([verb, "--config", str(two_files / "run.yml"), *flags]) == 0
        return capsys.readouterr().out

    evaluations = [record for record in records(two_files / "run") if "eval_set" in record]
    assert json.loads(output("eval")) == max(evaluations, key=lambda record: record["chrf"])
    infer = "infer", "--features_file", f"{corpus}/val.en", "--set", "infer.with_scores=true"
    spelled = "beam_width=4", "length_penalty=2", "maximum_decoding_length=5"
    assert output(*infer) == output(*infer, *(f"--set=params.{key}" for key in spelled))
    assert output(*infer) != output(*infer, "--set", "params.length_penalty=0")
    assert output(*infer, "--set", "infer.n_best=4").count("\n") == 4 * 12
    schedule = "--set", "params.decay_type=WarmupStableDecay", "--set", "params.learning_rate=1"
    assert output(*infer, *schedule) == output(*infer)  # it needs the run's end to be valid
    plan = output("check")
    assert re.search(r"params.beam_width: 4 +from the stored run", plan)
    assert re.search(r"params.maximum_decoding_length: 5 +from an earlier --set", plan)
    assert re.search(r"data.train_labels_file: .* from .*run.yml:2", plan)


def test_such_a_run_resumes_with_what_was_chosen(two_files, tmp_path, corpus):
    latest = RunFolder(two_files / "run").latest(for_training=True)
    again = make_plan(bare(tmp_path, corpus), latest)
    assert not again.changes
    assert again.is_finished and again.layout.config.dropout == 0.3
    assert again.config.params.label_smoothing == 0.1

    text = "params: {dropout: 0.2, weight_decay: null}\ntrain: {max_epochs: 30}"
    longer = make_plan(bare(tmp_path, corpus, text), latest)
    assert not longer.is_finished and not longer.config.params.weight_decay
    assert (longer.layout.config.num_units, longer.layout.config.dropout) == (16, 0.2)
    with pytest.raises(UserError, match="num_units"):
        make_plan(bare(tmp_path, corpus, "model: TransformerBig"), latest)


def saved_at_start(plan, path):
    state = plan.checkpoint_state(plan.start)
    state["frozen"] = list(plan.layout.shapes)  # so that no optimizer's state is expected
    write_checkpoint(path, plan.config, plan.layout.config, plan.codec, {}, {}, state)
    return Checkpoint(path, for_training=True)


def test_a_resumed_run_keeps_its_optimizer_and_warms_up_for_its_length(tmp_path, corpus):
    began = make_plan(bare(tmp_path, corpus, "params: {learning_rate: 0.001}"))
    spelled_out = make_plan(began.config.to_dict(), saved_at_start(began, tmp_path / "first"))
    latest = saved_at_start(spelled_out, tmp_path / "second")
    params = make_plan(bare(tmp_path, corpus, "train: {max_step: 800}"), latest).config.params
    assert (params.optimizer, params.learning_rate, params.weight_decay) == ("Adam", 0.003, None)
    assert params.decay_params["warmup_steps"] == 100


def test_a_run_from_before_the_modern_model_resumes_as_it_began(tmp_path, corpus, monkeypatch):
    config = bare(tmp_path, corpus, "train: {max_step: 64}")
    shape = {"num_layers": 1, "num_units": 16, "num_heads": 2, "ffn_inner_dim": 32}
    with monkeypatch.context() as patch:
        patch.setattr(from_scratch, "defaults", lambda *_: {"model": shape})
        patch.setattr(small_corpus, "over", lambda chosen, *_: chosen)
        began = make_plan(config)
    again = make_plan(config, saved_at_start(began, tmp_path / "old"))
    assert not again.changes and again.layout.config.position_encoding == "opennmt"
    params = again.config.params
    assert (params.learning_rate, params.decay_params["warmup_steps"]) == (0.01, 8)


@pytest.mark.parametrize(
    "text",
    [
        "params: {freeze_variables: encoder}",
        "params: {freeze_layers: [encoder]}",
        "params: {groups: [{variables: ['.*beta'], learning_rate_scale: 2}]}",
    ],
)
def test_a_config_that_names_weights_gets_those_of_transformer(tmp_path, corpus, text):
    model = make_plan(bare(tmp_path, corpus, text)).layout.config
    assert (model.num_units, model.ffn_inner_dim, model.rms_norm) == (128, 256, False)


@pytest.mark.parametrize(
    "text",
    [
        "auto_config: true",
        "model: Transformer",
        "model: {num_layers: 6}",
        "params: {optimizer: Adam, learning_rate: 0.001}",
        "params: {freeze_variables: encoder/layer_5}",
    ],
)
def test_a_config_that_counts_on_transformer_base_keeps_it(tmp_path, corpus, text):
    plan = make_plan(bare(tmp_path, corpus, text), None)
    assert plan.layout.config.num_units == 512 and "model" not in plan.defaults
    assert plan.layout.config.position_encoding == "opennmt"


@pytest.mark.parametrize(
    "text",
    [
        "train: {max_step: 10}",
        "train: {single_pass: true}",
        "eval: {early_stopping: {steps: 3}}",
        "params: {learning_rate: 0.001}",
        "params: {freeze_variables: encoder}",
        "model: {dropout: 0.3}",
        "infer: {n_best: 4}",
    ],
)
def test_with_no_model_and_no_optimizer_named_the_model_follows_the_corpus(tmp_path, corpus, text):
    bare(tmp_path, corpus)
    (tmp_path / "more.yml").write_text(text)
    plan = make_plan([tmp_path / "run.yml", tmp_path / "more.yml"])
    assert (plan.layout.config.num_units, plan.config.params.beam_width) == (128, 4)
    assert plan.config.train.max_epochs == (None if text.startswith(("train", "eval")) else 20)


def test_a_config_that_names_both_model_and_optimizer_gets_no_recipe(tmp_path, corpus):
    assert make_plan(bare(tmp_path, corpus, "model: Transformer\nauto_config: true")).defaults == {}


def test_what_the_user_wrote_wins_even_where_it_is_the_schemas_default(tmp_path, corpus):
    text = "params: {scale_weight_decay: false, label_smoothing: 0, length_penalty: 0}"
    params = make_plan(bare(tmp_path, corpus, text)).config.params
    assert (params.scale_weight_decay, params.label_smoothing, params.length_penalty) == (0, 0, 0)
    assert (params.optimizer, params.weight_decay) == ("Muon", 0.0006)  # 0.03 times the rate


def test_a_dotted_key_keeps_the_recipes_other_keys_and_a_map_replaces_them(tmp_path, corpus):
    config, shape = bare(tmp_path, corpus), {"warmup_steps": 1}
    dotted = make_plan(config, None, {"params.decay_params.warmup_steps": 1}).config.params
    assert dotted.decay_params == shape | {"decay_share": 0.7}
    whole = make_plan(config, None, {"params.decay_params": shape}).config.params
    assert whole.decay_params == shape
    muon = make_plan(config, None, {"params.optimizer_params.momentum": 0.8}).config.params
    assert muon.optimizer_params == {"momentum": 0.8, "adam_learning_rate_scale": 1}


@pytest.mark.parametrize(
    ("pairs", "shape", "dropout"),
    [
        (1000, (4, 128, 4, 176), 0.3),
        (15_000, (4, 128, 4, 176), 0.18),
        (30_000, (4, 128, 4, 176), 0.15),
        (100_000, (5, 192, 4, 396), 0.1),
        (250_000, (6, 256, 4, 704), 0.1),
        (10**7, (6, 512, 8, 1408), 0.1),
    ],
)
def test_the_model_follows_the_corpus(tmp_path, corpus, pairs, shape, dropout):
    chosen = from_scratch.defaults(bare(tmp_path, corpus), CorpusSize(pairs, pairs, 20))
    keys = "num_layers", "num_units", "num_heads", "ffn_inner_dim"
    assert tuple(chosen["model"][key] for key in keys) == shape
    assert chosen["model"]["dropout"] == dropout
