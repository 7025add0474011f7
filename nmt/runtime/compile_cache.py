"""Keeps what XLA compiled for the CPU on disk, and evicts the least recently used programs."""

import os
import platform
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from google.protobuf.empty_pb2 import Empty  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from google.protobuf.unknown_fields import UnknownFieldSet  # type: ignore[import-untyped]

from nmt.cache import COMPILED_SHARE, Cache, digest
from nmt.errors import RunError
from nmt.runtime.machine import usable_cores

_FREE = 1e9  # bytes that the disk must have left
_ONE_RUN = 64 * 2**20  # more than the programs of one run take
_LOST_BLOCK = bytes(4096)  # sound entries have under 100 zeros in a row


def keep_compiled_programs(cache: Cache, threads: int = 0) -> None:
    """XLA fails a step whose program it cannot store or read, so the folder is checked first."""
    given = os.environ.get("TF_XLA_FLAGS", "")
    names_a_file = re.match(r"\s*[^-\s]", given)
    # XLA reads its flags once, when it loads. The user's may also choose a cache themselves.
    if "tensorflow" in sys.modules or names_a_file or "persistent_cache" in given:
        return
    folder = cache.root.absolute() / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_uid != os.getuid():  # it holds machine code
            return
        evict(folder, cache.limit * COMPILED_SHARE - _ONE_RUN)
    except OSError:
        return
    if "'" not in str(folder):  # which XLA's quoting cannot spell
        flags = {
            "directory": shlex.quote(str(folder)),
            "prefix": digest([_compiler(), _processor(), usable_cores(), threads]),
            "device_types": "CPU",
            "read_only": str(not _has_room(folder)).lower(),
        }
        added = (f"--tf_xla_persistent_cache_{name}={value}" for name, value in flags.items())
        os.environ["TF_XLA_FLAGS"] = " ".join([given, *added]).strip()


def raise_if_the_cache_failed(error: BaseException | None) -> None:
    """TensorFlow reports a full disk as it does a lack of memory, so the file's name decides."""
    while error:
        if match := re.search(r"(/.*/compiled)/\S*XLA_CPU_JIT\.pb\S*; ([^[\n]*)", str(error)):
            raise RunError(
                f"cannot keep a compiled program in {match[1]} ({match[2].strip()}); "
                "run the command again, or name another folder in data.cache_dir"
            ) from None
        error = error.__context__


def _has_room(folder: Path) -> bool:
    """Only a write shows a quota, or a limit on the size of files."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, _ONE_RUN)
        return shutil.disk_usage(folder).free > _FREE
    except OSError:
        return False


def _compiler() -> list[object]:
    """XLA names an entry by its program alone, though these change the code made from it."""
    package = find_spec("tensorflow")
    origin = package.origin if package else None
    installed = [origin, os.path.getmtime(origin)] if origin else None
    options = [(k, v) for k, v in os.environ.items() if re.match("XLA_|TF_(?!CPP_)", k)]
    return [installed, sorted(options)]


def _processor() -> list[str]:
    with suppress(OSError):
        details = Path("/proc/cpuinfo").read_text(errors="replace")
        return sorted(set(re.findall(r"(?m)^(?:model name|flags|Features|CPU part).*", details)))
    return [platform.node()]


def evict(folder: Path, limit: float) -> None:
    """Drops entries that a crash damaged, and the least recently read beyond `limit` bytes."""
    statuses, kept = {}, 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another run may be evicting too
            statuses[path] = path.stat()
    for path in sorted(statuses, key=lambda path: -statuses[path].st_atime):
        kept += statuses[path].st_size
        with suppress(FileNotFoundError):
            if kept > limit or (path.suffix == ".pb" and not _is_whole(path)):
                path.unlink()


def _is_whole(path: Path) -> bool:
    """An entry is a protocol buffer of three fields. Blocks that a crash lost read as zeros."""
    with os.fdopen(os.open(path, os.O_RDONLY | getattr(os, "O_NOATIME", 0)), "rb") as file:
        entry = file.read()
    try:
        fields = UnknownFieldSet(Empty.FromString(entry))
    except DecodeError:
        return False
    return len(fields) >= 3 and _LOST_BLOCK not in entry
