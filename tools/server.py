"""Starts `nmt-main serve` on a free port, for tests and benchmarks."""

import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class Server(NamedTuple):
    url: str
    log: Path
    process: subprocess.Popen[bytes]


@contextmanager
def running(command: Sequence[str | Path], log: Path, **options: Any) -> Iterator[Server]:
    with open(log, "wb") as file:
        process = subprocess.Popen([*command, "--port", "0"], stdout=file, stderr=file, **options)
    try:
        while not (url := re.search(r"(http://127\.0\.0\.1:\d+) ", log.read_text())):
            if process.poll() is not None:
                raise RuntimeError(f"the server ended:\n{log.read_text()}")
            time.sleep(0.05)
        yield Server(url[1], log, process)
    finally:
        process.terminate()
        process.wait()
