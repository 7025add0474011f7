"""Messages and progress, on standard error: live on a terminal, plain lines in a log."""

import io
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

log = logging.getLogger("nmt")
_SECONDS_BETWEEN_LINES = 10
_warned: dict[Any, Any] = {}  # Python's record of the warnings shown; each call clears it


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = {"WARNING": "warning: ", "CRITICAL": "error: "}.get(record.levelname, "")
        # Looked up each time: a live progress bar replaces sys.stderr.
        # The newline goes in the same write, or workers' lines could run together.
        print(f"{label}{record.getMessage()}\n", end="", file=sys.stderr, flush=True)


def configure(level: str) -> None:
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(level)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the plan must print in an ASCII locale too
        sys.stdout.reconfigure(errors="backslashreplace")
    seen: set[str] = set()
    _warned.clear()

    def show_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            log.warning("%s", message)

    warnings.showwarning = show_once


@contextmanager
def default_logging() -> Iterator[None]:
    """For a library call: shows the plan and the progress, unless the caller has set up logging."""
    _warned.clear()
    with ExitStack() as undo:
        if not log.hasHandlers():
            handler = _Handler()
            log.addHandler(handler)
            undo.callback(log.removeHandler, handler)
            undo.callback(log.setLevel, log.level)
            log.setLevel(log.level or logging.INFO)
        yield


def warn(message: str) -> None:
    warnings.warn_explicit(message, UserWarning, "nmt", 0, registry=_warned)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as `1 worker` or `2 workers`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def is_live() -> bool:
    return sys.stderr.isatty() and log.isEnabledFor(logging.INFO)


@contextmanager
def progress_bar(total: float | None) -> Iterator[Callable[[float, str], None]]:
    """Yields `show(done, text)`, which draws on a terminal and does nothing elsewhere."""
    if not is_live():
        yield lambda done, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = BarColumn(bar_width=12), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextmanager
def counter(
    activity: str, unit: str = "pairs", total: int | None = None
) -> Iterator[Callable[[int], None]]:
    """Yields `add(count)` for work of known or unknown length."""
    done, last_line = 0, time.monotonic()
    with progress_bar(total) as show:

        def add(count: int) -> None:
            nonlocal done, last_line
            done += count
            text = f"{activity}: {done:,}{f' of {total:,}' if total else ''} {unit}"
            show(done, text)
            if not is_live() and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                log.info("%s", text)

        yield add
