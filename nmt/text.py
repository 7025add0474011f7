"""Reads text as people save it: UTF-8 or a BOM's encoding, compressed or not, LF or CRLF."""

import codecs
import json
from collections.abc import Iterator
from itertools import chain

from nmt.compression import STDIN as STDIN
from nmt.compression import File, read_byte_blocks, refuse_binary
from nmt.compression import file_name as file_name
from nmt.compression import unreadable as unreadable
from nmt.errors import UserError

MAX_LINE_CHARACTERS = 1_000_000
_BLOCK_BYTES = 2**18
_NUL = "there is a NUL byte, so this is likely UTF-16 without a BOM, or not text"
_RESAVE = "save it as UTF-8 (iconv -f ENCODING -t UTF-8; in Excel, as CSV UTF-8 or XLSX)"


def read_lines(path: File, declared: str | None = None) -> Iterator[str]:
    return chain.from_iterable(read_line_blocks(path, declared))


def read_line_blocks(path: File, declared: str | None = None) -> Iterator[list[str]]:
    """Yields lines without their endings, as they arrive. Only LF ends a line."""
    count, rest, first = 0, "", ""
    for text in read_text_blocks(path, declared):
        *lines, rest = (rest + text).split("\n")
        # A line that lies within one block is shorter than the limit.
        for number, line in ((1, lines[0] if lines else ""), (len(lines) + 1, rest)):
            if len(line) > MAX_LINE_CHARACTERS:
                _refuse_carriage_returns(path, line)
                raise UserError(
                    f"{file_name(path)}:{count + number}: the line has over "
                    f"{MAX_LINE_CHARACTERS:,} characters; put one sentence on each line"
                )
        if lines:
            first = first if count else lines[0]
            count += len(lines)
            yield [_bare(line) for line in lines]
    if count == 0 or count == 1 and not rest and first.count("\r") > 2:
        _refuse_carriage_returns(path, first or rest)
    if rest:
        yield [_bare(rest)]


def read_text_blocks(path: File, declared: str | None = None) -> Iterator[str]:
    """`declared` is the encoding that the file names for itself, as XML and PO files do."""
    blocks = read_byte_blocks(path, _BLOCK_BYTES)
    head = next(blocks, b"")
    refuse_binary(path, head)
    encoding: str = json.detect_encoding(head)  # by the BOM, and else UTF-8
    if encoding.endswith(("-le", "-be")):  # a mere guess, from the places of NUL bytes
        raise UserError(f"{file_name(path)}:1: {_NUL}; {_RESAVE}")
    encoding = declared if declared and encoding == "utf-8" else encoding
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for block in chain([head], blocks, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            cause = _likely_cause(error)
            raise UserError(f"{file_name(path)}:{line}: {cause}; {_RESAVE}") from None
        if (zero := text.find("\0")) >= 0:
            line += text.count("\n", 0, zero)
            raise UserError(f"{file_name(path)}:{line}: {_NUL}; {_RESAVE}")
        line += text.count("\n")
        yield text


def _bare(line: str) -> str:
    return line.rstrip("\r").lstrip("\ufeff")  # joined files have a BOM in the middle


def _refuse_carriage_returns(path: File, line: str) -> None:
    if "\r" in line.strip():
        raise UserError(
            f"{file_name(path)}:1: lines end in a lone CR, as on classic Mac OS; "
            "convert them with: tr '\\r' '\\n'"
        )


def _likely_cause(error: UnicodeDecodeError) -> str:
    if error.reason.startswith(("unexpected end", "truncated")):
        return "the file ends inside a character, so it was likely cut short"
    if not error.encoding.startswith("utf-8"):
        return "this is not the encoding that the file announces"
    guess = "UTF-16 without a BOM" if b"\0" in error.object else "Latin-1 or Windows-1252"
    return f"byte 0x{error.object[error.start]:02X} is not UTF-8, so the file is likely {guess}"
