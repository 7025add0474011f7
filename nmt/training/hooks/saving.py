"""When a run saves, what it writes, and which checkpoints it keeps, `best/` among them."""

from dataclasses import replace
from pathlib import Path

from nmt.checkpoints.best import Best
from nmt.checkpoints.checkpoint import write_checkpoint
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.run_folder import RunFolder
from nmt.checkpoints.safekeeping import rescue_strays
from nmt.console import log
from nmt.training.hooks.agreement import Agreement
from nmt.training.learner import Learner
from nmt.training.run import Hook, Metrics, Run
from nmt.training.stage import Stage

_DEFAULT_SECONDS = 1800


class Saving(Hook):
    """All workers have one, and decide alike. Only rank 0's writes."""

    def __init__(self, stage: Stage, agreement: Agreement) -> None:
        self.stage, self.agreement = stage, agreement
        self._saved, self._saved_at = stage.progress, stage.clock

    def between_updates(self, run: Run) -> None:
        if self._is_due() or self.stage.is_over:
            self.agreement.check(run.step)
            self.save()

    def save(self) -> None:
        stage, progress = self.stage, self.stage.progress
        if progress == self._saved or not progress.step:
            return
        if stage.team.leads:
            save_checkpoint(stage.folder, stage.learner, progress)
        stage.synchronize()  # a worker that left before it is written would end the job
        self._saved, self._saved_at = progress, stage.clock
        stage.tell("on_checkpoint", stage.folder.checkpoint_path(progress.step))

    def _is_due(self) -> bool:
        progress, train = self.stage.progress, self.stage.plan.config.train
        if (progress.step, progress.is_evaluated) == (self._saved.step, self._saved.is_evaluated):
            return False
        waited, interval = self.stage.clock - self._saved_at, train.save_checkpoints_steps
        is_late = waited >= (train.save_checkpoints_secs or _DEFAULT_SECONDS)
        return is_late or progress.step == 1 or bool(interval and progress.step % interval == 0)


def save_checkpoint(folder: RunFolder, learner: Learner, progress: Progress) -> None:
    """Writes the step's checkpoint, and removes those that are no longer needed."""
    path, train = folder.checkpoint_path(progress.step), learner.plan.config.train
    _write_state(path, learner, progress)
    steps = folder.steps()
    with learner.team.slow():
        folder.keep_only(steps[-train.keep_checkpoint_max :] + train.steps_to_average(steps))
    log.info("Saved %s", path)


def _write_state(path: Path, learner: Learner, progress: Progress) -> None:
    plan = learner.plan
    state = plan.checkpoint_state(progress)
    codec = replace(plan.codec, calibrations=progress.calibrations)
    with learner.team.slow():
        rescue_strays(path)
        write_checkpoint(path, plan.config, plan.architecture, codec, *learner.tensors(), state)


class KeepingBest(Hook):
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.best = Best(stage.folder, stage.plan.best_set, stage.plan.config.eval.metric)

    def on_evaluation(self, run: Run, metrics: Metrics) -> None:
        stage, best = self.stage, self.best
        if metrics["eval_set"] != best.eval_set:
            return
        held = best.held(stage.progress)
        if held is None:
            best.make_way(f"has no {best.metric} on today's {best.eval_set} set")
        if held is None or best.merits(stage.progress)[run.step] > held:
            _write_state(best.path, stage.learner, stage.progress)
