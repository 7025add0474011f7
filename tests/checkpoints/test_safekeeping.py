"""Nothing of the user's is destroyed, and nothing that is damaged is trusted."""

import os
import shutil
import sys
from dataclasses import replace

import pytest

from nmt.checkpoints.best import Best
from nmt.checkpoints.checkpoint import Checkpoint
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.records import drop_records_after
from nmt.checkpoints.run_folder import RunFolder
from nmt.cli import main
from tests.support import records, train, write_config, write_lines

# An untrained model's BLEU stays 0 while its loss falls, so the two choose different steps.
SECTIONS = {
    "with_eval": True,
    "train": {"max_step": 3, "save_checkpoints_steps": 1},
    "eval": {"steps": 1, "scorers": ["bleu"], "save_eval_predictions": True},
    "params": {"maximum_decoding_length": 2},
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, corpus, eager):
    folder = tmp_path_factory.mktemp("kept")
    assert train(folder, corpus, "--eager_execution", **SECTIONS) == 0
    assert Checkpoint(folder / "run/best").step == 1
    return folder


@pytest.fixture
def copy(trained, tmp_path, corpus, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "copy"))
    write_config(tmp_path / "copy", shutil.copytree(corpus, "corpus"), **SECTIONS)
    return tmp_path / "copy"


def command(text):
    return main([*text.split(), "--config", "run.yml", "--eager_execution"])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_new_run_sets_aside_what_it_would_replace(copy, capsys):
    for path in copy.glob("run/ckpt-*"):
        shutil.rmtree(path)
    mine = [write_lines(copy / f"run/{name}", ["mine"]) for name in ("eval/notes", ".a.partial")]
    before = contents(copy / "run")
    assert command("train --checkpoint_path run/best") == 2
    assert "would replace best" in capsys.readouterr().err and contents(copy / "run") == before

    assert command("train --set train.max_step=1") == 0
    assert (
        f"best, eval, metrics.jsonl, seconds.tsv went to {copy}/run/earlier"
        in capsys.readouterr().err
    )
    stayed = {"eval/notes", ".a.partial", "config.yml", ".lock"}
    assert contents(copy / "run/earlier") == {k: v for k, v in before.items() if k not in stayed}
    assert all(map(os.path.exists, mine)) and len(records(copy / "run")) == 2


@pytest.mark.parametrize(
    "output",
    [
        "in.txt",
        "link.txt",
        "run.yml",
        "corpus/val.de",
        "run/metrics.jsonl",
        "run/ckpt-3/model.safetensors",
        "run/best/subwords.model",
    ],
)
def test_an_output_never_erases_an_input_or_a_model(copy, capsys, monkeypatch, output):
    os.symlink(write_lines(copy / "in.txt", ["A dog."]), "link.txt")
    before = contents(copy)
    with open("in.txt") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert command(f"infer --predictions_file {output}") == 2
    score = "score --features_file in.txt --predictions_file in.txt"
    assert command(f"{score} --output_file {output}") == 2
    assert capsys.readouterr().err.count("would be lost") == 2 and contents(copy) == before


def test_an_earlier_output_outlives_a_command_that_fails(copy):
    write_lines(copy / "out.txt", ["earlier"])
    infer = "infer --features_file corpus/val.en --predictions_file out.txt"
    assert command(f"{infer} --set data.target_prefix=x --checkpoint_path corpus") == 2
    assert (copy / "out.txt").read_text() == "earlier\n"
    assert command(infer) == 0
    assert (copy / "out.txt").read_text().count("\n") == 12


def test_eval_on_other_files_leaves_the_runs_predictions(copy, capsys):
    saved, other = copy / "run/eval/predictions.txt.3", write_lines(copy / "other", ["A dog."])
    before = saved.read_bytes()
    files = f"--features_file {other} --labels_file {other}"
    assert command(f"eval --checkpoint_path run/ckpt-3 {files}") == 0
    assert saved.read_bytes() == before and "predictions.txt.3.new" in capsys.readouterr().err
    assert (copy / "run/eval/predictions.txt.3.new").read_text().count("\n") == 1


def test_a_truncated_best_is_set_aside_and_made_again(copy, capsys):
    os.truncate(copy / "run/best/model.safetensors", 100)
    assert command("train") == 0
    assert "best is damaged (model.safetensors" in capsys.readouterr().err
    assert contents(copy / "run/best") == contents(copy / "run/ckpt-1")
    assert (copy / "run/best.damaged/model.safetensors").stat().st_size == 100


def test_the_users_files_outlive_the_checkpoints_that_they_were_in(copy):
    write_config(copy, "corpus", **SECTIONS | {"eval": {"steps": 1, "best_metric": "loss"}})
    assert command("train") == 0
    for name in ("best", "ckpt-2"):
        write_lines(copy / f"run/{name}/notes", [name])
    edited = (copy / "run/config.yml").read_text() + "# mine\n"
    (copy / "run/config.yml").write_text(edited)
    assert command("train --set train.max_step=4 --set train.keep_checkpoint_max=1") == 0
    assert Checkpoint(copy / "run/best").step == 4 and RunFolder("run").steps() == [4]
    for name in ("best", "ckpt-2"):
        assert contents(copy / f"run/{name}.yours") == {"notes": f"{name}\n".encode()}
    assert (copy / "run/config.yml.earlier").read_text() == edited


def test_files_that_only_the_run_or_a_key_names_are_guarded_too(copy, corpus, capsys):
    write_lines(copy / "tok.yml", ["type: SpaceTokenizer"])
    write_lines(copy / "run.yml", ["model_dir: run", "data: {source_tokenization: tok.yml}"])
    for output in ("tok.yml", corpus / "train.de"):
        assert command(f"infer --features_file corpus/val.en --predictions_file {output}") == 2
        assert "would be lost" in capsys.readouterr().err


def test_eval_with_another_corpus_does_not_take_the_runs_validation_set(copy, capsys):
    write_lines(copy / "run.yml", ["model_dir: run", "data: {train_file: other.tsv}"])
    assert command("eval") == 2 and "nothing to evaluate on" in capsys.readouterr().err


def test_best_follows_a_new_metric_at_once(copy):
    assert command("train --set eval.best_metric=loss") == 0
    assert [Checkpoint(copy / f"run/{name}").step for name in ("best", "best.earlier")] == [3, 1]


def test_an_evaluation_must_beat_only_what_best_holds(copy):
    """Step 3 has the lowest loss, but its checkpoint is gone."""
    folder, progress = RunFolder("run"), Checkpoint(copy / "run/ckpt-3").state["progress"]
    progress = Progress.from_json(progress)
    best, first = Best(folder, "eval", "loss"), progress.evaluations[0]
    folder.keep_only([1])
    best.mend(progress)
    assert best.held(progress) == -first["loss"] < max(best.merits(progress).values())
    assert best.held(replace(progress, eval_data={"eval": "another"})) is None


def test_a_best_that_cannot_be_compared_is_set_aside_when_replaced(copy, capsys):
    assert command("train --set train.max_step=4 --set eval.best_metric=chrf") == 0
    assert [Checkpoint(copy / f"run/{name}").step for name in ("best", "best.earlier")] == [4, 1]
    assert "best has no chrf" in capsys.readouterr().err


def test_a_resume_drops_later_records_and_no_other_line(tmp_path):
    odd = b'\xff a note\n[1]\n{"step": "9"}\n' + b"[" * 5000 + b"\n"
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(b'{"step": 2}\n{"step": 2, "eval_set": "e"}\n{"step": 3}\n' + odd + b'{"st')
    drop_records_after(tmp_path, Progress("", step=2))
    assert path.read_bytes() == b'{"step": 2}\n' + odd
    path.write_bytes(b"my last word")
    drop_records_after(tmp_path, Progress("", step=2))
    assert path.read_bytes() == b"my last word\n"
