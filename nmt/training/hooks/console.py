"""What a run says as it goes: a progress bar on a terminal, and lines in a log."""

from contextlib import ExitStack
from datetime import timedelta

from nmt.console import is_live, log, progress_bar
from nmt.evaluation.scoring import from_record
from nmt.planning.plan import Plan
from nmt.training.run import Hook, Metrics, Run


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
