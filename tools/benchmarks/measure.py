"""Runs a command, and prints tables."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    lines: list[tuple[float, str]]  # its output, each line with the second at which it came
    seconds: float
    cores: float  # CPU time over wall time
    peak: int  # resident bytes

    def first(self, text: str) -> tuple[float, str]:
        return next(entry for entry in self.lines if text in entry[1])


def measure(command: Sequence[str | Path], folder: Path, **environment: str) -> Process:
    started = time.perf_counter()
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        lines = [(time.perf_counter() - started, line) for line in process.stdout or ()]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n" + "".join(line for _, line in lines[-20:]))
    seconds = time.perf_counter() - started
    return Process(
        lines, seconds, (usage.ru_utime + usage.ru_stime) / seconds, usage.ru_maxrss * 1024
    )


def spread(values: Sequence[float]) -> str:
    """The median, with the range."""
    return f"{statistics.median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f}"


def header(*cells: str) -> None:
    row(*cells)
    print("|-" * len(cells) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
