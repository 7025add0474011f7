"""Values separated by commas, or by what a spreadsheet uses in their place."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from nmt.corpus.formats import tsv
from nmt.corpus.formats.labels import label_of
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.corpus.formats.table import Row, Table
from nmt.errors import UserError
from nmt.text import File, read_lines

# In a tie the first wins, as the later ones are likelier to be part of a sentence.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
_ANNOUNCEMENT = re.compile(r'"?sep=([;|,])"?')  # a first line that Excel understands
_SAMPLED_LINES, _LINES_WITH_THE_HEADER = 200, 10


def read(file: File, reading: Reading) -> Texts:
    separator = _separator(list(islice(read_lines(file), _SAMPLED_LINES)))
    if separator == "\t":
        return tsv.read(file, reading)
    return Table(str(file), _rows(file, separator), reading, _SEPARATORS[separator]).pairs()


def has_header(lines: list[str]) -> bool:
    """True if a row names two sides, which tells CSV from sentences that have commas."""
    separator = _separator(lines[:_SAMPLED_LINES])
    for cells in _sampled_rows(lines[:_LINES_WITH_THE_HEADER], separator):
        labels = map(label_of, cells)
        if sum(label.side is not None or label.is_surely_language for label in labels) > 1:
            return True
    return False


def _separator(lines: list[str]) -> str:
    """Returns the separator that gives most rows the same width."""
    announced = _ANNOUNCEMENT.fullmatch(lines[0]) if lines else None
    if announced:
        return announced[1]

    def even_rows(separator: str) -> int:
        widths = Counter(len(cells) for cells in _sampled_rows(lines, separator) if len(cells) > 1)
        return max(widths.values(), default=0)

    return max(_SEPARATORS, key=even_rows)


def _sampled_rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    rows = _parser(lines, separator)
    for _ in lines:
        with suppress(csv.Error):
            yield next(rows, [])


def _parser(lines: Iterable[str], separator: str) -> Any:
    ended = (f"{line}\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)


def _rows(file: File, separator: str) -> Iterator[Row]:
    rows, line = _parser(read_lines(file), separator), 1
    try:
        for cells in rows:
            cells = [sentence(cell, file, line) for cell in cells]
            if any(cells) and not (line == 1 and cells[0].startswith("sep=")):
                yield Row(line, cells)
            line = rows.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file}:{line}: broken CSV ({error}); a cell that starts with a quote must end with "
            'one, and have each " inside it doubled'
        ) from None
