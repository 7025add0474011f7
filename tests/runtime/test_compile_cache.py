import os
import resource
import subprocess

import pytest

from nmt.runtime import compile_cache as compile_cache
from tests.support import COMMAND, long_tailed_corpus, run, weights_of, write_config

WHOLE = b"\x0a\x01a\x12\x01b\x1a\x01c"  # the smallest entry with all three fields


@pytest.fixture(scope="module")
def start(tmp_path_factory, corpus):
    """Trains in a process of its own, and returns the weights' bytes."""

    def start(cache, **environment):
        folder = tmp_path_factory.mktemp("start")
        config = write_config(folder, corpus, data={"cache_dir": str(cache)}, train={"max_step": 2})
        result = run("train", "--config", config, env=os.environ | environment)
        assert result.returncode == 0, result.stderr
        return {name: w.tobytes() for name, w in weights_of(folder / "run/ckpt-2").items()}

    return start


def entries(cache):
    return {path: path.stat().st_mtime_ns for path in (cache / "compiled").iterdir()}


def test_a_second_start_loads_the_programs_and_mends_damaged_ones(tmp_path, start):
    cache = tmp_path / "my cache"
    cold, written = start(cache), entries(cache)
    assert len(written) >= 3
    assert start(cache) == cold
    assert entries(cache) == written

    *_, holed, largest = sorted(written, key=os.path.getsize)
    with holed.open("r+b") as file:  # in the machine code, where the lengths stay right
        file.seek(-8192, os.SEEK_END)
        file.write(bytes(8192))
    size = largest.stat().st_size
    os.truncate(largest, size // 2)
    assert start(cache) == cold
    assert largest.stat().st_size > size // 2
    assert bytes(8192) not in holed.read_bytes()


@pytest.mark.parametrize("entry", [b"", bytes(9), WHOLE[:6], WHOLE[:8], WHOLE[:5] + bytes(4)])
def test_a_cut_or_zero_filled_entry_is_dropped(tmp_path, entry):
    (tmp_path / "whole.pb").write_bytes(WHOLE)
    (tmp_path / "damaged.pb").write_bytes(entry)
    compile_cache._tidy(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["whole.pb"]


@pytest.mark.parametrize("has_tail", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_resumed_run_finds_the_programs_of_its_first_start(tmp_path, corpus, has_tail):
    data, found = {"cache_dir": str(tmp_path)}, []
    if has_tail:
        corpus, data = tmp_path, data | long_tailed_corpus(tmp_path)
    for steps in (30, 60) if has_tail else (1, 3):  # a pass meets every shape
        config = write_config(tmp_path, corpus, data=data, train={"max_step": steps})
        assert run("train", "--config", config).returncode == 0
        found.append(entries(tmp_path))
    assert found[0] and found[1] == found[0]


def test_an_empty_folder_name_turns_it_off(tmp_path, start):
    start(tmp_path, TF_XLA_FLAGS="--tf_xla_persistent_cache_directory=")
    assert not list(tmp_path.rglob("*.pb"))


def test_a_disk_that_fills_after_the_start_is_named(tmp_path, corpus):
    config = write_config(tmp_path, corpus, data={"cache_dir": str(tmp_path / "cache")})
    command = [*COMMAND, "train", "--config", config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        next(line for line in job.stderr if line.startswith("Length"))  # the plan's last
        resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
        log = job.stderr.read()
    assert job.returncode == 1 and "Traceback" not in log
    assert f"compiled program in {tmp_path}/cache/compiled (File too large)" in log


def test_the_entries_that_were_read_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "_LIMIT", 20)
    for name, read_at in (("old.pb", 1), ("new.pb", 3), ("middle.pb", 2)):
        (tmp_path / name).write_bytes(WHOLE)
        os.utime(tmp_path / name, (read_at, 5))
    compile_cache._tidy(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"new.pb", "middle.pb"}
