"""Two files with a sentence on each line."""

import math
import os
from collections.abc import Iterator
from itertools import islice, zip_longest
from statistics import median

from nmt.console import warn
from nmt.errors import UserError
from nmt.text import File, file_name, read_lines

# In standard deviations. The first is for any stretch of lines, of which a corpus has many.
_SURE, _SURE_AT_THE_END = 6, 3


def read_aligned(source_path: File, target_path: File) -> Iterator[tuple[str, str]]:
    """Blank lines at the end do not count, unless they make the files equally long."""
    lines = zip_longest(read_lines(source_path), read_lines(target_path), fillvalue=None)
    source_lines = target_lines = 0
    source_end = target_end = 0  # the last line that is not blank
    for number, (source, target) in enumerate(lines, 1):
        if source is not None:
            source, source_lines = source.strip(), number
        if target is not None:
            target, target_lines = target.strip(), number
        if source:
            source_end = number
        if target:
            target_end = number
        if source is not None and target is not None:
            yield source, target
    if source_end != target_end:
        message = (
            f"{file_name(source_path)} has {source_end:,} lines and {file_name(target_path)} "
            f"has {target_end:,}; line N of one must translate line N of the other"
        )
        if source_lines != target_lines:
            raise UserError(message)
        paths = (
            (source_path, target_path) if source_end > target_end else (target_path, source_path)
        )
        # Pipes cannot be read again. Lines go missing one by one, or all in one place.
        if all(not isinstance(path, str) or os.path.isfile(path) for path in paths):
            starts = [_start_of_shift(*paths, by=by) for by in {1, abs(source_end - target_end)}]
            if start := min(filter(None, starts), default=None):
                raise UserError(
                    f"{message}. The sentences' lengths show a shift from about line {start:,}; "
                    f"add what {file_name(paths[1])} lacks there"
                )
        warn(f"{message}. Blank lines even them out; unless they are meant, a line is missing")


def _start_of_shift(longer: File, shorter: File, by: int) -> int | None:
    """Returns the line from which `shorter` matches `longer`'s lengths better `by` lines later.

    It is Page's CUSUM test: the gains are summed, and the sum begins anew whenever it falls to 0.
    """

    def lengths(path: File) -> Iterator[float]:
        return (math.log(len(line.strip()) + 1) for line in read_lines(path))

    usual = [median([*islice(filter(None, lengths(p)), 1000)] or [0]) for p in (longer, shorter)]
    start, total, squares = 1, 0.0, 0.0
    rows = zip(lengths(shorter), lengths(longer), islice(lengths(longer), by, None), strict=False)
    for number, (own, level, later) in enumerate(rows, 1):
        expected = own + usual[0] - usual[1]
        gain = min(abs(level - expected), 1) - min(abs(later - expected), 1) if own else 0
        total, squares = total + gain, squares + gain**2
        if total <= 0:
            start, total, squares = number + 1, 0.0, 0.0
        elif total > _SURE * math.sqrt(squares):
            return start
    return start if total > _SURE_AT_THE_END * math.sqrt(squares) else None
