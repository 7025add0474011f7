"""Two files with a sentence on each line."""

from collections.abc import Iterator
from itertools import zip_longest

from nmt.compression import File
from nmt.console import warn
from nmt.errors import UserError
from nmt.text import file_name, read_lines


def read_aligned(source_path: File, target_path: File) -> Iterator[tuple[str, str]]:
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
