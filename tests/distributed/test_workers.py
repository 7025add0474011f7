"""Real Horovod ranks. Most run eagerly: compiling would triple their time and test no more."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from nmt.batching.shards import build_shard
from nmt.batching.updates import Cursor
from nmt.checkpoints.run_folder import RunFolder
from nmt.cli import main
from nmt.config.resolver import resolve, users_layers
from nmt.distributed.launcher import launch
from nmt.errors import UserError
from nmt.planning.shared_plan import refuse_other_config
from nmt.training.learner import Learner
from tests.distributed.conftest import ip
from tests.support import (
    COMMAND,
    ROOT,
    long_tailed_corpus,
    plan_of,
    records,
    train,
    train_eagerly,
    weights_of,
    write_config,
)
from tests.training.test_splits import learn
from tests.training.test_stages import staged_sections

WORKER = [sys.executable, "-m", "tests.distributed.worker"]
HOROVODRUN = str(Path(sys.executable).with_name("horovodrun"))
STEPS = 12
slow = pytest.mark.slow


def sections(steps=STEPS, params=(), **train):
    """Seven rows for each update, which neither two nor three workers divide."""
    keys = {"effective_batch_size": 448, "max_step": steps, "save_summary_steps": 1}
    keys |= {"save_checkpoints_steps": 2, "moving_average_decay": 0.5}
    params = {"optimizer": "Momentum", "learning_rate": 0.2, "dropout": 0.3, **dict(params)}
    evaluation = {"steps": 6, "scorers": ["chrf"]}
    return {"with_eval": True, "params": params, "train": keys | train, "eval": evaluation}


def arguments(config, *flags):
    return ["train", "--config", str(config), "--eager_execution", *flags]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture(scope="module")
def alone(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("alone")
    assert train_eagerly(folder, corpus, **sections()) == 0
    return folder / "run"


def assert_one_workers_result(run, alone):
    expected, start = weights_of(alone / f"ckpt-{STEPS}"), weights_of(alone / "ckpt-1")
    assert max(np.abs(expected[name] - start[name]).max() for name in start) > 0.05
    for name, values in weights_of(run / f"ckpt-{STEPS}").items():
        np.testing.assert_allclose(values, expected[name], atol=2e-5, rtol=0, err_msg=name)
    for record, wanted in zip(records(run), records(alone), strict=True):
        for key in wanted.keys() & {"step", "loss", "gradient_norm", "target_tokens", "chrf"}:
            assert record[key] == pytest.approx(wanted[key], rel=1e-4), (key, record)


def gradient_norm(plan, update):
    """Of one worker that makes that update first."""
    import tensorflow as tf

    tf.config.run_functions_eagerly(True)
    try:
        return float(learn(Learner(plan, 8), update).gradient_norm)
    finally:
        tf.config.run_functions_eagerly(False)


def with_mishaps(config, ranks, mishaps, monkeypatch, capfd):
    monkeypatch.setenv("MISHAPS", json.dumps(mishaps))
    status = launch([*WORKER, *arguments(config, "--horovod")], ranks)
    return status, capfd.readouterr().err


def listening(namespace):
    """The addresses of the TCP sockets that listen in one of the tests' own namespaces."""
    command = ["ip", "netns", "exec", namespace, "ss", "-Hltn"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return {line.split()[3].rpartition(":")[0] for line in lines}


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


@slow
def test_stages_of_three_corpora_survive_kills_and_two_workers(corpus, tmp_path):
    configs = {
        name: write_config(tmp_path / name, corpus, **staged_sections(corpus))
        for name in ("calm", "killed", "shared")
    }
    subprocess.run([*COMMAND, *arguments(configs["calm"])], check=True)
    for step in (2, 3, 4):
        with subprocess.Popen([*COMMAND, *arguments(configs["killed"])]) as job:
            wait_for((tmp_path / f"killed/run/ckpt-{step}").exists, job)
            job.kill()
    subprocess.run([*COMMAND, *arguments(configs["killed"])], check=True)
    subprocess.run([*COMMAND, *arguments(configs["shared"], "--num_workers", "2")], check=True)
    calm, killed, shared = (weights_of(tmp_path / name / "run/ckpt-6") for name in configs)
    np.testing.assert_equal(killed, calm)
    for name, values in shared.items():
        np.testing.assert_allclose(values, calm[name], atol=2e-5, rtol=0, err_msg=name)


@slow
@pytest.mark.parametrize("frozen", [[], ["encoder", "embeddings"]])
def test_two_workers_tune_on_one_shortlist_and_validate_with_all(tuning_start, tmp_path, frozen):
    start = {"init_from": str(tuning_start / "start"), "output_vocabulary": "corpus"}
    keys = sections(params={"freeze_variables": frozen, "beam_width": 1}, **start)
    keys["data"] = {"subwords": None}
    assert train_eagerly(tmp_path / "one", tuning_start, **keys) == 0
    config = write_config(tmp_path / "two", tuning_start, **keys)
    subprocess.run([*COMMAND, *arguments(config, "--num_workers", "2")], check=True)
    assert_one_workers_result(tmp_path / "two/run", tmp_path / "one/run")


@slow
def test_the_library_on_three_ranks(capfd):
    assert launch([sys.executable, "-m", "tests.distributed.library_checks"], 3) == 0
    assert sorted(capfd.readouterr().out.splitlines()) == [f"rank {r} passed" for r in range(3)]


def stop_by_signal(folder, workers):
    """Starts the run in `folder`, and sends SIGTERM to the last rank alone."""
    command = [*COMMAND, *arguments("run.yml", "--num_workers", str(workers))]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as job:
        wait_for((folder / "run/ckpt-6").exists, job)
        ranks = psutil.Process(job.pid).children()
        sockets = [c for p in (psutil.Process(job.pid), *ranks) for c in p.net_connections()]
        last = next(p for p in ranks if p.environ()["HOROVOD_RANK"] == str(workers - 1))
        last.send_signal(signal.SIGTERM)
        log = job.communicate()[1]
    assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}
    assert job.returncode == 143 and log.count("Learning subwords") == 1, log
    stopped = RunFolder(folder / "run").steps()[-1]
    assert stopped < STEPS and f"Stopped after step {stopped};" in log
    assert f"× {workers} workers" in log


def test_two_workers_stop_and_one_finishes(alone, corpus, tmp_path, monkeypatch):
    keys = {"model_dir": "run", "data": {"cache_dir": "cache"}} | sections()
    write_config(tmp_path, corpus, **keys)
    stop_by_signal(tmp_path, 2)
    monkeypatch.chdir(tmp_path)
    assert train_eagerly(tmp_path, corpus, **keys) == 0
    assert_one_workers_result(tmp_path / "run", alone)


@slow
def test_three_workers_stop_and_two_machines_finish(alone, corpus, tmp_path, namespace):
    for rank in "01":  # each with its own corpus and cache
        shutil.copytree(corpus, tmp_path / rank / f"corpus{rank}")
        keys = {"model_dir": "run", "data": {"cache_dir": "cache"}} | sections()
        write_config(tmp_path / rank, f"corpus{rank}", **keys)
    stop_by_signal(tmp_path / "0", 3)

    here, there = namespace(), namespace()
    ip(here, f"link add eth0 type veth peer name eth0 netns {there}")
    for name, address in ((here, "10.0.0.1"), (there, "10.0.0.2")):
        ip(name, f"address add {address}/24 dev eth0")
        ip(name, "link set eth0 up")
    ssh = tmp_path / "ssh"  # the other machine's door
    skip_options = "shift 5; while [[ $1 == -* ]]; do shift 2; done"  # two options and the host
    ssh.write_text(f'#!/bin/bash\n{skip_options}\nexec ip netns exec {there} bash -c "$*"\n')
    ssh.chmod(0o755)
    hosts = "-np 2 -H 10.0.0.1:1,10.0.0.2:1 --disable-cache".split()
    job = subprocess.Popen(
        [
            "ip",
            "netns",
            "exec",
            here,
            HOROVODRUN,
            *hosts,
            *WORKER,
            *arguments("run.yml", "--horovod"),
        ],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "OWN_FOLDERS": "1"},
    )
    wait_for((tmp_path / "0/run/ckpt-10").exists, job)
    # Gloo may stop listening once it is connected. The rendezvous does not.
    assert listening(here) == {"10.0.0.1"} and listening(there) <= {"10.0.0.2"}
    assert job.wait(300) == 0
    assert_one_workers_result(tmp_path / "0/run", alone)
    assert not (tmp_path / "1/run").exists()
    cached = sorted(path.name.split("-")[0] for path in (tmp_path / "1/cache").glob("[!.]*"))
    assert cached == ["compiled", "tokens"]


@slow
def test_compiled_workers_give_one_workers_weights(alone, corpus, tmp_path):
    config = write_config(tmp_path, corpus, **sections(batch_size=128))
    assert main(["--num_workers", "2", "train", "--config", config]) == 0
    assert_one_workers_result(tmp_path / "run", alone)


@slow
def test_workers_share_narrow_weights_and_export_the_originals(alone, corpus, tmp_path):
    start = alone / f"ckpt-{STEPS}"
    keys = sections(params={"lora": {"rank": 2}}, init_from=str(start), frozen_precision="int8")
    keys["eval"] |= {"export_on_best": "loss", "export_format": "ctranslate2"}
    for workers in "12":
        config = write_config(tmp_path / workers, corpus, **keys)
        assert subprocess.call([*COMMAND, *arguments(config, "--num_workers", workers)]) == 0
        assert list((tmp_path / workers / "run/export").rglob("model.bin"))
    one, two = (weights_of(tmp_path / workers / f"run/ckpt-{STEPS}") for workers in "12")
    before = weights_of(start)
    assert max(np.abs(one[name] - before[name]).max() for name in one) > 0.01
    np.testing.assert_array_equal(two["embeddings/shared"], before["embeddings/shared"])
    for name, values in two.items():
        np.testing.assert_allclose(values, one[name], atol=2e-5, rtol=0, err_msg=name)


@slow
def test_workers_share_rows_of_several_shapes(tmp_path, monkeypatch, capfd):
    data, keys = long_tailed_corpus(tmp_path), sections() | {"with_eval": False, "eval": {}}
    assert train(tmp_path / "alone", tmp_path, data=data, **keys) == 0
    config = write_config(tmp_path, tmp_path, data=data, **keys)
    assert main(arguments(config, "--num_workers", "3")) == 0
    assert_one_workers_result(tmp_path / "run", tmp_path / "alone/run")

    keys["params"] |= {"sync_replicas": 3, "sync_replicas_to_aggregate": 2}
    keys["train"] |= {"max_step": 1, "effective_batch_size": 1500}
    config = write_config(tmp_path / "backups", tmp_path, data=data, **keys)
    status, log = with_mishaps(config, 3, {"1": ["slow", 8]}, monkeypatch, capfd)
    assert status == 0, log
    del keys["params"]["sync_replicas"], keys["params"]["sync_replicas_to_aggregate"]
    plan = plan_of(tmp_path / "planned", tmp_path, data=data, **keys)
    update = next(plan.stream.updates(Cursor()))
    arrived = update.take(np.flatnonzero(build_shard(update, plan.stream, 0, 3).ranks != 1))
    (record,) = records(tmp_path / "backups/run")
    assert record["target_tokens"] == arrived.tokens("target")
    assert record["gradient_norm"] == pytest.approx(gradient_norm(plan, arrived), rel=1e-4)


@pytest.mark.parametrize(
    ("workers", "rows"), [(2, [0, 1, 2]), pytest.param(3, [0, 1, 4, 5], marks=slow)]
)
def test_late_workers_are_left_out_and_counted(corpus, tmp_path, monkeypatch, capfd, workers, rows):
    params = {"sync_replicas": workers, "sync_replicas_to_aggregate": workers - 1}
    config = write_config(tmp_path, corpus, **sections(4, params, effective_batch_size=384))
    status, log = with_mishaps(config, workers, {"1": ["slow", 8]}, monkeypatch, capfd)
    assert status == 0 and "differ" not in log, log  # the checksum ran after every update
    updates = [record for record in records(tmp_path / "run") if "eval_set" not in record]
    assert [record["late_gradients"] for record in updates] == [1, 2, 3, 4]
    # The first update is that of one worker on all rows but rank 1's.
    plan = plan_of(tmp_path / "alone", corpus, **sections(4, effective_batch_size=384))
    arrived = next(plan.stream.updates(Cursor())).take(np.array(rows))
    assert updates[0]["target_tokens"] == arrived.tokens("target")
    assert updates[0]["gradient_norm"] == pytest.approx(gradient_norm(plan, arrived), rel=1e-4)


@pytest.mark.parametrize(
    ("rank", "mishap", "message"),
    [
        ("1", "hang", "rank 1 made no progress"),
        pytest.param("0", "hang", "rank 0 made no progress", marks=slow),
        pytest.param("1", "SIGSTOP", "rank 1 has not answered", marks=slow),
        pytest.param("1", "SIGKILL", "rank 0 lost contact with rank 1", marks=slow),
        pytest.param("1", "memory", "rank 1: out of memory", marks=slow),
        pytest.param("1", "drift", "rank 1's weights differ", marks=slow),
    ],
)
def test_a_fault_ends_the_job_and_names_the_rank(
    alone, corpus, tmp_path, monkeypatch, capfd, rank, mishap, message
):
    keys = {"model_dir": "run"} | sections(worker_timeout=5)
    for folder in "01":  # the ranks share no run folder
        write_config(tmp_path / folder, corpus, **keys)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OWN_FOLDERS", "1")
    mishaps = {"0": ["slow save", 6]} | {rank: [mishap, 1]}  # a long save is no hang
    status, log = with_mishaps("run.yml", 2, mishaps, monkeypatch, capfd)
    assert status not in (0, 2) and message in log and "Traceback" not in log, log
    assert RunFolder(tmp_path / "0/run").steps() == [1] and not (tmp_path / "1/run").exists()
    monkeypatch.chdir(tmp_path / "0")
    assert train_eagerly(tmp_path / "0", corpus, **keys) == 0
    assert_one_workers_result(tmp_path / "0/run", alone)


@slow
def test_all_skip_and_stop_early_together(corpus, tmp_path, monkeypatch, capfd):
    keys = sections(100)
    keys["eval"] = {"steps": 2, "scorers": [], "early_stopping": {"steps": 2, "min_improvement": 9}}
    config = write_config(tmp_path, corpus, **keys)
    status, log = with_mishaps(config, 2, {"1": ["overflow", 2]}, monkeypatch, capfd)
    assert status == 0 and "Skipped an update after step 2" in log and "differ" not in log, log
    assert "Finished at step 6: loss has not improved" in log


@pytest.mark.parametrize("difference", ["training data", pytest.param("config", marks=slow)])
def test_ranks_that_differ_are_refused(corpus, tmp_path, monkeypatch, capfd, difference):
    for rank in (0, 1):
        copy = shutil.copytree(corpus, tmp_path / f"{rank}/corpus")
        write_config(copy.parent, copy, **sections(seed=1 + rank * (difference == "config")))
    (copy / "train.de").write_text((copy / "train.de").read_text().replace("Ein ", "Kein ", 1))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OWN_FOLDERS", "1")
    status, log = with_mishaps("run.yml", 2, {}, monkeypatch, capfd)
    assert status == 2 and log.count(f"rank 1: its {difference} differs") == 1, log


@slow
def test_an_elastic_job_shrinks_and_grows_to_the_same_weights(alone, corpus, tmp_path, namespace):
    name, hosts = namespace(), tmp_path / "hosts"
    for last in (2, 3):
        ip(name, f"address add 127.0.0.{last}/8 dev lo")
    hosts.write_text("127.0.0.1:1\n127.0.0.2:1\n")
    discover = tmp_path / "discover"
    discover.write_text(f"#!/bin/sh\ncat {hosts}\n")
    discover.chmod(0o755)
    config = write_config(tmp_path, corpus, **sections(save_checkpoints_steps=100))
    elastic = (
        f"-np 2 --min-np 1 --max-np 3 --network-interface lo --host-discovery-script {discover}"
    )
    mishaps = {"127.0.0.1": ["slow", 2], "127.0.0.2": ["SIGKILL", 3]}
    with open(tmp_path / "log", "w") as log:
        job = subprocess.Popen(
            [
                "ip",
                "netns",
                "exec",
                name,
                HOROVODRUN,
                *elastic.split(),
                *WORKER,
                *arguments(config, "--horovod"),
            ],
            env=os.environ | {"MISHAPS": json.dumps(mishaps)},
            stdout=log,
            stderr=log,
        )
        wait_for(lambda: "× 1 worker" in (tmp_path / "log").read_text(), job)
        assert {address[:8] for address in listening(name)} == {"127.0.0."}
        hosts.write_text("127.0.0.1:1\n127.0.0.3:1\n")
        assert job.wait(300) == 0
    text = (tmp_path / "log").read_text()
    assert text.index("Going on with 1 worker") < text.index("Going on with 2 workers")
    assert_one_workers_result(tmp_path / "run", alone)


@pytest.mark.parametrize(
    ("flags", "params", "message"),
    [
        ([], {"sync_replicas": 3}, "sync_replicas: is 3, but the run has 1 worker"),
        (["--num_workers", "2"], {"sync_replicas_to_aggregate": 3}, "the run has 2 workers"),
    ],
)
def test_replicas_must_fit_the_workers(corpus, tmp_path, capsys, flags, params, message):
    assert main(["check", "--config", write_config(tmp_path, corpus, params=params), *flags]) == 2
    assert message in capsys.readouterr().err


def test_ranks_may_share_a_config_that_only_its_defaults_make_valid():
    config = resolve(users_layers({"infer": {"n_best": 2}})).config
    refuse_other_config(config.to_dict(), config)
    with pytest.raises(UserError, match="train.seed: 1 -> 2"):
        refuse_other_config(config.to_dict(), config.updated("train", seed=2))


def test_without_horovod_the_remedy_is_named(corpus, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "horovod", None)
    for flags in (["--horovod"], ["--num_workers", "2"]):
        assert train(tmp_path, corpus, *flags) == 2
        assert "python -m nmt.distributed.install" in capsys.readouterr().err


@slow
@pytest.mark.parametrize(("hosts", "tasks"), [("one", "2"), ("127.0.0.[1-2]", "1(x2)")])
def test_the_tasks_of_srun_train_as_one(alone, corpus, tmp_path, namespace, hosts, tasks):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    step |= {"SLURM_STEP_NODELIST": hosts, "SLURM_STEP_TASKS_PER_NODE": tasks}
    step |= {"SLURM_NODEID": "0", "SLURM_LOCALID": "0"}
    config = write_config(tmp_path, corpus, **sections())
    command = ["ip", "netns", "exec", namespace(), *COMMAND, *arguments(config, "--horovod")]
    varying = "SLURM_LOCALID" if tasks == "2" else "SLURM_NODEID"
    jobs = [subprocess.Popen(command, env=os.environ | step | {varying: n}) for n in "10"]
    assert [job.wait() for job in jobs] == [0, 0]
    assert_one_workers_result(tmp_path / "run", alone)
