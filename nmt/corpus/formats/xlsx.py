"""Excel workbooks, read by python-calamine."""

from collections.abc import Iterator
from typing import Any

from nmt.console import warn
from nmt.corpus.formats.binary import open_zip
from nmt.corpus.formats.reading import Reading, Texts, sentence
from nmt.corpus.formats.table import Row, Table
from nmt.errors import UserError
from nmt.text import File, open_raw, reporting_damage

# calamine empties a cell with an error, but not one into which the error was pasted as text.
_ERRORS = {"#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#N/A"}


def read(file: File, reading: Reading) -> Texts:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with reporting_damage(file, "XLSX"), open_raw(file) as raw:
        open_zip(file, raw)  # refuses one that expands too much
        raw.seek(0)
        workbook = CalamineWorkbook.from_filelike(raw)
        tables = []
        for sheet in workbook.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                place = f"{file}[{sheet.name}]"
                tables.append(Table(place, _rows(workbook, sheet.name, place), reading))
        for pairs in _useful_sheets([table for table in tables if not table.is_empty]):
            yield from pairs


def _useful_sheets(tables: list[Table]) -> list[Texts]:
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


def _rows(workbook: Any, name: str, place: str) -> Iterator[Row]:
    """Yields the rows that have any text, from column A to their last text."""
    from python_calamine import CalamineError

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    except CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        raise UserError(
            f"{place}: its filled cells span over 100,000,000 cells; "
            "delete the stray ones far below or to the right of the table"
        ) from None
    if sheet.start is None:
        return
    _, first_column = sheet.start  # calamine gives the empty rows above, but not these columns
    for line, values in enumerate(sheet.iter_rows(), 1):
        if values.count("") == len(values):
            continue
        cells = [""] * first_column + [sentence(_shown(value), place, line) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def _shown(value: object) -> str:
    """Returns a cell's text. calamine gives a number's value, but not its format."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        is_exact = value.is_integer() and abs(value) < 1e16
        return str(int(value)) if is_exact else f"{value:.15g}"
    return "" if value in _ERRORS else str(value)
