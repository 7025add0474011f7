"""Decompresses a stream with xopen, and refuses one that expands far more than text does."""

import io
from collections.abc import Iterator
from typing import IO, Any

from xopen import xopen

from nmt.errors import UserError

MAX_EXPANSION = 200  # text shrinks to a quarter, and wordy XML to a fortieth
FREE_BYTES = 32_000_000  # up to this size, any expansion is harmless
_READ_BYTES = 2**11


def decompressed_blocks(raw: IO[bytes], name: str, size: int, is_live: bool) -> Iterator[bytes]:
    """If `is_live`, a block is what has arrived so far, so typed lines are answered at once."""
    # Without a name, xopen goes by the content alone.
    counted = _CountingReader(io.FileIO(raw.fileno(), closefd=False))
    with counted, xopen(counted, "rb", threads=0) as file:
        if file is not counted:
            yield from _within_limit(name, iter(lambda: file.read(size), b""), counted)
        elif is_live:
            yield from iter(lambda: counted.read1(size), b"")
        else:
            yield from iter(lambda: io.BufferedReader.read(counted, size), b"")


def refuse_expansion(name: object, packed_bytes: int, expanded_bytes: int) -> None:
    if expanded_bytes > max(FREE_BYTES, MAX_EXPANSION * packed_bytes):
        raise UserError(
            f"{name}: it expands to over {MAX_EXPANSION} times its size, which "
            "ordinary text does not; if it is what you meant, give its text uncompressed"
        )


class _CountingReader(io.BufferedReader):
    """Gives a decompressor little at a time, so that `count` is close to what it has used."""

    count = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size and min(size, _READ_BYTES))
        self.count += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(memoryview(buffer)[:_READ_BYTES])
        self.count += size
        return size


def _within_limit(name: str, blocks: Iterator[bytes], packed: _CountingReader) -> Iterator[bytes]:
    """Holds back what expands too much, so that no time goes into parsing it before the refusal."""
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        refuse_expansion(name, packed.count, size)
        if size <= MAX_EXPANSION * packed.count:
            yield from held
            held.clear()
    yield from held
