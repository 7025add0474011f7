"""Reads text as people save it: UTF-8 or a BOM's encoding, compressed or not, LF or CRLF."""

import codecs
import json
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from nmt.compression import decompressed_blocks
from nmt.errors import UserError

File = str | Path | zipfile.Path

STDIN = "-"
MAX_LINE_CHARACTERS = 1_000_000
_BLOCK_BYTES = 2**18


def read_lines(path: File, declared: str | None = None) -> Iterator[str]:
    return chain.from_iterable(read_line_blocks(path, declared))


def read_line_blocks(path: File, declared: str | None = None) -> Iterator[list[str]]:
    """Yields lines without their endings, as they arrive. Only LF ends a line."""
    count, first, unfinished = 0, "", ""
    for text in read_text_blocks(path, declared):
        lines = (unfinished + text).split("\n")
        if len(lines[0]) > MAX_LINE_CHARACTERS:  # the others fit in one block
            _refuse_carriage_returns(path, lines[0])
            raise UserError(
                f"{file_name(path)}:{count + 1}: the line has over "
                f"{MAX_LINE_CHARACTERS:,} characters; put one sentence on each line"
            )
        if count == 0:
            first = lines[0]
        unfinished = lines.pop()
        if lines:
            count += len(lines)
            yield [_trimmed(line) for line in lines]
    # A file whose lines end in CR seems to be one line, to which an editor may have added an LF.
    if count == 0 or (count == 1 and not unfinished and first.count("\r") > 2):
        _refuse_carriage_returns(path, first)
    if unfinished:
        yield [_trimmed(unfinished)]


def read_text_blocks(path: File, declared: str | None = None) -> Iterator[str]:
    """`declared` is the encoding that an XML or PO file names for itself. A BOM outranks it."""
    blocks = read_byte_blocks(path, _BLOCK_BYTES)
    head = next(blocks, b"")
    encoding: str = json.detect_encoding(head)
    if encoding not in ("utf-8-sig", "utf-16", "utf-32"):  # there is no BOM
        encoding = declared or "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    for block in chain([head], blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "replace")
            raise _not_text(path, line + before.count("\n"), encoding) from None
        if "\0" in text:  # English in UTF-16 without a BOM would pass for UTF-8
            raise _not_text(path, line + text.count("\n", 0, text.index("\0")), encoding)
        line += text.count("\n")
        yield text


def read_byte_blocks(path: File, size: int) -> Iterator[bytes]:
    """Yields the file's content, decompressed, in blocks of at most `size` bytes."""
    if isinstance(path, zipfile.Path):  # its size was checked when the zip was opened
        with reporting_damage(path, "zip"), open_raw(path) as member:
            yield from iter(lambda: member.read(size), b"")
    else:
        with reporting_damage(path, "bzip2, xz, zstd or gzip"), open_raw(path) as raw:
            yield from decompressed_blocks(file_name(path), raw, size, is_live=path == STDIN)


def open_raw(path: File) -> IO[bytes]:
    """Opens the file without decompressing it."""
    if isinstance(path, zipfile.Path):
        return path.open("rb")
    if path == STDIN:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return open(path, "rb")


def file_name(path: File) -> str:
    return "standard input" if path == STDIN else str(path)


def unreadable(path: File, error: OSError) -> UserError:
    remedy = "check the path"
    if isinstance(error, FileNotFoundError) and not os.path.isabs(str(path)):
        remedy += f", which is relative to {os.getcwd()}"
    return UserError(f"{path}: {error.strerror or error}; {remedy}")


@contextmanager
def reporting_damage(path: File, format_name: str) -> Iterator[None]:
    """Reports a library's failure as damage to the file. Each library has its own exceptions."""
    try:
        yield
    except (UserError, MemoryError, Warning):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from None
        fault = f"the {format_name} data is damaged ({error})"
        raise UserError(f"{file_name(path)}: {fault}; copy it again") from None


def _trimmed(line: str) -> str:
    return line.rstrip("\r").lstrip("\ufeff")  # joined files have a BOM in the middle


def _not_text(path: File, line: int, encoding: str) -> UserError:
    return UserError(
        f"{file_name(path)}:{line}: this is not {encoding.removesuffix('-sig').upper()} text; "
        "save it as UTF-8 (iconv -f ENCODING -t UTF-8; in Excel, as CSV UTF-8)"
    )


def _refuse_carriage_returns(path: File, line: str) -> None:
    if "\r" in line.strip():
        raise UserError(
            f"{file_name(path)}:1: lines end in a lone CR, as on classic Mac OS; "
            "convert them with: tr '\\r' '\\n'"
        )
