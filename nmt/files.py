"""Writes that a crash cannot leave half done: write aside, fsync, rename."""

import errno
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


def sha256(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_file(path: Path, content: bytes) -> None:
    with new_file(path) as file:
        file.write(content)


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """Yields an empty file, which takes the place and permissions of `path` once it is whole."""
    partial = _aside(path, "partial")
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb") as file:
            with suppress(OSError):  # there is no earlier file, or it is another user's
                shutil.copymode(path, partial)
                os.chown(partial, path.stat().st_uid, path.stat().st_gid)
            yield file
        _sync(partial)
        try:
            partial.replace(path)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(partial, path)  # a file that is mounted into a container
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `path` once it is whole."""
    partial, previous = _aside(path, "partial"), _aside(path, "previous")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        for entry in (*partial.rglob("*"), partial):
            _sync(entry)
        if path.exists():  # a crash between the two renames is undone by `recover`
            shutil.rmtree(previous, ignore_errors=True)
            path.rename(previous)
        partial.rename(path)
        _sync(path.parent)
        remove_folder(previous)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove_folder(path: Path) -> None:
    """Renames first, so that a crash leaves no half-deleted folder under the old name."""
    if path.exists():
        renamed = _aside(path, "partial")
        shutil.rmtree(renamed, ignore_errors=True)
        shutil.rmtree(path.rename(renamed))


def recover(folder: Path, names: str = ".*") -> None:
    """Tidies what a killed writer left of these `names`. The caller must be their only writer."""

    def left(purpose: str) -> list[Path]:
        paths = folder.glob(f".*.{purpose}")
        return [path for path in paths if re.fullmatch(names, path.stem[1:])]

    for previous in left("previous"):
        path = folder / previous.name[1:].removesuffix(".previous")
        if path.exists():
            remove_folder(previous)
        else:
            previous.rename(path)
    for partial in left("partial"):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()


def _aside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{path.name}.{purpose}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
