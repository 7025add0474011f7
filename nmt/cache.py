"""A folder of results that are slow to make, each named by a hash of all that it depends on."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from nmt.console import warn
from nmt.errors import RunError
from nmt.files import new_folder, sha256

_VERSION = 1  # raise it when the same input should give another entry
_CHECKSUM = "checksum"
_UNCHECKED = (_CHECKSUM, "sizes.json")  # stored entries may have the second, which nothing reads


def digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True, default=repr).encode()).hexdigest()[:32]


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nmt")
        self.root = Path(folder or os.environ.get("NMT_CACHE_DIR") or home).expanduser()

    def folder(self, kind: str, key: object, build: Callable[[Path], object]) -> Path:
        """The entry's folder. If it is absent or damaged, `build` fills a new one."""
        path = self.root / f"{kind}-{digest([_VERSION, key])}"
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
        return path

    def value(self, kind: str, key: object, build: Callable[[], bytes]) -> bytes:
        path = self.folder(kind, key, lambda folder: (folder / kind).write_bytes(build()))
        return (path / kind).read_bytes()


def _build(path: Path, build: Callable[[Path], object]) -> None:
    if os.path.lexists(path):
        warn(f"the cache entry {path} is damaged, so it is rebuilt; if this recurs, check the disk")
    if not path.is_dir():
        path.unlink(missing_ok=True)
    with new_folder(path) as partial:
        build(partial)
        (partial / _CHECKSUM).write_text(_checksum(partial, path.name))


def _checksum(folder: Path, entry: str) -> str:
    files = (file for file in folder.iterdir() if file.name not in _UNCHECKED)
    return digest([entry, {file.name: sha256(file) for file in files}])


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder, folder.name).encode()
    except OSError:
        return False
