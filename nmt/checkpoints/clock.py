"""A run's wall time, summed over its starts. It is apart from the metrics, which repeat exactly."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

CLOCK_FILE = "seconds.tsv"


class Clock:
    def __init__(self, folder: Path, began: float | None = None) -> None:
        self.path = folder / CLOCK_FILE
        started = began or psutil.Process().create_time()
        if self.path.exists():  # an earlier stage may have run in this process
            started = max(started, self.path.stat().st_mtime)
        self.zero = started - max(read_clock(folder).values(), default=0)

    def note(self, step: int) -> None:
        with open(self.path, "a") as file:
            file.write(f"{step}\t{time.time() - self.zero:.1f}\n")


def read_clock(folder: Path) -> dict[int, float]:
    """When each recorded step was last reached."""
    seconds = {}
    with suppress(FileNotFoundError):
        for line in (folder / CLOCK_FILE).read_text(errors="replace").splitlines():
            with suppress(ValueError):
                step, value = line.split("\t")
                seconds[int(step)] = float(value)
    return seconds
