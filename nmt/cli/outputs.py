"""Where the verbs that translate write, and how they show their progress."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nmt.console import counter, log
from nmt.files import write_file
from nmt.text import STDIN, unreadable


@contextmanager
def line_writer(path: str | None) -> Iterator[Callable[[list[str]], None]]:
    """Yields a function that writes lines as UTF-8, whatever the locale, and at once."""
    with ExitStack() as stack:
        try:
            is_file = path and path != STDIN
            file = stack.enter_context(open(str(path), "wb")) if is_file else sys.stdout.buffer
        except OSError as error:
            raise unreadable(str(path), error) from None

        def write(lines: list[str]) -> None:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.flush()

        yield write


def write_whole(path: str | None, content: bytes) -> None:
    """A file that is there stays until the new one is complete."""
    try:
        if not path or path == STDIN:
            sys.stdout.buffer.write(content)
        elif Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout
            Path(path).write_bytes(content)
        else:
            write_file(Path(path).resolve(), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise unreadable(str(path), error) from None


@contextmanager
def translated_lines(flags: Namespace, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields `add(count)`, and times the work for `--log_prediction_time`."""
    done, started = 0, time.perf_counter()
    with counter("Translated", "lines", total) as show:

        def add(count: int) -> None:
            nonlocal done
            done += count
            show(count)

        yield add
    if flags.log_prediction_time:
        seconds = time.perf_counter() - started
        log.info(
            "Translated %d lines in %.2f s: %.4f s for each", done, seconds, seconds / (done or 1)
        )
