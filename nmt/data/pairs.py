"""Reads sentence pairs from two aligned files, a TSV file or a translation memory."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, repeat, zip_longest
from typing import NamedTuple

from nmt.config.data import DataConfig, TextFiles
from nmt.console import warn
from nmt.data.tmx import is_tmx, read_tmx
from nmt.errors import UserError
from nmt.files import sha256
from nmt.text import file_name, read_lines, unreadable

_HEADER_CELL = re.compile(
    r"(?i:source|target|src|tgt|trg|[a-z]{2}[-_][a-z]{2})|(?!ok|no|OK|NO)([a-z]{2}|[A-Z]{2})"
)
_QUOTED_ROW = re.compile(r'(?:(?:"[^\t]*"|\d*)\t)+(?:"[^\t]*"|\d*)')
_LINES_THAT_SHOW_QUOTING = 100


class Pair(NamedTuple):
    source: str
    target: str
    weight: float = 1.0


@dataclass(frozen=True)
class ParallelText:
    """Iterating reads the files anew. Sentences come without surrounding white space."""

    files: TextFiles
    config: DataConfig

    def __str__(self) -> str:
        return " + ".join(self.files.paths)

    def __iter__(self) -> Iterator[Pair]:
        paths, config = self.files.paths, self.config
        if len(paths) == 2:
            texts = read_aligned(*paths)
        elif is_tmx(paths[0]):
            texts = read_tmx(paths[0], config.source_language, config.target_language)
        else:
            texts = _tab_separated(paths[0], config.columns)
        if self.files.weights:
            return _weighted(_without_blank_end(texts), self.files.weights)
        return (Pair(*text) for text in _without_blank_end(texts))

    @cached_property
    def identity(self) -> list[object]:
        """All that the pairs depend on: the files' contents, and how they are read."""
        digests: list[object] = []
        for path in filter(None, (*self.files.paths, self.files.weights)):
            try:
                if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
                    raise UserError(f"{path}: a corpus is read more than once; save it to a file")
                digests.append(sha256(path))
            except OSError as error:
                raise unreadable(path, error) from None
        config = self.config
        return [
            digests,
            len(self.files.paths),
            config.columns,
            config.source_language,
            config.target_language,
        ]


def _without_blank_end(texts: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    blanks = 0
    for text in texts:
        if text == ("", ""):
            blanks += 1
            continue
        if blanks:
            yield from repeat(("", ""), blanks)
            blanks = 0
        yield text


def read_aligned(source_path: str, target_path: str) -> Iterator[tuple[str, str]]:
    """Blank lines at the end do not count, unless they make the files equally long."""
    lines = zip_longest(read_lines(source_path), read_lines(target_path), fillvalue=None)
    totals, last_texts = [0, 0], [0, 0]
    for number, (source, target) in enumerate(lines, 1):
        if source is not None:
            totals[0], source = number, source.strip()
            last_texts[0] = number if source else last_texts[0]
        if target is not None:
            totals[1], target = number, target.strip()
            last_texts[1] = number if target else last_texts[1]
        if source is not None and target is not None:
            yield source, target
    if last_texts[0] != last_texts[1]:
        message = (
            f"{file_name(source_path)} has {last_texts[0]:,} lines and {file_name(target_path)} "
            f"has {last_texts[1]:,}; line N of one must translate line N of the other"
        )
        if totals[0] != totals[1]:
            raise UserError(message)
        warn(
            f"{message}. Blank lines even them out: unless those are empty sides, a line is missing"
        )


def _tab_separated(path: str, columns: tuple[int, ...]) -> Iterator[tuple[str, str]]:
    start = [
        line.strip() for line in islice(read_lines(path), _LINES_THAT_SHOW_QUOTING) if line.strip()
    ]
    all_quoted = len(start) > 1 and all(_QUOTED_ROW.fullmatch(line) for line in start)
    for number, line in enumerate(read_lines(path), 1):
        cells = [cell.strip() for cell in line.split("\t")]
        if not any(cells):
            yield "", ""
            continue
        if len(cells) < max(columns or [2]):
            raise UserError(
                f"{path}:{number}: expected {max(columns or [2])} columns separated by tabs, found "
                f"{len(cells)}; each line needs a sentence, a tab and its translation"
            )
        if not columns and any(cells[2:]):
            raise UserError(
                f"{path}:{number}: found {len(cells)} columns; remove the stray tab, or choose the "
                "source and the target with data.columns: [1, 2]"
            )
        source, target = (_unquoted(cells[column - 1], all_quoted) for column in columns or (1, 2))
        if number == 1 and _HEADER_CELL.fullmatch(source) and _HEADER_CELL.fullmatch(target):
            warn(f"{path}:1: skipping what looks like a header: {source}, {target}")
        else:
            yield source, target


def _unquoted(cell: str, all_quoted: bool) -> str:
    """Spreadsheets quote every text cell, or those that hold a quote, and double quotes inside."""
    if cell.startswith('"') and cell.endswith('"') and (all_quoted or '""' in cell):
        if '"' not in cell[1:-1].replace('""', ""):
            return cell[1:-1].replace('""', '"')
    return cell


def _weighted(texts: Iterator[tuple[str, str]], path: str) -> Iterator[Pair]:
    for number, (text, line) in enumerate(zip_longest(texts, read_lines(path), fillvalue=None), 1):
        if text is None and not str(line).strip():
            continue
        if text is None or line is None:
            more = "more" if line else "fewer"
            raise UserError(f"{path}:{number}: {more} weights than pairs; give one for each line")
        try:
            weight = float(line)
        except ValueError:
            weight = math.nan
        if not 0 <= weight < 1e30:
            raise UserError(f"{path}:{number}: expected a weight of 0 or more, found {line[:40]!r}")
        yield Pair(*text, weight)
