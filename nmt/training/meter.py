"""Turns each update's result into the metrics that hooks get."""

from nmt.batching.planned_update import PlannedUpdate
from nmt.batching.updates import Update
from nmt.checkpoints.progress import Progress
from nmt.optim.train_op import Result
from nmt.planning.plan import Plan
from nmt.training.run import Metrics


class Speed:
    """Work per second of training, which leaves out evaluating and saving."""

    def __init__(self) -> None:
        self.seconds = self.reduction_seconds = 0.0
        self.counts = {"steps": 0, "source": 0, "target": 0}

    def add(
        self, update: Update | PlannedUpdate, seconds: float, reduction_seconds: float = 0
    ) -> None:
        self.seconds += seconds
        self.reduction_seconds += reduction_seconds
        self.counts["steps"] += 1
        for side in ("source", "target"):
            self.counts[side] += update.tokens(side)

    def of(self, name: str) -> float:
        return self.counts[name] / self.seconds


class Meter:
    """Speeds are those since the last summary. The first update's is mostly the compiler's."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self._speed, self._is_first = plan, Speed(), True

    def measure(
        self,
        progress: Progress,
        update: Update | PlannedUpdate,
        result: Result,
        loss: float,
        seconds: float,
        is_summary: bool,
        reduction_seconds: float = 0,
    ) -> Metrics:
        speed = self._speed
        speed.add(update, seconds, reduction_seconds)
        if is_summary or self._is_first:
            self._speed, self._is_first = Speed(), False
        metrics = {
            "step": progress.step,
            "loss": loss,
            "learning_rate": float(result.learning_rate),
            "gradient_norm": float(result.gradient_norm),
            "target_tokens": update.tokens("target"),
            "target_tokens_per_second": round(speed.of("target"), 1),
            "passes": round(update.passes, 4),
            "skipped_updates": progress.skipped,
            "seconds": seconds,
            "source_tokens_per_second": round(speed.of("source"), 1),
            "updates_per_second": speed.of("steps"),
        }
        if len(self.plan.stage_schedule.stages) > 1:
            metrics["stage"] = self.plan.stage_schedule.number + 1
        if self.plan.config.train.precision == "float16":
            metrics["loss_scale"] = float(result.loss_scale)
        if self.plan.workers > 1:
            metrics["reduction_share"] = round(speed.reduction_seconds / speed.seconds, 4)
        if self.plan.backups:
            metrics["late_gradients"] = progress.late
        return metrics
