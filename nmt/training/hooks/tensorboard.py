"""Writes TensorBoard's events."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import tensorflow as tf

from nmt.evaluation.scoring import eval_folder, from_record
from nmt.planning.plan import Plan
from nmt.training.run import Hook, Metrics, Run

_TAGS = {
    "words_per_sec/source": "source_tokens_per_second",
    "words_per_sec/target": "target_tokens_per_second",
    "steps_per_sec": "updates_per_second",
    "global_step/sec": "updates_per_second",
}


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
