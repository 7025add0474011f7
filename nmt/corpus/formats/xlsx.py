"""Excel workbooks, read by openpyxl."""

import warnings
import zipfile
from array import array
from collections.abc import Iterator
from datetime import datetime, time
from tempfile import TemporaryFile
from typing import IO, Any

from nmt.compression import File, blaming, open_stored, open_zip
from nmt.console import warn
from nmt.corpus.formats import xml
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.corpus.formats.table import Row, Table
from nmt.errors import UserError

_MOST_ROWS = 2**20  # Excel's own limit


def read(file: File, reading: Reading) -> Texts:
    with blaming(file, "XLSX"), open_stored(file) as stored, TemporaryFile() as scratch:
        tables = []
        for sheet in _open_workbook(file, stored, scratch).worksheets:
            place = f"{file}[{sheet.title}]"
            if sheet.sheet_state == "visible":
                tables.append(Table(place, _rows(sheet, place), reading))
        for pairs in _of_useful_sheets([table for table in tables if not table.is_empty]):
            yield from pairs


def _open_workbook(file: File, stored: IO[bytes], scratch: IO[bytes]) -> Any:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS

    archive = open_zip(file, stored)
    for name in archive.namelist():
        if name.endswith((".xml", ".rels")):
            xml.check_limits(zipfile.Path(archive, name))

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            if part := self.package.find(SHARED_STRINGS):
                self.shared_strings = _Strings(zipfile.Path(archive, part.PartName[1:]), scratch)

    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and such, which it would lose
    reader = Reader(stored, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


class _Strings:
    """A workbook has all its text in one table, which openpyxl would hold in memory."""

    def __init__(self, table: File, scratch: IO[bytes]) -> None:
        self._scratch, self._ends = scratch, array("q", [0])
        for item, _, _ in xml.units(table, ["si"]):
            runs = item.findall("t") + item.findall("r/t")  # not the readings above Japanese
            size = scratch.write("".join(run.text or "" for run in runs).encode())
            self._ends.append(self._ends[-1] + size)

    def __getitem__(self, index: int) -> str:
        self._scratch.seek(start := self._ends[index])
        return self._scratch.read(self._ends[index + 1] - start).decode()


def _of_useful_sheets(tables: list[Table]) -> list[Texts]:
    """Beside other sheets, one without the header that we need is taken to hold notes."""
    if len(tables) < 2:
        return [table.pairs() for table in tables]
    useful, faults = [], []
    for table in tables:
        try:
            if not table.header:
                raise UserError(f"{table.place}: among several sheets, each needs a header")
            useful.append(table.pairs())
        except UserError as error:
            faults.append(error)
    if not useful:
        raise type(faults[0])("\n".join(map(str, faults)))
    for fault in faults:
        warn(f"leaving out the sheet {fault}")
    return useful


def _rows(sheet: Any, place: str) -> Iterator[Row]:
    from openpyxl.cell.cell import ERROR_CODES
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs state a wrong size, which would cut the rows short
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > _MOST_ROWS:
            raise UserError(f"{place}: a sheet has at most {_MOST_ROWS:,} rows; save it again")
        texts = ("" if value in ERROR_CODES else _shown(value) for value in values)
        cells = [text and sentence(unescape(text), place, line) for text in texts]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line, cells


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return "" if value is None else str(value)
