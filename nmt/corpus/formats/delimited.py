"""CSV and TSV. Most TSV quotes nothing, so there a quote is text unless the file shows more."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from statistics import mode
from typing import Any

from nmt.corpus.formats.columns import label_of
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.corpus.formats.table import MAX_TITLE_ROWS, NUMBER, SAMPLED_ROWS, Row, Table
from nmt.errors import UserError
from nmt.text import File, read_lines

# In a tie the first wins, as the later ones are likelier to be part of a sentence.
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SAMPLED_TSV_LINES, _MAX_LINES_IN_A_ROW = 1000, 100


def read_csv(file: File, reading: Reading) -> Texts:
    separator = _separator(list(islice(read_lines(file), SAMPLED_ROWS)))
    if separator == "\t":
        return read_tsv(file, reading)
    return Table(str(file), _csv_rows(file, separator), reading, _SEPARATORS[separator]).pairs()


def read_tsv(file: File, reading: Reading) -> Texts:
    return Table(str(file), _tsv_rows(file), reading, "tab").pairs()


def has_csv_header(lines: list[str]) -> bool:
    """True if a row names two sides, which tells CSV from sentences that have commas."""
    for cells in _sampled_rows(lines[:MAX_TITLE_ROWS], _separator(lines[:SAMPLED_ROWS])):
        if sum(own.side is not None or own.is_surely_language for own in map(label_of, cells)) > 1:
            return True
    return False


def _separator(lines: list[str]) -> str:
    """Returns the separator that gives most rows the same width, or that Excel's `sep=` names."""
    if lines and (announced := re.fullmatch(r'"?sep=([;|,])"?', lines[0])):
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


def _parser(lines: Iterable[str], separator: str, skips_spaces: bool = True) -> Any:
    ended = (f"{line}\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=skips_spaces, strict=True)


def _csv_rows(file: File, separator: str) -> Iterator[Row]:
    rows, line, width = _parser(read_lines(file), separator), 1, 2
    first = next(iter(read_lines(file)), "")
    is_spaced = first.count(separator) == first.count(f"{separator} ") > 0  # as in `en, de`
    try:
        for cells in rows:
            if rows.line_num > line and _has_merged_rows(cells, separator, width, is_spaced):
                raise UserError(
                    f"{file}:{line}: a quote here is not closed until line {rows.line_num}, which "
                    'would merge these rows; put its cell in quotes, with each " inside it '
                    "doubled. If the cell does hold these lines, save the file as XLSX"
                )
            width = max(len(cells), 2) if cells else width
            cells = [sentence(cell, file, line) for cell in cells]
            if any(cells) and not (line == 1 and cells[0].startswith("sep=")):
                yield line, cells
            line = rows.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{file}:{line}: broken CSV ({error}); a cell that starts with a quote must end with "
            'one, and have each " inside it doubled'
        ) from None


def _has_merged_rows(cells: list[str], separator: str, width: int, is_spaced: bool) -> bool:
    """True if most lines of a cell look like rows. `width` is that of the row before."""
    if sum("\n" in cell for cell in cells) > 1:  # a text and its translation
        return False
    lines = [line for line in separator.join(cells).split("\n") if line.strip()]
    needed = max(min(width, len(cells)), 2) - 1
    # In prose, a comma or a semicolon comes before a space or inside a number.
    sign = re.escape(separator)
    border = rf"{sign}(?= *\S)" if is_spaced else rf"(?<!\d){sign}(?=\S)|{sign}(?=[^\s\d])"
    rows = sum(len(re.findall(border, line)) >= needed for line in lines)
    return rows > max(0.6 * len(lines), 1)


def _tsv_rows(file: File) -> Iterator[Row]:
    records = _tsv_records(file)
    head = list(islice(records, _SAMPLED_TSV_LINES))
    cells = [cell for _, cells, is_raw in head if is_raw for cell in cells if cell]
    is_export = _is_export(cells, row_count=sum(any(cells) for _, cells, _ in head))

    def unquoted(cell: str) -> str:
        is_quoted = (is_export or '""' in cell) and _QUOTED.fullmatch(cell)
        return cell[1:-1].replace('""', '"').strip() if is_quoted else cell

    for line, cells, is_raw in chain(head, records):
        yield line, [unquoted(cell) if is_raw and cell[:1] == '"' else cell for cell in cells]


def _tsv_records(file: File) -> Iterator[tuple[int, list[str], bool]]:
    """Yields each row's line and cells, and whether those still have their quotes.

    Quotes may hide tabs and line breaks only where that mends rows of the wrong width.
    """
    lines = read_lines(file)
    ahead = deque(islice(lines, _SAMPLED_TSV_LINES))
    width, number = _usual_width(list(ahead)), 1
    while (line := ahead.popleft() if ahead else next(lines, None)) is not None:
        cells = [cell.strip() for cell in line.split("\t")]
        if '"' in line and any(cell.startswith('"') and cell.count('"') % 2 for cell in cells):
            ahead.extend(islice(lines, max(_MAX_LINES_IN_A_ROW - len(ahead), 0)))
            spanned = [line, *islice(ahead, _MAX_LINES_IN_A_ROW - 1)]
            joined, count = _first_quoted_row(spanned)
            is_broken = any(own.count("\t") + 1 != width for own in spanned[:count])
            if is_broken and len(joined) == width:
                yield number, [sentence(cell, file, number) for cell in joined], False
                for _ in range(count - 1):
                    ahead.popleft()
                number += count
                continue
        yield number, cells, True
        number += 1


def _first_quoted_row(lines: list[str]) -> tuple[list[str], int]:
    """Returns its cells and its count of lines, or no cells if it is not quoted as CSV is."""
    rows = _parser(lines, "\t", skips_spaces=False)
    with suppress(csv.Error):
        return next(rows, []), rows.line_num
    return [], 0


def _usual_width(lines: list[str]) -> int:
    rows = (line.split("\t") for line in lines if "\t" in line)
    widths = [len(cells) for cells in rows if not any(cell.count('"') % 2 for cell in cells)]
    cells, _ = _first_quoted_row(lines)
    return mode(widths) if widths else max(len(cells), 2)


def _is_export(cells: list[str], row_count: int) -> bool:
    """True if every text is quoted, or, as Excel does it, just those with a comma or a quote."""
    plain = [cell for cell in cells if not _QUOTED.fullmatch(cell)]
    quoted = [cell[1:-1] for cell in cells if _QUOTED.fullmatch(cell)]
    if all(map(NUMBER.fullmatch, plain)):
        return row_count > 1
    needs_quotes = re.compile('[,"]').search
    return len(quoted) > 1 and all(map(needs_quotes, quoted)) and not any(map(needs_quotes, plain))
