"""The cache stays under its size. Each entry here is a little over 1,000 bytes, and three fit."""

import os
import subprocess
import sys

import pytest

from nmt.cache import Cache, holding
from nmt.errors import UserError
from nmt.runtime.process import LibraryProcess


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NMT_CACHE_GB", "0.0000035")
    return Cache(str(tmp_path))


def fill(folder):
    (folder / "data").write_bytes(bytes(1000))


def used(cache, key, at=None):
    """An entry that a library call has used, at that time."""
    with LibraryProcess():
        path = cache.folder("tokens", key, fill)
    if at:
        os.utime(path, (at, at))
    return path


def test_the_entry_that_was_used_longest_ago_makes_room(cache):
    oldest, middle, newest = (used(cache, key, at=key) for key in (1, 2, 3))
    used(cache, 1)
    added = used(cache, 4)
    assert set(cache.root.glob("tokens-*")) == {oldest, newest, added}
    assert not list(cache.root.glob(f".{middle.name}*"))


def test_an_entry_stays_for_as_long_as_its_process_lives(cache):
    path = used(cache, 1)
    script = f"import nmt.cache as c; c.Cache({str(cache.root)!r}).folder('tokens', 1, None)"
    command = [sys.executable, "-c", f"{script}; print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        os.utime(path, (1, 1))
        others = [used(cache, key, at=key) for key in (2, 3, 4)]
        assert path.exists() and not others[0].exists()
        holder.kill()
    used(cache, 5)
    assert not path.exists()


def test_one_run_may_exceed_the_size_and_resume(cache):
    with holding():
        paths = [cache.folder("tokens", key, fill) for key in range(5)]
        assert all(path.exists() for path in paths)
    with holding():  # resumed, it must not drop the entries that it has yet to ask for
        assert [cache.folder("tokens", key, None) for key in range(5)] == paths


def test_a_killed_jobs_rest_goes_and_the_users_files_stay(cache):
    entry = used(cache, 1, at=1)
    (entry / "checksum").unlink()
    rest, own = entry.rename(entry.with_name(f".{entry.name}.partial")), f"backup-{'0' * 32}"
    (cache.root / own).mkdir()
    fill(cache.root / own)
    for path in (rest, cache.root / own):
        os.utime(path, (1, 1))
    for key in (2, 3, 4):
        used(cache, key)
    assert not rest.exists() and (cache.root / own / "data").exists()


def test_a_size_that_is_no_number_is_refused(monkeypatch):
    monkeypatch.setenv("NMT_CACHE_GB", "5 GB")
    with pytest.raises(UserError, match="NMT_CACHE_GB: is '5 GB'"):
        Cache()
