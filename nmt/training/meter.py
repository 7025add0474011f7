"""Turns each update's result into the metrics that hooks get."""

from collections import defaultdict

from nmt.checkpoints.progress import Progress
from nmt.optim.result import Result
from nmt.training.learner import Learner
from nmt.training.objective import loss_per_token
from nmt.training.run import Metrics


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
