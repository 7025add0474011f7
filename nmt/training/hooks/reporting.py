"""An update's metrics, and where they go: the console, `metrics.jsonl` and TensorBoard."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import tensorflow as tf

from nmt.checkpoints.clock import Clock
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.records import drop_records_after
from nmt.checkpoints.run_folder import METRICS_FILE
from nmt.console import is_live, log, progress_bar
from nmt.evaluation.scoring import eval_folder, from_record
from nmt.optim.result import Result
from nmt.planning.plan import Plan
from nmt.training.learner import Learner
from nmt.training.objective import loss_per_token
from nmt.training.run import Hook, Metrics, Run

_NOT_RECORDED = ("seconds", "source_tokens_per_second", "updates_per_second")
_TAGS = {
    "words_per_sec/source": "source_tokens_per_second",
    "words_per_sec/target": "target_tokens_per_second",
    "steps_per_sec": "updates_per_second",
    "global_step/sec": "updates_per_second",
}


class Meter:
    """Speeds are those since the last summary, without the time of evaluating and saving."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self._is_first = learner, True
        self._totals = defaultdict[str, float](float)

    def measure(
        self, progress: Progress, result: Result, seconds: float, is_summary: bool
    ) -> Metrics:
        """Returns the metrics of the learner's last update, which took `seconds`."""
        plan, update, totals = self.learner.plan, self.learner.last_update, self._totals
        totals["updates"] += 1
        totals["source"] += update.tokens("source")
        totals["target"] += update.tokens("target")
        totals["seconds"] += seconds
        totals["reduction_seconds"] += self.learner.reduction_seconds
        metrics = {
            "step": progress.step,
            "loss": loss_per_token(float(result.loss), update, plan.config.params),
            "learning_rate": float(result.learning_rate),
            "gradient_norm": float(result.gradient_norm),
            "target_tokens": update.tokens("target"),
            "target_tokens_per_second": round(totals["target"] / totals["seconds"], 1),
            "passes": round(update.passes, 4),
            "skipped_updates": progress.skipped,
            "seconds": seconds,
            "source_tokens_per_second": round(totals["source"] / totals["seconds"], 1),
            "updates_per_second": totals["updates"] / totals["seconds"],
        }
        if len(plan.stage_schedule.stages) > 1:
            metrics["stage"] = plan.stage_schedule.number + 1
        if plan.config.train.precision == "float16":
            metrics["loss_scale"] = float(result.loss_scale)
        if plan.workers > 1:
            metrics["reduction_share"] = round(totals["reduction_seconds"] / totals["seconds"], 4)
        if plan.backups:
            metrics["late_gradients"] = progress.late
        if is_summary or self._is_first:  # the first update's time is mostly the compiler's
            totals.clear()
        self._is_first = False
        return metrics


class Console(Hook):
    def __init__(self, plan: Plan, resources: ExitStack) -> None:
        self.last_step, self._has_shown_signatures = plan.last_step, False
        self._updates, self._seconds = -1, 0.0  # without the first, which is mostly compiling
        self._show = resources.enter_context(progress_bar(plan.last_step))
        self._show(plan.start.step, "compiling")

    def on_update(self, run: Run, metrics: Metrics) -> None:
        self._updates += 1
        if self._updates:
            self._seconds += metrics["seconds"]
        self._show(metrics["step"], self._text(metrics))

    def on_summary(self, run: Run, metrics: Metrics) -> None:
        if not is_live():
            log.info("%s", self._text(metrics))

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        evaluation = from_record(metrics)
        step, name = f"{metrics['step']:,}", metrics["eval_set"]
        log.info("Evaluation of step %s on %s: %s", step, name, evaluation)
        if not self._has_shown_signatures:
            for scorer, signature in evaluation.signatures.items():
                log.info("  %s: %s", scorer, signature)
        self._has_shown_signatures = True

    def _text(self, metrics: Metrics) -> str:
        step, last = metrics["step"], self.last_step
        text = f"step {step:,}" + (f"/{last:,}" if last else "")
        text += f"  loss {metrics['loss']:.3f}  rate {metrics['learning_rate']:.2e}"
        text += f"  {metrics['target_tokens_per_second']:,.0f} tok/s"
        if last and self._seconds:
            left = max(last - step, 0) * self._seconds / self._updates
            text += f"  {timedelta(seconds=round(left))} left"
        return text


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


class TensorBoard(Hook):
    def __init__(self, plan: Plan, folder: Path, resources: ExitStack) -> None:
        self.folder, self._resources = folder, resources
        self._tags = _TAGS | ({"loss": "loss"} if "loss" in plan.config.params.summaries else {})
        self._writers: dict[Path, Any] = {}

    @contextmanager
    def recording(self, wanted: bool) -> Iterator[None]:
        """Lets the optimizer write its summaries, which cost nothing unless `wanted`."""
        with self._writer(self.folder).as_default(), tf.summary.record_if(wanted):
            yield

    def on_summary(self, run: Run, metrics: Metrics) -> None:
        scalars = {tag: metrics[key] for tag, key in self._tags.items()}
        scalars |= {f"corpus_{k}": v for k, v in metrics.items() if k.startswith("loss/")}
        self._write(self.folder, metrics["step"], scalars)

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        scalars = {f"metrics/{key}": value for key, value in from_record(metrics).metrics.items()}
        self._write(eval_folder(self.folder, metrics["eval_set"]), metrics["step"], scalars)

    def _write(self, folder: Path, step: int, scalars: dict[str, float]) -> None:
        with _as_os_error(), self._writer(folder).as_default():
            for tag, value in scalars.items():
                tf.summary.scalar(tag, value, step)
            self._writer(folder).flush()

    def _writer(self, folder: Path) -> Any:
        if folder not in self._writers:
            # It writes only when flushed: a full disk inside an update would look like full memory.
            with _as_os_error():
                writer = tf.summary.create_file_writer(
                    str(folder), max_queue=2**30, flush_millis=2**30
                )
            self._writers[folder] = writer
            self._resources.callback(_close, writer)
        return self._writers[folder]


def _close(writer: Any) -> None:
    with suppress(tf.errors.OpError):  # all was flushed, or has failed and been reported
        writer.close()


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(error.message.splitlines()[0].rsplit("; ", 1)[-1]) from None
