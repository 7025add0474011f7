"""Rows of cells, as in a spreadsheet: perhaps a title, perhaps a header, then the pairs."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import median

from nmt.corpus.formats.columns import Header, label_of, pairs_of
from nmt.corpus.formats.reading import Reading, Texts
from nmt.corpus.languages import distance, is_usual_code
from nmt.errors import UserError

Row = tuple[int, list[str]]  # the line's number, and its cells

NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?%?")
SAMPLED_ROWS, MAX_TITLE_ROWS = 200, 10
_LONGEST_LABEL = 4  # words
_SENTENCE_CHARACTERS = 16


class Number(str):
    """A cell that holds a number or a date, whatever it looks like."""


class Table:
    """`separator` is the name of a text file's delimiter, such as `tab`. A sheet has none."""

    def __init__(
        self, place: str, rows: Iterator[Row], reading: Reading, separator: str = ""
    ) -> None:
        self.place, self.reading, self.separator = place, reading, separator
        head = list(islice(rows, SAMPLED_ROWS))
        filled = [(line, cells) for line, cells in head if any(cells)]
        top, self.header = self._find_header(filled)
        self.sample = [(line, cells) for line, cells in filled if line > top]
        self._rows = chain(((line, cells) for line, cells in head if line > top), rows)

    def pairs(self) -> Texts:
        """Raises at once if the columns are unclear, before any pair is asked for."""
        chosen, width = self._by_header(self.header) if self.header else self._by_position()
        return pairs_of(self._cells(chosen, width), self.place, self.reading)

    def _find_header(self, rows: list[Row]) -> tuple[int, Header | None]:
        """Returns the header's line and the header, or 0 and None."""
        widest, previous = 0, 0
        for index, (line, cells) in enumerate(rows[:MAX_TITLE_ROWS]):
            width, below = sum(map(bool, cells)), rows[index + 1 :]
            is_first = width > max(widest, 1)  # all above it is a title
            follows_gap = width > 1 and line > previous + 1
            if is_first or follows_gap:
                header = Header(f"{self.place}:{line}", cells, _text_columns(cells, below))
                if _is_surely_header(header, self.reading):
                    return line, header
                if is_first and widest < 2 and _is_likely_header(header, below, self.reading):
                    return line, header._replace(is_certain=False)
            widest, previous = max(widest, width), line
        return 0, None

    def _by_header(self, header: Header) -> tuple[list[int], int]:
        """Returns the chosen columns, and the width of a row."""
        chosen, names = header.choose(self.reading), header.names
        is_by_name = any(isinstance(column, str) for column in self.reading.columns)
        if not is_by_name and not all(header.by_language(self.reading.direction)):
            source, target = (names[index] if index < len(names) else "" for index in chosen[:2])
            sides = f"{source!r} as the source and {target!r} as the target"
            message = f"{header.place}: taking this row for a header, with {sides}"
            self.reading.warn_once(tuple(names), message)
        return chosen, len(names)

    def _by_position(self) -> tuple[list[int], int]:
        """Returns the same, for a table without a header."""
        line, first = self.sample[0] if self.sample else (1, [])
        widest = max((cells for _, cells in self.sample), key=len, default=[])
        if given := self.reading.columns:
            if self.sample and any(isinstance(column, str) for column in given):
                raise Header(self.place, widest).unclear(f"no header has {list(given)}")
            return [column - 1 if isinstance(column, int) else 0 for column in given], 0
        if not self.separator:  # a sheet's rows end with their last text
            first = widest
        used = [index for index in range(len(first)) if _column(index, self.sample)]
        if set(used) <= {0, 1} or (self.separator and not any(first[2:])):
            return [0, 1], 2
        texts = _text_columns(first, self.sample)
        if len(texts) != 2:
            fault = f"found {len(first)} columns and no header"
            raise Header(f"{self.place}:{line}", first).unclear(fault)
        return texts, max(used) + 1

    def _cells(self, chosen: list[int], width: int) -> Iterator[list[str]]:
        """Yields the chosen cells of each row."""
        names, separator = self.header.names if self.header else [], self.separator
        needed, first = max(chosen[:2]) + 1, chosen[0]
        is_strict = separator and not self.reading.columns
        for line, cells in self._rows:
            if len(cells) < needed:
                if separator and any(cells):
                    raise UserError(
                        f"{self.place}:{line}: expected {needed} columns separated by "
                        f"{separator}s, found {len(cells)}; add the missing side"
                    )
                cells = cells + [""] * (needed - len(cells))
            elif is_strict and any(cells[width:]):
                raise UserError(
                    f"{self.place}:{line}: found {len(cells)} columns; remove the stray "
                    f"{separator}, or choose the source and the target with data.columns"
                )
            if cells[first] not in names or sorted(cells) != sorted(names):
                yield [cells[index] if index < len(cells) else "" for index in chosen]
            elif cells != names:  # joined files repeat their header
                raise UserError(
                    f"{self.place}:{line}: the header comes again in another order; "
                    "put the parts in a folder, each in its own file"
                )


def _column(index: int, rows: Sequence[Row]) -> list[str]:
    return [cells[index] for _, cells in rows if index < len(cells) and cells[index]]


def _text_columns(names: list[str], rows: Sequence[Row]) -> list[int]:
    """Returns the columns that hold text, or whose name gives a side or a language."""
    found = []
    for index, label in enumerate(map(label_of, names)):
        cells = _column(index, rows)
        numbers = sum(isinstance(cell, Number) or bool(NUMBER.fullmatch(cell)) for cell in cells)
        if numbers < 0.9 * len(cells) or label.side is not None or label.is_surely_language:
            found.append(index)
    return found


def _is_surely_header(header: Header, reading: Reading) -> bool:
    """True if the row names both sides."""
    given = [column for column in reading.columns if isinstance(column, str)]
    if given and all(map(header.named, given)):
        return True
    if all(header.by_language(reading.direction)) or all(header.by_side()):
        return True
    languages = [own.spelling for own in map(label_of, header.names) if own.is_surely_language]
    return any(distance(languages[0], other) is None for other in languages[1:])


def _is_likely_header(header: Header, below: list[Row], reading: Reading) -> bool:
    """True if the row has short names that stand out from the rows below, or names a language."""
    names = [name for name in header.names if name]
    if not below or any(len(n.split()) > _LONGEST_LABEL or n[-1] in ".!?…。" for n in names):
        return False
    for index, name in enumerate(header.names):
        heads_numbers = index not in header.texts and _column(index, below)
        if heads_numbers and name and not NUMBER.fullmatch(name):
            return True
    labels = [label_of(name) for name in names]
    languages = [label.spelling for label in labels if label.language]
    if len(languages) == len(labels) == 2 and distance(*languages) is not None:
        return False  # German, Deutsch
    if len({name.casefold() for name in names}) == 1:
        return False
    if any(header.by_language(reading.direction)) and any(own.is_surely_language for own in labels):
        return True
    if median(max(map(len, cells)) for _, cells in below) < _SENTENCE_CHARACTERS:
        return False
    without_side = [label for label in labels if label.side is None]
    return (
        names == [str(number) for number in range(len(names))]  # as pandas writes
        or (bool(without_side) and all(label.is_generic for label in without_side))
        or all(is_usual_code(label.spelling) for label in labels)
        or any(label.is_surely_language and not is_usual_code(label.spelling) for label in labels)
        or any(label.spelling.lower() in ("en", "eng") for label in labels)
    )
