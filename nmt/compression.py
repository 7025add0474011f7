"""The bytes of a file or of a zip's member, decompressed within a limit."""

import io
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from nmt.errors import UserError

File = str | Path | zipfile.Path

STDIN = "-"
ZIP_MAGIC = b"PK\x03\x04"
MAX_EXPANSION = 200  # text shrinks to a quarter, and wordy XML to a fortieth
FREE_BYTES = 32_000_000  # up to this size, any expansion is harmless
_SIP_BYTES = 2**11
_SPREADSHEET = "save it as XLSX or as CSV UTF-8"
_REMEDIES = {
    **dict.fromkeys(["xls", "ods"], _SPREADSHEET),
    **dict.fromkeys(["zip", "tar", "7z", "rar", "gz", "bz2", "xz", "zst"], "unpack it"),
    "xlsx": "give it as data.train_file or eval_file, not compressed again",
    "parquet": "give it as data.train_file or eval_file, not compressed again",
    "mo": "turn it into a PO file with msgunfmt",
    "arrow": "save the data set with to_parquet or to_json",
}
_NAMES = {
    "xls": "an Excel 97-2003 workbook (XLS)",
    "doc": "a Word document (DOC)",
    "docx": "a Word document (DOCX)",
    "ods": "an OpenDocument spreadsheet (ODS)",
    "office": "an Office file of before 2007 (XLS, DOC), or one with a password",
    "mo": "a compiled gettext catalog (MO)",
    "zip": "a zip file",
}
_UNKNOWN_TO_FILETYPE = {
    b"\xd0\xcf\x11\xe0": "office",
    b"\xde\x12\x04\x95": "mo",
    b"\x95\x04\x12\xde": "mo",
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
}


def file_name(path: File) -> str:
    return "standard input" if path == STDIN else str(path)


def unreadable(path: File, error: OSError) -> UserError:
    remedy = "check the path"
    if isinstance(error, FileNotFoundError) and not os.path.isabs(str(path)):
        remedy += f", which is relative to {os.getcwd()}"
    return UserError(f"{path}: {error.strerror or error}; {remedy}")


@contextmanager
def blaming(path: File, data: str) -> Iterator[None]:
    """Reports a library's failure as damage to the file. Each has its own exceptions."""
    try:
        yield
    except (UserError, MemoryError, Warning):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from None
        fault = f"the {data} data is damaged ({error})"
        raise UserError(f"{file_name(path)}: {fault}; copy it again") from None


def open_stored(path: File) -> IO[bytes]:
    """The file as it lies there, not decompressed."""
    if isinstance(path, zipfile.Path):
        return path.open("rb")
    return open(path, "rb")


def read_byte_blocks(path: File, size: int) -> Iterator[bytes]:
    if isinstance(path, zipfile.Path):  # `open_zip` has checked its size
        with blaming(path, "zip"), open_stored(path) as member:
            yield from iter(lambda: member.read(size), b"")
        return
    with (
        blaming(path, "bzip2, xz, zstd or gzip"),
        open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as raw,
        _Metered(io.FileIO(raw.fileno(), closefd=False)) as nameless,  # only its content counts
        xopen(nameless, "rb", threads=0) as file,
    ):
        if file is not nameless:
            yield from _within_limit(path, iter(lambda: file.read(size), b""), nameless)
        elif path == STDIN:  # what a pipe holds now, so that typed lines are answered at once
            yield from iter(lambda: nameless.read1(size), b"")
        else:
            yield from iter(lambda: io.BufferedReader.read(nameless, size), b"")


class _Metered(io.BufferedReader):
    """Gives a decompressor little at a time, so that `taken` is close to what it has used."""

    taken = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size and min(size, _SIP_BYTES))
        self.taken += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(memoryview(buffer)[:_SIP_BYTES])
        self.taken += count
        return count


def _within_limit(path: File, blocks: Iterator[bytes], packed: _Metered) -> Iterator[bytes]:
    """Holds back what expands too much, so that no time goes into parsing it before the refusal."""
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        refuse_expansion(path, packed.taken, size)
        if size <= MAX_EXPANSION * packed.taken:
            yield from held
            held.clear()
    yield from held


def refuse_expansion(path: File, packed: int, expanded: int) -> None:
    if expanded > max(FREE_BYTES, MAX_EXPANSION * packed):
        raise UserError(
            f"{file_name(path)}: it expands to over {MAX_EXPANSION} times its size, which "
            "ordinary text does not; if it is what you meant, give its text uncompressed"
        )


def open_zip(path: File, stored: IO[bytes]) -> zipfile.ZipFile:
    """The sizes that a zip states can be trusted, as `zipfile` reads no further."""
    with blaming(path, "zip"):
        archive = zipfile.ZipFile(stored)
        members = archive.infolist()
        refuse_expansion(path, stored.seek(0, os.SEEK_END), sum(m.file_size for m in members))
    for member in members:
        refuse_expansion(path, member.compress_size, member.file_size)
        if member.flag_bits & 1:
            raise UserError(f"{path}: the zip file has a password; unpack it")
    return archive


def refuse_binary(path: File, head: bytes) -> None:
    """Names the kind of a file that is not text, if it is a known one."""
    if b"\0" not in head and not head.startswith((b"%PDF-", ZIP_MAGIC)):
        return  # a sentence may begin with the letters of a magic number
    import filetype

    own = (kind for magic, kind in _UNKNOWN_TO_FILETYPE.items() if head.startswith(magic))
    if kind := filetype.guess_extension(head) or next(own, None):
        name = _NAMES.get(kind) or f"{'an' if kind[0] in 'aeiox' else 'a'} {kind.upper()} file"
        remedy = _SPREADSHEET if kind == "office" else _REMEDIES.get(kind, "export its sentences")
        raise UserError(f"{file_name(path)}: this is {name}, not text; {remedy}")
