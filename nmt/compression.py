"""Opens compressed files and zips, and refuses those that expand far more than text does."""

import math
import os
import zipfile
from collections.abc import Iterator
from typing import IO

from xopen import xopen

from nmt.errors import UserError

MAX_EXPANSION = 200  # text shrinks to a quarter, and wordy XML to a fortieth
FREE_BYTES = 32_000_000  # up to this size, any expansion is harmless


def decompressed_blocks(name: str, raw: IO[bytes], size: int, is_live: bool) -> Iterator[bytes]:
    """If `is_live`, a block is what has arrived so far, so typed lines are answered at once."""
    packed_bytes = os.fstat(raw.fileno()).st_size if raw.seekable() else math.inf
    expanded_bytes = 0
    # Without a name, xopen goes by the content alone.
    with open(raw.fileno(), "rb", closefd=False) as packed, xopen(packed, "rb", threads=0) as file:
        read = packed.read1 if is_live and file is packed else file.read
        while block := read(size):
            expanded_bytes += len(block)
            refuse_expansion(name, packed_bytes, expanded_bytes)
            yield block


def open_zip(name: object, raw: IO[bytes]) -> zipfile.ZipFile:
    """The sizes that a zip states can be trusted, as `zipfile` reads no further."""
    archive = zipfile.ZipFile(raw)
    members = archive.infolist()
    refuse_expansion(name, raw.seek(0, os.SEEK_END), sum(member.file_size for member in members))
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{name}: the zip file has a password; unpack it")
    return archive


def refuse_expansion(name: object, packed_bytes: float, expanded_bytes: int) -> None:
    if expanded_bytes > max(FREE_BYTES, MAX_EXPANSION * packed_bytes):
        raise UserError(
            f"{name}: it expands to over {MAX_EXPANSION} times its size, which "
            "ordinary text does not; if it is what you meant, give its text uncompressed"
        )
