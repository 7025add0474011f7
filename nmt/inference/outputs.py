"""Writes translations to a file or to standard output, and shows the progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from nmt.console import counter, log
from nmt.files import write_file
from nmt.text import STDIN, unreadable


@contextmanager
def line_writer(path: str) -> Iterator[Callable[[list[str]], None]]:
    """Yields a function that writes lines as UTF-8, whatever the locale, and at once."""
    try:
        output = nullcontext(sys.stdout.buffer) if path == STDIN else open(path, "wb")
    except OSError as error:
        raise unreadable(path, error) from None
    with output as file:

        def write(lines: list[str]) -> None:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.flush()

        yield write


def write_whole(path: str, content: bytes) -> None:
    """A file that is there stays until the new one is complete."""
    try:
        if path == STDIN:
            sys.stdout.buffer.write(content)
        elif Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout
            Path(path).write_bytes(content)
        else:
            write_file(Path(path).resolve(), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None


@contextmanager
def line_counter(log_time: bool, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields `add(count)`, for the lines that have been translated."""
    done, started = 0, time.perf_counter()
    with counter("Translated", "lines", total) as show:

        def add(count: int) -> None:
            nonlocal done
            done += count
            show(count)

        yield add
    if log_time:
        seconds = time.perf_counter() - started
        log.info(
            "Translated %d lines in %.2f s: %.4f s for each", done, seconds, seconds / (done or 1)
        )
