"""The verbs, as a user runs them, around one small model that has learned something."""

import io
import json
import os
import pty
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import sacrebleu
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nmt
from nmt.cli import main
from nmt.decoding.decoder import Decoder
from nmt.inference.searching import SHORT, UNFINISHED
from tests.support import COMMAND, records, run, weights_of, write_config, write_lines

SECTIONS = {
    "model": {"num_units": 48, "ffn_inner_dim": 96},
    "params": {"beam_width": 3, "dropout": 0, "clip_gradients": 1, "maximum_decoding_length": 40},
    "train": {"max_step": 300, "effective_batch_size": 512, "save_checkpoints_steps": 100},
    "eval": {"steps": 150},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cli é")


@pytest.fixture(scope="module")
def config(folder, corpus):
    return write_config(folder, corpus, with_eval=True, **SECTIONS)


@pytest.fixture(scope="module")
def training(config):
    """A run without the tests' own settings, as a user gets it."""
    own = ("TF_CPP_MIN_LOG_LEVEL", "XLA_FLAGS")
    environment = {key: value for key, value in os.environ.items() if key not in own}
    result = run("--config", config, "train", "--with_eval", env=environment)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def output(training, config, tmp_path, capsys):
    """Runs a verb in this process, with more YAML, and returns its lines."""

    def output(verb, *flags, more=""):
        (tmp_path / "more.yml").write_text(more)
        assert main([verb, "--config", config, str(tmp_path / "more.yml"), *map(str, flags)]) == 0
        captured = capsys.readouterr()
        output.log = captured.err
        return captured.out.split("\n")[:-1]

    return output


@pytest.fixture(scope="module")
def translations(training, config, folder, corpus):
    """What `infer` makes of the validation set."""
    files = "--features_file", f"{corpus}/val.en", "--predictions_file", f"{folder}/val.out"
    assert main(["infer", "--config", config, *files]) == 0
    return (folder / "val.out").read_text().splitlines()


def test_training_shows_its_plan_and_nothing_of_tensorflows(training):
    assert training.stdout == ""
    assert "300 pairs kept, 0 dropped" in training.stderr
    assert re.search(r"step 200/300  loss \S+  rate 1.00e-02  \S+ tok/s  \S+ left", training.stderr)
    assert "nrefs:1|case:mixed" in training.stderr
    assert not re.search(r"^[IWE]\d{4}|WARNING|absl|oneDNN|XLA|\x1b", training.stderr, re.MULTILINE)


def test_the_run_folder(training, folder):
    names = {path.name for path in (folder / "run").iterdir()}
    assert names >= {"config.yml", "metrics.jsonl", "best", "ckpt-1", "ckpt-100", "ckpt-300"}
    summaries = [record for record in records(folder / "run") if "eval_set" not in record]
    assert [record["step"] for record in summaries] == [1, 100, 200, 300]
    assert (
        summaries[-1]["loss"] < 0.2 * summaries[0]["loss"]
        and 400 < summaries[-1]["target_tokens"] <= 512
    )

    def tags(path):
        return set(EventAccumulator(str(path)).Reload().Tags()["tensors"])

    assert tags(folder / "run") == set(
        "loss optim/learning_rate optim/global_norm/gradient_norm "
        "words_per_sec/source words_per_sec/target "
        "optim/global_norm/clipped_gradient_norm steps_per_sec global_step/sec".split()
    )
    assert tags(folder / "run/eval") == {
        f"metrics/{name}" for name in ("loss", "perplexity", "bleu", "chrf")
    }


def test_eval_agrees_with_training_with_sacrebleu_and_with_score(
    output, translations, folder, corpus
):
    (evaluation,) = map(json.loads, output("eval"))
    assert "run/best (step 300)" in output.log
    assert evaluation == records(folder / "run")[-1]
    references = (corpus / "val.de").read_text().splitlines()
    assert evaluation["bleu"] == sacrebleu.corpus_bleu(translations, [references]).score > 10
    files = "--features_file", corpus / "val.en", "--predictions_file", corpus / "val.de"
    scores = [
        line.split(" ||| ")
        for line in output("score", *files, more="score: {with_token_level: true}")
    ]
    assert [parts[1] for parts in scores] == references
    tokens = sum(len(parts[2].split()) + 1 for parts in scores)
    assert sum(float(parts[0]) for parts in scores) / tokens == pytest.approx(
        evaluation["loss"], rel=1e-4
    )


def test_infer_keeps_every_line_in_order(output, corpus, tmp_path):
    first, second = (corpus / "train.en").read_text().splitlines()[:2]
    lines = [first, "", "the dog " * 400, "a\rb\u2028c [/red] </s>", second, "  ", ""]
    translations = output("infer", "--features_file", write_lines(tmp_path / "in", lines))
    # On such input, rounding decides whether a tiny model stops at once or never.
    (warning,) = re.findall("warning: (.*): the translation of a sentence (.*)", output.log)
    assert warning in [("line 3", SHORT), ("line 3", UNFINISHED)]
    assert [bool(line) for line in translations] == [bool(line.strip()) for line in lines]
    alone = output(
        "infer",
        "--features_file",
        write_lines(tmp_path / "in", [second, first]),
        more="infer: {batch_size: 1}",
    )
    assert alone == [translations[4], translations[0]]


def test_n_best_scores_and_sampling(output, translations, corpus):
    source = "--features_file", corpus / "val.en"
    scored = [
        line.split(" ||| ")
        for line in output("infer", *source, more="infer: {n_best: 3, with_scores: yes}")
    ]
    assert [text for _, text in scored[::3]] == translations
    assert (np.diff(np.float32([score for score, _ in scored]).reshape(-1, 3)) <= 0).all()
    sampling = "params: {beam_width: 1, sampling_topk: 5, sampling_temperature: 3}"
    drawn = [output("infer", *source, "--seed", seed, more=sampling) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


def test_decoding_shrinks_when_memory_runs_out(output, translations, corpus, monkeypatch):
    start = Decoder.start

    def crowded(self, sources):
        if len(sources) > 3:
            raise tf.errors.ResourceExhaustedError(None, None, "no room")
        return start(self, sources)

    monkeypatch.setattr(Decoder, "start", crowded)
    assert output("infer", "--features_file", corpus / "val.en") == translations
    assert output.log.count("out of memory") == 1


def test_a_copied_checkpoint_translates_standard_input_by_itself(
    translations, folder, corpus, tmp_path, monkeypatch, capsys
):
    ignored = shutil.ignore_patterns("optimizer.*")
    shutil.copytree(folder / "run/ckpt-300", tmp_path / "elsewhere", ignore=ignored)
    monkeypatch.chdir(tmp_path)
    with subprocess.Popen(["cat", corpus / "val.en"], stdout=subprocess.PIPE) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe.stdout)
        assert main(["infer", "--checkpoint_path", "elsewhere"]) == 0
    assert capsys.readouterr().out.splitlines() == translations


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ("", None),
        ("data: {subwords: {vocab_size: 400}}", "data.subwords.vocab_size: 400"),
        ("data: {subwords: null, source_vocabulary: absent.txt}", "data.source_vocabulary"),
        ("data: {source_sequence_controls: {end: true}}", "data.source_sequence_controls"),
        ("model: {num_heads: 4}", "model.num_heads: 4"),
    ],
)
def test_keys_that_contradict_the_checkpoint_are_named(output, tmp_path, more, named):
    output("infer", "--features_file", write_lines(tmp_path / "in", []), more=more)
    assert f"and not with {named}\n" in output.log if named else "warning" not in output.log


def test_a_flag_given_twice_says_which_counts(output, folder, tmp_path):
    twice = [part for n in (1, 100) for part in ("--checkpoint_path", folder / f"run/ckpt-{n}")]
    output("infer", "--features_file", write_lines(tmp_path / "in", []), *twice)
    assert re.search("--checkpoint_path is given twice; using .*ckpt-100,", output.log)
    assert "(step 100)" in output.log


def test_the_library_gives_what_the_verbs_print(output, translations, folder, corpus):
    model, files = nmt.load(folder / "run"), (corpus / "val.en", corpus / "val.de")
    sources, references = (path.read_text().splitlines() for path in files)
    assert model.translate(sources) == translations
    short = output("infer", "--features_file", files[0], "--set=params.maximum_decoding_length=2")
    assert model.translate(sources, maximum_decoding_length=2) == short != translations
    printed = output("score", "--features_file", files[0], "--predictions_file", files[1])
    assert [f"{cost:f}" for cost in model.score(sources, references)] == [
        line.split(" ||| ")[0] for line in printed
    ]
    assert model.evaluate(sources, references) == records(folder / "run")[-1]
    assert model.translate([]) == [] and model.translate([" "]) == [""]
    for call, message in (
        (lambda: model.translate("A dog."), "expected a list of strings"),
        (lambda: model.translate([None]), "item 1 is None"),
        (lambda: model.translate([], beam=2), "beam: is not a decoding key"),
        (lambda: model.translate([], beam_width=0), "params.beam_width: should be"),
        (lambda: model.score(["a"], []), "1 sources and 0 targets"),
    ):
        with pytest.raises(nmt.errors.UserError, match=message):
            call()


def test_average_checkpoints(output, folder, config, tmp_path):
    output("average_checkpoints", "--output_dir", tmp_path / "mean", "--max_count", 2)
    parts = [weights_of(folder / f"run/ckpt-{step}") for step in (200, 300)]
    for name, mean in weights_of(tmp_path / "mean").items():
        np.testing.assert_allclose(mean, (parts[0][name] + parts[1][name]) / 2, atol=1e-6)
    assert json.loads(output("eval", "--checkpoint_path", tmp_path / "mean")[0])["bleu"] > 0
    assert (
        main(["average_checkpoints", "--config", config, "--output_dir", str(folder / "run")]) == 2
    )


def test_check_prints_the_plan_and_writes_nothing(tmp_path, corpus, capsys):
    config = write_config(tmp_path, corpus, params={"freeze_variables": "encoder/norm"})
    assert main(["check", "--config", config]) == 0
    plan = capsys.readouterr().out
    for text in (
        "weights",
        "gradients",
        "optimizer state",
        "activations",
        "Learning rate",
        "32 frozen",
    ):
        assert text in plan
    assert "encoder/norm/gamma [16]" in plan and "decoder/norm" not in plan
    assert main(["check", "--config", config, "--variables"]) == 0
    assert "decoder/layer_0/ffn/inner/kernel [16, 32]" in capsys.readouterr().out
    assert not (tmp_path / "run").exists()


def test_check_prints_in_an_ascii_locale(tmp_path, corpus, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["check", "--config", write_config(tmp_path, corpus)]) == 0
    assert b"tokens per update" in sys.stdout.buffer.getvalue()


def test_a_terminal_gets_a_progress_bar_and_markup_stays_text(tmp_path, corpus):
    keys = {"max_step": None, "max_epochs": 2, "effective_batch_size": 4096}
    config = write_config(tmp_path / "[red]x[/blue]", corpus, train=keys)
    reader, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    process = subprocess.Popen(
        [*COMMAND, "train", "--config", config, "--eager_execution"],
        stderr=terminal,
        env=environment,
    )
    os.close(terminal)
    screen = b""
    with open(reader, "rb", buffering=0) as file, pytest.raises(OSError):  # how a terminal ends
        while True:
            screen += file.read(4096)
    assert process.wait() == 0
    assert re.search(r"━.*step \d+/\d+  loss .* tok/s .* left", screen.decode())
    assert "[red]x[/blue]/run/ckpt-1" in screen.decode()
    assert records(tmp_path / "[red]x[/blue]/run")[-1]["passes"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "--config is required"),
        ("trian --config CONFIG", "no verb"),
        ("train --config absent.yml", "absent.yml: No such file"),
        ("train --config CONFIG --max_count 2", "unrecognized arguments"),
        ("train --config CONFIG --with_eval", "--with_eval needs"),
        ("train --config CONFIG --model model.py", "model.py: "),
        ("train --config CONFIG --ps_hosts a:1", "--ps_hosts is not implemented"),
        ("train --config CONFIG --set train.seed", "expected KEY=VALUE"),
        ("train --config CONFIG --set train.seed=[", "--set train.seed:1: expected"),
        ("train --config CONFIG --set train.sed=1", "--set: train.sed: unknown key; did you mean"),
        ("--set train infer --config CONFIG", "--set train: expected KEY=VALUE"),
        ("--model_dir train infer --config CONFIG", "train does not exist"),
    ],
)
def test_faults_in_the_command(tmp_path, corpus, capsys, arguments, message):
    config = write_config(tmp_path, corpus)
    assert main([config if word == "CONFIG" else word for word in arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("case", "status", "message"),
    [
        ("help", 0, "average_checkpoints"),
        ("typo", 2, "did you mean max_step"),
        ("short", 2, "has 300 lines and"),
    ],
)
def test_help_and_faults_come_without_tensorflow(tmp_path, corpus, case, status, message):
    sections = {
        "typo": {"train": {"max_stpe": 1}},
        "short": {"data": {"train_labels_file": f"{corpus}/val.de"}},
    }
    config = write_config(tmp_path, corpus, **sections.get(case, {}))
    arguments = ["--help"] if case == "help" else ["train", "--config", config]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nmt", *arguments],
        capture_output=True,
        text=True,
    )
    assert result.returncode == status and message in result.stdout + result.stderr
    assert "tensorflow" not in result.stderr and "Traceback" not in result.stderr
