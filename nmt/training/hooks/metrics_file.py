"""Writes `metrics.jsonl`, and beside it the times."""

import json
import os
from pathlib import Path

from nmt.checkpoints.clock import Clock
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.records import drop_records_after
from nmt.checkpoints.run_folder import METRICS_FILE
from nmt.training.run import Hook, Metrics, Run

_NOT_RECORDED = ("seconds", "source_tokens_per_second", "updates_per_second")


class MetricsFile(Hook):
    def __init__(self, folder: Path, start: Progress, began: float) -> None:
        drop_records_after(folder, start)
        self.path, self._clock = folder / METRICS_FILE, Clock(folder, began)

    def on_summary(self, run: Run, metrics: Metrics) -> None:
        self._append({key: value for key, value in metrics.items() if key not in _NOT_RECORDED})

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        self._append(metrics)

    def _append(self, record: Metrics) -> None:
        with open(self.path, "a") as file:
            print(json.dumps(record), file=file, flush=True)
            os.fsync(file.fileno())  # a checkpoint must not outlive the records that led to it
        self._clock.note(record["step"])
