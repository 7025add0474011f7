"""Real processes, stopped at bad moments, must end on the bits of a run that never stopped.

XLA's optimiser is on, as it is for a user.
"""

import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest

from nmt.checkpoints.run_folder import RunFolder
from tests.support import COMMAND, records, run, write_config


def config_for(folder, corpus):
    """A run with every kind of state. Its paths are relative, so that its files compare equal."""
    data = {
        "train_features_file": [f"{corpus}/train.en", f"{corpus}/val.en"],
        "train_labels_file": [f"{corpus}/train.de", f"{corpus}/val.de"],
        "train_files_shares": [3, 1],
        "cache_dir": "cache",
    }
    train = {
        "max_step": 60,
        "batch_size": 128,
        "precision": "float16",
        "moving_average_decay": 0.9,
        "save_checkpoints_steps": 4,
        "save_summary_steps": 1,
        "keep_checkpoint_max": 3,
        "average_last_checkpoints": 3,
    }
    params = {"loss_scale": "backoff", "loss_scale_params": {"step_window": 5}}
    evaluation = {"steps": 10, "early_stopping": {"steps": 50}}
    return write_config(
        folder,
        corpus,
        True,
        model_dir="run",
        data=data,
        params=params,
        train=train,
        eval=evaluation,
    )


def outcome(folder):
    files = {
        str(path.relative_to(folder)): path.read_bytes()
        for name in ("ckpt-60", "best", "avg")
        for path in (folder / "run" / name).iterdir()
    }
    return files, [record | {"target_tokens_per_second": 0} for record in records(folder / "run")]


@pytest.fixture(scope="module", autouse=True)
def optimised():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("XLA_FLAGS", raising=False)
        yield


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("undisturbed")
    assert run("train", "--config", config_for(folder, corpus), cwd=folder).returncode == 0
    return folder


def start(folder, corpus):
    command = [*COMMAND, "train", "--config", config_for(folder, corpus)]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)


def wait_for(process, condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.0002)


def kill_during(process, folder, pattern, after=lambda: True):
    """Kills at a moment when the partial folder is known to exist: the process is paused first."""
    while True:
        wait_for(process, lambda: after() and any(folder.glob(pattern)))
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if any(folder.glob(pattern)):
            break
        process.send_signal(signal.SIGCONT)
    process.kill()
    process.communicate()


def saved_step(folder):
    return max(RunFolder(folder / "run").steps(), default=0)


def stop_by_signal(folder, corpus, number, step):
    """Meanwhile, a second process must not train in the same folder."""
    process = start(folder, corpus)
    wait_for(process, lambda: saved_step(folder) >= step)
    process.send_signal(signal.SIGSTOP)
    second = run("train", "--config", "run.yml", cwd=folder)
    assert second.returncode == 2 and "another process is training" in second.stderr
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    log = process.communicate()[1]
    assert process.returncode == 128 + number and "Traceback" not in log
    assert saved_step(folder) == records(folder / "run")[-1]["step"] < 60


def test_kill_9_while_caching_and_saving_and_then_a_signal(tmp_path, corpus, undisturbed):
    shutil.copytree(undisturbed / "cache/compiled", tmp_path / "cache/compiled")  # to save time
    kill_during(start(tmp_path, corpus), tmp_path, "cache/.tokens-*.partial")
    kill_during(
        start(tmp_path, corpus),
        tmp_path,
        "run/.ckpt-*[0-9].partial/model.*",
        lambda: saved_step(tmp_path) >= 12,
    )
    stop_by_signal(tmp_path, corpus, signal.SIGTERM, 28)

    assert run("train", "--config", "run.yml", cwd=tmp_path).returncode == 0
    files, metrics = outcome(tmp_path)
    assert (files, metrics) == outcome(undisturbed)
    assert [record["step"] for record in metrics if "eval_set" not in record] == list(range(1, 61))
    assert metrics[-2]["skipped_updates"] > 0
    assert not list(tmp_path.glob("*/.*.partial"))


@pytest.mark.slow
def test_either_signal_saves(tmp_path, corpus, undisturbed):
    stop_by_signal(tmp_path, corpus, signal.SIGTERM, 8)
    stop_by_signal(tmp_path, corpus, signal.SIGINT, 24)
    assert run("train", "--config", "run.yml", cwd=tmp_path).returncode == 0
    assert outcome(tmp_path) == outcome(undisturbed)


@pytest.mark.slow
def test_kill_9_with_the_default_optimizer(tmp_path, corpus):
    params = {"optimizer": None, "learning_rate": None}
    keys = {"max_step": 60, "save_checkpoints_steps": 5}
    command = ["train", "--config", write_config(tmp_path, corpus, params=params, train=keys)]
    with subprocess.Popen([*COMMAND, *command], stderr=subprocess.PIPE, text=True) as process:
        kill_during(process, tmp_path, "run/.ckpt-*.partial", lambda: saved_step(tmp_path) >= 10)
    assert saved_step(tmp_path) < 60
    assert (
        run(*command).returncode == run(*command, "--model_dir", tmp_path / "calm").returncode == 0
    )
    assert "optimizer: Muon" in (tmp_path / "run/config.yml").read_text()
    for name in ("model", "optimizer"):
        ends = [tmp_path / f"{folder}/ckpt-60/{name}.safetensors" for folder in ("run", "calm")]
        assert ends[0].read_bytes() == ends[1].read_bytes()


@pytest.mark.slow
def test_kill_9_with_a_shortlist_and_kept_encoder_outputs(tmp_path, tuning_start):
    train = {"init_from": str(tuning_start / "start"), "output_vocabulary": "corpus"}
    train |= {"max_step": 24, "save_checkpoints_steps": 2, "moving_average_decay": 0.9}
    keys = {"params": {"freeze_variables": ["encoder", "embeddings"]}, "train": train}
    keys["data"] = {"subwords": None}
    calm, killed = (write_config(tmp_path / name, tuning_start, **keys) for name in ("a", "b"))
    assert "corpus: trains" in run("train", "--config", calm).stderr
    for step in (1, 10):  # in the first pass, and in a later one
        process = subprocess.Popen([*COMMAND, "train", "--config", killed], stderr=subprocess.PIPE)
        pattern = "run/.ckpt-*[0-9].partial"
        kill_during(
            process, tmp_path / "b", pattern, lambda s=step: saved_step(tmp_path / "b") >= s
        )
    assert run("train", "--config", killed).returncode == 0
    for name in ("model.safetensors", "optimizer.safetensors"):
        one, other = ((tmp_path / f / "run/ckpt-24" / name).read_bytes() for f in ("a", "b"))
        assert one == other


def test_a_failed_write_keeps_the_last_checkpoint(tmp_path, undisturbed):
    """A limit on file size makes the system refuse the write, as a full disk does."""
    folder = shutil.copytree(undisturbed, tmp_path / "copy")
    (folder / "more.yml").write_text("train: {max_step: 64}")
    limit = (folder / "run/ckpt-60/optimizer.safetensors").stat().st_size // 2

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = run("train", "--config", "run.yml", "more.yml", cwd=folder, preexec_fn=small_disk)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "cannot write in run" in result.stderr and "checkpoint is run/ckpt-60" in result.stderr
    assert outcome(folder)[0] == outcome(undisturbed)[0]
    assert not list(folder.glob("run/.*.partial"))


@pytest.mark.slow
def test_kill_9_at_many_seeded_moments(tmp_path, corpus, undisturbed):
    chance = random.Random(1)
    for step in sorted(chance.sample(range(1, 50), 5)):
        process = start(tmp_path, corpus)
        wait_for(process, lambda step=step: saved_step(tmp_path) >= step)
        time.sleep(chance.random() * 0.2)
        process.kill()
        process.communicate()
    assert run("train", "--config", "run.yml", cwd=tmp_path).returncode == 0
    assert outcome(tmp_path) == outcome(undisturbed)
