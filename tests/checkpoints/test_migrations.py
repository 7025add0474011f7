"""Runs and exports that earlier releases wrote. Their folders must never be regenerated."""

import json
import shutil
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import nmt
from nmt.batching.updates import Cursor
from nmt.checkpoints.checkpoint import OPTIMIZER_FILE, Checkpoint
from nmt.checkpoints.migrations import FORMAT, migrate
from nmt.cli import main
from nmt.config.yaml_file import read_yaml
from nmt.corpus.pairs import ParallelText
from nmt.inference.searching import Searcher
from nmt.planning.recipes import optimizer
from nmt.training.learner import Learner
from tests.support import load_config, make_plan, records, weights_of, write_lines


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Enters a copy of what that release wrote, and returns what it computed from there."""

    def enter(version):
        source = Path(__file__).parent / f"release-{version}"
        monkeypatch.chdir(shutil.copytree(source, tmp_path / version))
        expected = Path("expected.json")
        return json.loads(expected.read_text()) if expected.exists() else None

    return enter


@pytest.fixture
def short_windows(monkeypatch):
    """For updates that are counted in pairs. A whole window is thousands of tiny passes."""
    monkeypatch.setattr("nmt.batching.updates.WINDOW", 64)


class Losses(nmt.Hook):
    def __init__(self, last_step):
        self.last_step, self.values = last_step, []

    def on_update(self, run, metrics):
        self.values.append(metrics["loss"])
        if run.step == self.last_step:
            run.stop()


def warnings_of(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments, **keywords)
    return "\n".join(str(warning.message) for warning in caught if warning.filename == "nmt")


@pytest.mark.parametrize(
    ("version", "name"), [("0.4.0", "run"), ("0.4.0", "tuned"), ("0.5.0", "run")]
)
def test_a_released_run_goes_on_exactly(release, eager, monkeypatch, version, name):
    """Even after a release has changed the recipe. The second start reads today's format."""
    expected = release(version)[name]
    monkeypatch.setattr(optimizer, "choose", None)
    first, second = Losses(expected["step"] + 1), Losses(expected["step"] + 3)
    assert not warnings_of(nmt.train, f"{name}.yml", hooks=[first])
    assert not warnings_of(nmt.train, f"{name}/config.yml", hooks=[second])
    assert first.values + second.values == pytest.approx(expected["next_losses"], rel=1e-5)


@pytest.mark.parametrize("name", ["strings.xlsx", "po", "strings.tsv.gz"])
def test_a_run_of_0_4_0_is_told_if_its_files_may_be_read_differently(release, name):
    release("0.4.0")
    state, settings, model = stored_files("tuned/ckpt-23")
    settings["data"]["train_file"] = name
    notices = migrate(state, settings, model)
    assert ("as its cells show them" in "".join(notices)) == ("tsv" not in name)
    assert state["progress"]["cursor"] == [209, 64] and state["progress"]["data"]


def test_a_run_of_0_4_0_whose_reader_now_gives_other_pairs_reads_them_anew(release, monkeypatch):
    release("0.4.0")
    read = ParallelText._texts  # the file is the same, as when it has fuzzy rows
    monkeypatch.setattr(ParallelText, "_texts", lambda text: islice(read(text), 1, None))
    monkeypatch.setenv("NMT_CACHE_DIR", "cache")
    resumed = Checkpoint(Path("tuned/ckpt-23"), for_training=True)
    with pytest.warns(UserWarning, match="training data differs|held_out set has changed"):
        plan = make_plan("tuned.yml", resumed)
    assert (plan.start.step, plan.start.cursor) == (23, Cursor())
    assert plan.codec.source.tokens() == resumed.codec.source.tokens()


def test_a_run_of_0_4_0_that_follows_a_score_of_nothing_goes_on_by_chrf(release, eager):
    release("0.4.0")
    keys = {"eval.best_metric": "placeholders", "eval.early_stopping.metric": "placeholders"}
    keys |= {"eval.early_stopping.steps": 4, "train.max_step": 205}
    said = warnings_of(nmt.train, "run.yml", keys)
    assert "has no placeholders, so the run follows chrf" in said
    followed = load_config("run/config.yml").eval
    assert followed.metric == followed.early_stopping.metric == "chrf"
    assert Checkpoint(Path("run/ckpt-205")).progress.is_evaluated


def test_a_run_ends_from_a_row_that_its_last_window_no_longer_has(release):
    """The same pairs take fewer rows once their entities are characters."""
    release("0.4.0")
    stream = replace(make_plan("tuned.yml").stream, passes=1)
    (last,) = stream.updates(Cursor(0, 10**6))
    assert stream.is_over(last.next_cursor)


def test_the_models_of_0_4_0_translate_as_they_did(release, monkeypatch):
    """At the first try. That release never made a second, which these tiny models would need."""
    monkeypatch.setattr(Searcher, "fault", lambda *_: None)
    expected = release("0.4.0")
    sources = expected["sources"]
    *plain, with_placeholder = nmt.load("run/best").translate(sources)
    assert plain == expected["run"]["best_translations"][:-1]
    assert "%s" in with_placeholder  # which that release lost, as this run was trained without
    assert nmt.load("tuned/best").translate(sources) == expected["tuned"]["best_translations"]
    assert nmt.load("export").translate(sources) == expected["export"]["translations"]


def test_the_models_of_0_5_0_translate_as_they_did(release):
    expected = release("0.5.0")
    assert nmt.load("run").translate(expected["sources"]) == expected["run"]["best_translations"]
    assert nmt.load("export").translate(expected["sources"]) == expected["export"]["translations"]


def test_a_run_of_0_1_0_opens_whole_and_resumes(release, eager, short_windows, capsys):
    expected = release("0.1.0")
    assert main(["infer", "--checkpoint_path", "run/best", "--features_file", "train.en"]) == 0
    assert capsys.readouterr().out.splitlines() == expected["translations"]

    checkpoint = Checkpoint(Path("run/ckpt-40"), for_training=True)
    with pytest.warns(UserWarning, match="goes on from the start of its window"):
        plan = make_plan("run/config.yml", checkpoint, {"train.max_step": 42})
    assert plan.changes == ["train.max_step: 40 -> 42"]
    assert (plan.start.step, plan.start.cursor) == (40, Cursor(160))
    assert len(plan.start.evaluations) == 2
    weights, state = Learner(plan, 4).tensors()
    np.testing.assert_equal(dict(weights), weights_of("run/ckpt-40"))
    stored = load_file(checkpoint.path / OPTIMIZER_FILE)
    np.testing.assert_equal({name: state[name] for name in stored}, stored)

    assert "window" in warnings_of(nmt.train, "run/config.yml", {"train.max_step": 41})
    (only,) = warnings_of(nmt.train, "run/config.yml", {"train.max_step": 42}).splitlines()
    assert "are also in training" in only  # this run validates on its six pairs
    losses = {row["step"]: row["loss"] for row in records("run") if "eval_set" not in row}
    # Both packers make the same rows of this update, so it has the dropout masks that it had.
    assert losses[41] == pytest.approx(expected["next_losses"][0], rel=1e-4) and 42 in losses


def test_a_run_of_0_3_1_keeps_its_place_in_files_that_are_now_read_better(
    release, eager, short_windows
):
    """Its TSV file is headed `de`, `en`, which that release took for the first pair's sides."""
    release("0.3.1")
    said = warnings_of(nmt.train, "run.yml", {"train.max_step": 3})
    assert "start of its window" in said and "header sets the direction" in said
    assert "from its beginning" not in said
    assert Checkpoint(Path("run/ckpt-3")).progress.cursor == Cursor(18)
    assert "began before" not in warnings_of(nmt.train, "run.yml", {"train.max_step": 4})


def stored_files(folder):
    state, model = (json.loads(Path(folder, f"{n}.json").read_text()) for n in ("state", "model"))
    return state, read_yaml(Path(folder, "config.yml"))[0], model


T5, TUNED = {"position_buckets": 32}, {"init_from": "other"}


@pytest.mark.parametrize(
    ("params", "train", "shape", "wanted"),
    [
        ({"optimizer": "Muon"}, {}, {}, ("Muon", 0.01, 8)),
        ({"optimizer": "Muon"}, {}, {"qk_norm": True}, ("Muon", 0.02, 32)),
        ({"optimizer": "Adam"}, {}, {"qk_norm": True}, ("Adam", 0.0011, 8)),
        ({"optimizer": "Adam"}, TUNED, {}, ("Adam", 0.00021, 8)),
        ({"optimizer": "Adam", "lora": {"rank": 2}}, TUNED, T5, ("Adam", 0.002, 8)),
        ({"optimizer": "Adafactor"}, TUNED, T5, ("Adafactor", 0.1, 8)),
        ({"optimizer": "SGD"}, {}, {}, ("Adam", 0.0011, 8)),  # so removing the name is refused
    ],
)
def test_a_key_removed_from_a_run_of_0_4_0_gets_that_releases_default(
    release, params, train, shape, wanted
):
    release("0.4.0")
    state, settings, _ = stored_files("run/ckpt-201")
    settings["params"] |= params | {"learning_rate": 0.1, "optimizer_params": {"momentum": 0.5}}
    settings["train"] |= train
    migrate(state, settings, {"architecture": {"num_units": 512, **shape}})
    rule, schedule = state["optimizer_defaults"].values()
    assert (rule["optimizer"], rule["learning_rate"], schedule["warmup_divisor"]) == wanted
    assert (rule.get("optimizer_params") == {"momentum": 0.5}) == (wanted[0] == "Muon")


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({"early_stopping": {"steps": 3}}, ("loss", "loss")),
        ({"early_stopping": {"steps": 3}, "best_metric": "ter"}, ("ter", "loss")),
        ({"scorers": ["chrf"]}, ("loss", None)),
    ],
)
def test_a_run_of_0_4_0_keeps_the_metrics_that_its_config_left_unsaid(release, keys, wanted):
    release("0.4.0")
    state, settings, model = stored_files("tuned/ckpt-23")  # its defaults have early stopping
    stopping = "early_stopping" in keys and {"metric": "loss", "steps": 3}
    settings["eval"] |= keys | {"early_stopping": stopping or None}
    if stopping:  # the recipe added none to the user's
        del state["defaults"]["eval"]["early_stopping"]
    migrate(state, settings, model)
    evaluation = load_config([{"eval": state["defaults"]["eval"]}, {"eval": keys}]).eval
    assert (evaluation.metric, getattr(evaluation.early_stopping, "metric", None)) == wanted


def test_a_cursor_into_the_first_packers_rows_goes_back_to_its_window(release):
    release("0.4.0")
    state, settings, model = stored_files("tuned/ckpt-23")
    assert state["progress"]["cursor"] == [209, 64]
    state["progress"]["packing"] = 1
    (notice,) = migrate(state, settings, model)
    assert (state["format"], state["progress"]["cursor"]) == (FORMAT, [209, 0])
    assert "read again" in notice


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ("b a c", "line 4 of the source vocabulary is 'b', and was 'a'"),
        ("a b", "has 6 tokens, and had 7"),
    ],
)
def test_a_changed_vocabulary_file_is_caught(release, capsys, tokens, message):
    release("0.1.0")
    write_lines(Path("vocab.txt"), ["<blank>", "<s>", "</s>", *tokens.split()])
    assert main(["train", "--config", "run/config.yml"]) == 2
    assert message in capsys.readouterr().err


def test_scores_on_a_changed_validation_set_are_forgotten(release):
    release("0.4.0")
    checkpoint = Checkpoint(Path("run/ckpt-201"))
    assert make_plan("run.yml", checkpoint).start.evaluations
    with pytest.warns(UserWarning, match="eval set has changed"):
        plan = make_plan("run.yml", checkpoint, {"data.eval_labels_file": "val.en"})
    assert not plan.start.evaluations
