"""`metrics.jsonl`. People and other tools write in it too, so a line may not be a record."""

import json
from pathlib import Path
from typing import Any

from nmt.checkpoints.progress import Progress
from nmt.checkpoints.run_folder import METRICS_FILE
from nmt.files import write_file

Record = dict[str, Any]


def read_records(folder: Path) -> list[Record]:
    return list(filter(None, map(_record, _lines(folder))))


def drop_records_after(folder: Path, progress: Progress) -> None:
    """Drops what a resume will write again, and a record that a crash cut short."""
    lines = _lines(folder)
    kept = [line.removesuffix(b"\n") + b"\n" for line in lines if _stays(line, progress)]
    if kept != lines:
        write_file(folder / METRICS_FILE, b"".join(kept))


def _stays(line: bytes, progress: Progress) -> bool:
    record = _record(line)
    if record is None:
        is_ours = b'{"step"'.startswith(line[:7].rstrip(b"\0"))
        return line.endswith(b"\n") or not is_ours
    if record["step"] == progress.step and "eval_set" in record:
        return progress.is_evaluated
    return bool(record["step"] <= progress.step)


def _lines(folder: Path) -> list[bytes]:
    try:
        with open(folder / METRICS_FILE, "rb") as file:
            return file.readlines()
    except FileNotFoundError:
        return []


def _record(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) and type(record.get("step")) is int else None
