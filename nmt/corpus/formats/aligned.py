"""Two files with a sentence on each line."""

from collections.abc import Iterator
from itertools import zip_longest

from nmt.console import warn
from nmt.errors import UserError
from nmt.text import File, file_name, read_lines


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
        warn(f"{message}. Blank lines even them out; unless they are meant, a line is missing")
