"""Rows of cells, as in a spreadsheet: perhaps a title, perhaps a header, then the pairs."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import median
from typing import NamedTuple

from nmt.corpus.formats import columns
from nmt.corpus.formats.columns import NUMBER, Header
from nmt.corpus.formats.labels import label_of
from nmt.corpus.formats.reading import Reading, Texts
from nmt.corpus.languages import distance
from nmt.errors import UserError

_SAMPLED_ROWS, _MAX_TITLE_ROWS = 200, 10
_LONGEST_LABEL = 4  # words
_SENTENCE_CHARACTERS = 16


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """`separator` is the name of a text file's delimiter, such as `tab`. A sheet has none."""

    def __init__(
        self, place: str, rows: Iterator[Row], reading: Reading, separator: str | None = None
    ) -> None:
        self.place, self.reading, self.separator = place, reading, separator
        head = list(islice(rows, _SAMPLED_ROWS))
        filled = [row for row in head if any(row.cells)]
        line, self.header = self._find_header(filled)
        self._sample = [row for row in filled if row.line > line]
        self._rows = chain((row for row in head if row.line > line), rows)

    @property
    def is_empty(self) -> bool:
        return not self._sample

    def pairs(self) -> Texts:
        """Raises at once if the columns are unclear, before any pair is asked for."""
        if not self.header:
            chosen, width = self._by_position()
            return columns.pairs_of(self._cells(chosen, width), self.place, self.reading)
        header, reading = self.header, self.reading
        chosen, names = columns.choose(header, reading), list(header.names)
        is_by_name = any(isinstance(column, str) for column in reading.columns)
        if not is_by_name and not all(columns.by_language(header, reading.direction)):
            source, target = (names[index] if index < len(names) else "" for index in chosen[:2])
            reading.warn_once(
                tuple(names),
                f"{header.place}: taking this row for a header, "
                f"with {source!r} as the source and {target!r} as the target",
            )
        return columns.pairs_of(self._cells(chosen, len(names)), self.place, reading)

    def _find_header(self, rows: list[Row]) -> tuple[int, Header | None]:
        """Returns the header's line and the header, or 0 and None."""
        widest, previous = 0, 0
        for index, (line, cells) in enumerate(rows[:_MAX_TITLE_ROWS]):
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

    def _by_position(self) -> tuple[list[int], int]:
        """For a table without a header, returns the two columns and the width of a row."""
        line, first = self._sample[0] if self._sample else Row(1, [])
        given = self.reading.columns
        if given:
            names = [column for column in given if isinstance(column, str)]
            if names and self._sample:
                widest = max((row.cells for row in self._sample[:_MAX_TITLE_ROWS]), key=len)
                name = next((name for name in names if not columns.named(name, widest)), names[0])
                raise Header(self.place, widest, ()).unclear(f"no column is {name!r}")
            return [column - 1 if isinstance(column, int) else 0 for column in given], 0
        if not self.separator:  # a sheet's rows end with their last text
            first = max((cells for _, cells in self._sample), key=len, default=[])
        used = _used_columns(first, self._sample)
        if len(first) <= 2 or set(used) <= {0, 1} or (self.separator and not any(first[2:])):
            return [0, 1], 2
        texts = _text_columns(first, self._sample)
        if len(texts) == 2:
            return texts, max(used) + 1
        remedy = "choose the source and the target with data.columns: [1, 2]"
        if self.separator:
            remedy += f", or remove a stray {self.separator}"
        raise UserError(
            f"{self.place}:{line}: found {len(first)} columns and no header: "
            f"{Header('', first, ()).listed()}; {remedy}"
        )

    def _cells(self, chosen: list[int], width: int) -> Iterator[list[str]]:
        """Yields the chosen cells of each row."""
        names = self.header.names if self.header else []
        needed, first = max(chosen) + 1, chosen[0]
        is_strict = self.separator and not self.reading.columns
        for line, cells in self._rows:
            if len(cells) < needed:
                if self.separator and any(cells):
                    raise UserError(
                        f"{self.place}:{line}: expected {needed} columns separated by "
                        f"{self.separator}s, found {len(cells)}; each line needs a sentence, "
                        f"a {self.separator} and its translation"
                    )
                cells = cells + [""] * (needed - len(cells))
            elif is_strict and any(cells[width:]):
                raise UserError(
                    f"{self.place}:{line}: found {len(cells)} columns; remove the stray "
                    f"{self.separator}, or choose the source and the target with data.columns"
                )
            if cells[first] in names and sorted(cells) == sorted(names):  # files were joined
                if cells != names:
                    raise UserError(
                        f"{self.place}:{line}: the header comes again in another order; "
                        "put the parts in a folder, each in its own file"
                    )
                continue
            yield [cells[index] for index in chosen]


def _column(index: int, rows: Sequence[Row]) -> list[str]:
    return [cells[index] for _, cells in rows if index < len(cells) and cells[index]]


def _used_columns(names: Sequence[str], rows: Sequence[Row]) -> list[int]:
    return [index for index in range(len(names)) if _column(index, rows)]


def _text_columns(names: list[str], rows: Sequence[Row]) -> list[int]:
    """Returns the columns that hold text, or whose name gives a side or a language."""

    def is_text(index: int) -> bool:
        label, cells = label_of(names[index]), _column(index, rows)
        numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
        return numbers < 0.9 * len(cells) or label.side is not None or label.is_surely_language

    return list(filter(is_text, range(len(names))))


def _is_surely_header(header: Header, reading: Reading) -> bool:
    """True if the row names both sides."""
    given = [column for column in reading.columns if isinstance(column, str)]
    if given and all(columns.named(name, header.names) for name in given):
        return True
    if all(columns.by_language(header, reading.direction)) or all(columns.by_side(header)):
        return True
    languages = [
        label.spelling for label in map(label_of, header.names) if label.is_surely_language
    ]
    return any(distance(languages[0], other) is None for other in languages[1:])


def _is_likely_header(header: Header, below: list[Row], reading: Reading) -> bool:
    """True if the row has short names that stand out from the rows below, or names a language."""
    names = [name for name in header.names if name]
    if not below or any(len(n.split()) > _LONGEST_LABEL or n[-1] in ".!?…。" for n in names):
        return False
    numbers = set(_used_columns(header.names, below)) - set(header.texts)
    if any(header.names[i] and not NUMBER.fullmatch(header.names[i]) for i in numbers):
        return True  # a word heads a column of numbers
    labels = [label_of(name) for name in names]
    languages = [label.spelling for label in labels if label.language]
    if len(languages) == len(labels) == 2 and distance(*languages) is not None:
        return False  # German, Deutsch
    if len({name.casefold() for name in names}) == 1:
        return False
    if any(columns.by_language(header, reading.direction)):
        if any(label.is_surely_language for label in labels):
            return True
    if median(max(map(len, cells)) for _, cells in below) < _SENTENCE_CHARACTERS:
        return False
    if names == [str(number) for number in range(len(names))]:  # as pandas writes
        return True
    if any(label.is_generic for label in labels):
        if all(label.is_generic or label.side is not None for label in labels):
            return True
    return (
        all(label.is_code for label in labels)
        or any(label.is_surely_language and not label.is_code for label in labels)
        or any(label.spelling.lower() in ("en", "eng") for label in labels)
    )
