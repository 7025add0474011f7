import os
import resource
import subprocess
import sys

import pytest

from nmt.runtime.compile_cache import evict
from tests.support import COMMAND, long_tailed_corpus, run, weights_of, write_config

WHOLE = b"\x0a\x01a\x12\x01b\x1a\x01c"  # the smallest entry with all three fields
TURNED_OFF = "--tf_xla_persistent_cache_directory="


def train(folder, corpus, cache, steps, **environment):
    """Trains in a process of its own, and returns the weights' bytes."""
    config = write_config(folder, corpus, data={"cache_dir": str(cache)}, train={"max_step": steps})
    result = run("train", "--config", config, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return {name: w.tobytes() for name, w in weights_of(folder / f"run/ckpt-{steps}").items()}


def entries(cache):
    return {path: path.stat().st_mtime_ns for path in (cache / "compiled").iterdir()}


def test_a_later_start_loads_the_programs_and_mends_damaged_ones(tmp_path, corpus):
    cache = tmp_path / "my cache"
    train(tmp_path / "resumed", corpus, cache, 1)
    written = entries(cache)
    assert len(written) >= 3
    resumed = train(tmp_path / "resumed", corpus, cache, 3)
    assert entries(cache) == written

    *_, holed, largest = sorted(written, key=os.path.getsize)
    with holed.open("r+b") as file:  # in the machine code, where the lengths stay right
        file.seek(-8192, os.SEEK_END)
        file.write(bytes(8192))
    size = largest.stat().st_size
    os.truncate(largest, size // 2)
    assert train(tmp_path / "new", corpus, cache, 3) == resumed
    changed = {path for path, _ in entries(cache).items() - written.items()}
    assert changed == {holed, largest}
    assert largest.stat().st_size > size // 2
    assert bytes(8192) not in holed.read_bytes()


@pytest.mark.parametrize("entry", [b"", bytes(9), WHOLE[:6], WHOLE[:8], WHOLE[:5] + bytes(4)])
def test_a_cut_or_zero_filled_entry_is_dropped(tmp_path, entry):
    (tmp_path / "whole.pb").write_bytes(WHOLE)
    (tmp_path / "damaged.pb").write_bytes(entry)
    evict(tmp_path, 100)
    assert [path.name for path in tmp_path.iterdir()] == ["whole.pb"]


@pytest.mark.slow
def test_a_resumed_run_finds_the_programs_of_every_shape(tmp_path):
    data, found = {"cache_dir": str(tmp_path)} | long_tailed_corpus(tmp_path), []
    for steps in (30, 60):  # a pass meets every shape
        config = write_config(tmp_path, tmp_path, data=data, train={"max_step": steps})
        assert run("train", "--config", config).returncode == 0
        found.append(entries(tmp_path))
    assert found[0] and found[1] == found[0]


@pytest.mark.parametrize("flags", [TURNED_OFF, "flags.txt"])
def test_the_users_own_flags_are_left_alone(tmp_path, flags):
    script = f"""import os
from nmt.cache import Cache
from nmt.runtime.compile_cache import keep_compiled_programs
keep_compiled_programs(Cache({str(tmp_path)!r}))
print(os.environ["TF_XLA_FLAGS"])"""
    environment = os.environ | {"TF_XLA_FLAGS": flags}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == flags


@pytest.mark.slow
def test_an_empty_folder_name_turns_it_off(tmp_path, corpus):
    train(tmp_path, corpus, tmp_path, 2, TF_XLA_FLAGS=TURNED_OFF)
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


def test_the_entries_that_were_read_longest_ago_make_room(tmp_path):
    for name, read_at in (("old.pb", 1), ("new.pb", 3), ("middle.pb", 2)):
        (tmp_path / name).write_bytes(WHOLE)
        os.utime(tmp_path / name, (read_at, 5))
    evict(tmp_path, 20)
    assert {path.name for path in tmp_path.iterdir()} == {"new.pb", "middle.pb"}
