"""A folder of results that are slow to make, each named by a hash of all that it depends on.

It stays under a size, by dropping the entries that were used longest ago. A process holds those
that it uses with shared locks, which the system frees if it dies.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nmt.console import warn
from nmt.errors import RunError, UserError
from nmt.files import new_folder, remove_folder, sha256

COMPILED_SHARE = 0.05  # of the size, for `compile_cache.py`
_VERSION = 3  # raise it when the same input should give another entry
_CHECKSUM = "checksum"
_ENTRY = re.compile(r"\.*([a-z-]+-[0-9a-f]{32})(\.partial|\.previous)*")  # or a killed job's rest
_held: dict[Path, int] = {}  # each entry's locked file descriptor
_Build = Callable[[Path], object]


def digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True, default=repr).encode()).hexdigest()[:32]


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nmt")
        self.root = Path(folder or os.environ.get("NMT_CACHE_DIR") or home).expanduser()
        size = os.environ.get("NMT_CACHE_GB") or "10"
        if not re.fullmatch(r"\d*\.?\d+", size):
            raise UserError(f"NMT_CACHE_GB: is {size!r}; set it to a number of gigabytes")
        self.limit = float(size) * 1e9

    def value(self, kind: str, key: object, build: Callable[[], bytes]) -> bytes:
        path = self.folder(kind, key, lambda new: (new / kind).write_bytes(build()), evicts=False)
        content = (path / kind).read_bytes()
        _release(path)
        return content

    def folder(self, kind: str, key: object, build: _Build, evicts: bool = True) -> Path:
        """The entry's folder. If it is absent or damaged, `build` fills a new one."""
        path = self._held_entry(kind, key)
        if _is_whole(path):
            return path
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / f".{path.name}.lock"):
                if not _is_whole(path):  # another process may have built it meanwhile
                    _build(path, build)
        except OSError as error:
            raise RunError(
                f"cannot write the token cache in {self.root}: {error.strerror or error}; "
                "make room there, or set data.cache_dir to another folder"
            ) from None
        if evicts:  # not on a hit, or a resumed run would drop what it has yet to ask for
            self._evict()
        return path

    def workspace(self, kind: str, key: object, wanted: int, anew: bool) -> tuple[Path, int]:
        """A folder that its user fills bit by bit, and the bytes that it may hold.

        Those are at most half the cache and half the disk's room. Older entries make way for the
        `wanted` bytes.
        """
        path = self._held_entry(kind, key)
        try:
            if anew and path.exists():
                remove_folder(path)
            path.mkdir(exist_ok=True)
            os.utime(path)  # which fails where the folder is read-only
            size = sum(file.stat().st_size for file in path.iterdir())
            self._evict(min(wanted, self.limit / 2) - size)
            return path, int(min(self.limit, shutil.disk_usage(path).free + size) / 2)
        except OSError:  # a read-only cache
            return path, 0

    def _held_entry(self, kind: str, key: object) -> Path:
        path = self.root / f"{kind}-{digest([_VERSION, key])}"
        hold(path)
        return path

    def _evict(self, wanted: float = 0) -> None:
        entries = []
        for path in self.root.iterdir():
            match = _ENTRY.fullmatch(path.name)
            with suppress(OSError):  # another process may be evicting too
                # The folder may have the user's own files as well.
                if match and (
                    _marker(self.root / match[1]).exists() or (path / _CHECKSUM).exists()
                ):
                    size = sum(file.stat().st_size for file in path.iterdir())
                    entries.append((path.stat().st_mtime, size, path, match[1]))
        used = sum(size for _, size, *_ in entries)
        excess = used + max(wanted, 0) - self.limit * (1 - COMPILED_SHARE)
        for _, size, path, name in sorted(entries):
            if excess <= 0:
                break
            marker = _marker(self.root / name)
            with suppress(OSError), open(_locked(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)):
                remove_folder(path)
                excess -= size
                marker.with_suffix(".lock").unlink(missing_ok=True)
                marker.unlink()


def hold(path: Path) -> None:
    """Marks an entry as just used, and keeps it until `holding` or the process ends."""
    with suppress(OSError):  # it is not built yet, or the cache is read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        if path not in _held:
            _held[path] = _locked(_marker(path), fcntl.LOCK_SH)
        os.utime(path)


@contextmanager
def holding() -> Iterator[None]:
    try:
        yield
    finally:
        for path in list(_held):
            _release(path)


def _release(path: Path) -> None:
    with suppress(KeyError):
        os.close(_held.pop(path))


def _marker(path: Path) -> Path:
    return path.with_name(f".{path.name}.held")


def _locked(marker: Path, mode: int) -> int:
    """Returns a locked descriptor. Whoever evicts an entry removes its marker, so it may retry."""
    while True:
        access = os.O_RDONLY if mode == fcntl.LOCK_SH else os.O_RDWR  # as NFS requires
        with open(os.open(marker, access | os.O_CREAT, 0o666)) as file:
            fcntl.flock(file, mode)
            if os.fstat(file.fileno()).st_nlink:
                return os.dup(file.fileno())


def _build(path: Path, build: _Build) -> None:
    if os.path.lexists(path):
        warn(f"the cache entry {path} is damaged, so it is rebuilt; if this recurs, check the disk")
    if not path.is_dir():
        path.unlink(missing_ok=True)
    with new_folder(path) as partial:
        build(partial)
        (partial / _CHECKSUM).write_text(_checksum(partial, path.name))


def _checksum(folder: Path, entry: str) -> str:
    files = (file for file in folder.iterdir() if file.name != _CHECKSUM)
    return digest([entry, {file.name: sha256(file) for file in files}])


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder, folder.name).encode()
    except OSError:
        return False
