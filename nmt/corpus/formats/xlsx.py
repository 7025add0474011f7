"""Excel workbooks, streamed by openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

from nmt.console import warn
from nmt.corpus.formats.number_formats import shown_date, shown_number
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.corpus.formats.table import Number, Row, Table
from nmt.errors import UserError
from nmt.text import File, open_raw, reporting_damage

_ERRORS = {"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A"}
# Excel escapes only control characters and `_`. openpyxl undoes the latter in most cells, so its
# own `unescape` would turn the text `First_x0020_Name` into two words.
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")


def read(file: File, reading: Reading) -> Texts:
    """Beside other sheets, one without the header that we need is taken to hold notes."""
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and such, which it would lose
    with reporting_damage(file, "XLSX"), open_raw(file) as raw:
        archive = zipfile.ZipFile(raw)
        if any(b"<!ENTITY" in archive.open(name).read(4096) for name in archive.namelist()):
            raise UserError(f"{file}: its XML declares entities; save it again in Excel")
        workbook, tables = load_workbook(raw, read_only=True, data_only=True, keep_links=False), []
        for sheet in workbook.worksheets:
            place = f"{file}[{sheet.title}]"
            if sheet.sheet_state == "visible":
                tables.append(Table(place, _rows(sheet, place), reading))
        tables = [table for table in tables if table.sample]
        useful, faults = [], []
        for table in tables:
            try:
                if len(tables) > 1 and not table.header:
                    raise UserError(f"{table.place}: among several sheets, each needs a header")
                useful.append(table.pairs())
            except UserError as error:
                faults.append(error)
        if faults and not useful:
            raise type(faults[0])("\n".join(map(str, faults)))
        for fault in faults:
            warn(f"leaving out the sheet {fault}")
        for pairs in useful:
            yield from pairs


def _rows(sheet: Any, place: str) -> Iterator[Row]:
    """Yields the rows that have any text, from column A to their last text."""
    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the rows short
    for line, row in enumerate(sheet.iter_rows(), 1):
        cells = ["" if cell.value is None else _shown(cell, place, line) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _shown(cell: Any, place: str, line: int) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, (int, float)):
        return Number(sentence(shown_number(value, cell.number_format), place, line))
    if isinstance(value, (datetime, time)):
        return Number(sentence(shown_date(value, cell.number_format), place, line))
    text = "" if value in _ERRORS else _ESCAPE.sub(lambda code: chr(int(code[1], 16)), str(value))
    return sentence(text, place, line)
