"""Tab-separated text. Most corpora quote nothing, so a quote is text unless the file shows more."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from nmt.corpus.formats.columns import NUMBER
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.corpus.formats.table import Row, Table
from nmt.text import File, read_lines

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SAMPLED_LINES = 1000
_MAX_LINES_IN_A_ROW = 100


class _Record(NamedTuple):
    line: int
    cells: list[str]
    is_unquoted: bool = False  # the `csv` module has already removed its quotes


def read(file: File, reading: Reading) -> Texts:
    return Table(str(file), _rows(file), reading, "tab").pairs()


def _rows(file: File) -> Iterator[Row]:
    records = _records(file)
    head = list(islice(records, _SAMPLED_LINES))
    is_export = _is_export(head)
    for line, cells, is_unquoted in chain(head, records):
        if not is_unquoted:
            cells = [_unquoted(cell, is_export) if cell[:1] == '"' else cell for cell in cells]
        yield Row(line, cells)


def _records(file: File) -> Iterator[_Record]:
    """Quotes may hide tabs and line breaks only where that mends rows of the wrong width."""
    lines = read_lines(file)
    ahead = deque(islice(lines, _SAMPLED_LINES))
    width, number = _usual_width(list(ahead)), 1
    while True:
        line = ahead.popleft() if ahead else next(lines, None)
        if line is None:
            return
        cells = [cell.strip() for cell in line.split("\t")]
        if '"' in line and any(map(_is_left_open, cells)):
            ahead.extend(islice(lines, max(_MAX_LINES_IN_A_ROW - len(ahead), 0)))
            spanned = [line, *islice(ahead, _MAX_LINES_IN_A_ROW - 1)]
            joined, count = _first_quoted_row(spanned)
            is_broken = any(own.count("\t") + 1 != width for own in spanned[:count])
            if is_broken and len(joined) == width:
                yield _Record(number, [sentence(cell, file, number) for cell in joined], True)
                for _ in range(count - 1):
                    ahead.popleft()
                number += count
                continue
        yield _Record(number, cells)
        number += 1


def _is_left_open(cell: str) -> bool:
    return cell.startswith('"') and cell.count('"') % 2 == 1


def _first_quoted_row(lines: list[str]) -> tuple[list[str], int]:
    """Returns its cells and its count of lines, or no cells if it is not quoted as CSV is."""
    rows = csv.reader((f"{line}\n" for line in lines), delimiter="\t", strict=True)
    with suppress(csv.Error):
        return next(rows, []), rows.line_num
    return [], 0


def _usual_width(lines: list[str]) -> int:
    whole = [line.split("\t") for line in lines if "\t" in line]
    whole = [cells for cells in whole if not any(cell.count('"') % 2 for cell in cells)]
    widths = Counter(map(len, whole)).most_common(1)
    if widths:
        return widths[0][0]
    cells, _ = _first_quoted_row(lines)
    return max(len(cells), 2)


def _is_export(records: list[_Record]) -> bool:
    """True if every text is quoted, or, as Excel does it, just those with a comma or a quote."""
    cells = [cell for record in records if not record.is_unquoted for cell in record.cells if cell]
    plain = [cell for cell in cells if not _QUOTED.fullmatch(cell)]
    quoted = [cell[1:-1] for cell in cells if _QUOTED.fullmatch(cell)]
    if all(map(NUMBER.fullmatch, plain)):
        return sum(any(record.cells) for record in records) > 1

    def needs_quotes(cell: str) -> bool:
        return "," in cell or '"' in cell

    return len(quoted) > 1 and all(map(needs_quotes, quoted)) and not any(map(needs_quotes, plain))


def _unquoted(cell: str, is_export: bool) -> str:
    if (is_export or '""' in cell) and _QUOTED.fullmatch(cell):
        return cell[1:-1].replace('""', '"').strip()
    return cell
