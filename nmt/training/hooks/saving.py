"""When a run saves, what it writes, and which checkpoints it keeps."""

import time
from collections.abc import Callable
from pathlib import Path

from nmt.checkpoints.checkpoint import write_checkpoint
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.run_folder import RunFolder
from nmt.checkpoints.safekeeping import rescue_strays
from nmt.console import log
from nmt.training.hooks.agreement import Agreement
from nmt.training.learner import Learner
from nmt.training.run import Hook, Run
from nmt.training.stage import Stage

DEFAULT_SECONDS = 1800


class Saving(Hook):
    def __init__(self, stage: Stage, agreement: Agreement) -> None:
        self.stage, self.agreement = stage, agreement
        self.saver = Saver(
            stage.folder, stage.learner, stage.progress, lambda: stage.clock, stage.meet
        )

    def between_updates(self, run: Run) -> None:
        if self.saver.is_due(self.stage.progress) or self.stage.is_over:
            self.agreement.check(run.step)
            self.save()

    def save(self) -> None:
        stage, before = self.stage, self.saver.saved
        self.saver.save(stage.progress)
        if self.saver.saved is not before:
            stage.tell("on_checkpoint", stage.folder.checkpoint_path(stage.progress.step))


class Saver:
    """All workers keep one, and decide alike. Only rank 0's writes."""

    def __init__(
        self,
        folder: RunFolder,
        learner: Learner,
        saved: Progress | None,
        clock: Callable[[], float] = time.monotonic,
        meet: Callable[[], object] = lambda: None,
    ) -> None:
        self.folder, self.learner, self.saved = folder, learner, saved
        self._clock, self._meet = clock, meet
        self.config = learner.plan.config.train
        self._saved_at = clock()

    def is_due(self, progress: Progress) -> bool:
        saved, step, interval = self.saved, progress.step, self.config.save_checkpoints_steps
        if saved and (saved.step, saved.is_evaluated) == (step, progress.is_evaluated):
            return False
        waited = self._clock() - self._saved_at
        is_late = waited >= (self.config.save_checkpoints_secs or DEFAULT_SECONDS)
        return is_late or step == 1 or bool(interval and step % interval == 0)

    def save(self, progress: Progress) -> None:
        if progress == self.saved or not progress.step:
            return
        if self.learner.team.leads:
            self.write(path := self.folder.checkpoint_path(progress.step), progress)
            steps, config = self.folder.steps(), self.config
            with self.learner.team.slow():
                kept = steps[-config.keep_checkpoint_max :] + config.steps_to_average(steps)
                self.folder.keep_only(kept)
            log.info("Saved %s", path)
        self._meet()  # none goes on, or leaves and so ends the job, before it is written
        self.saved, self._saved_at = progress, self._clock()

    def write(self, path: Path, progress: Progress) -> None:
        write_state(path, self.learner, progress)


def write_state(path: Path, learner: Learner, progress: Progress) -> None:
    plan = learner.plan
    state = plan.checkpoint_state(progress)
    with learner.team.slow():
        rescue_strays(path)
        tensors = learner.tensors()
        write_checkpoint(
            path, plan.config, plan.architecture or plan.layout.config, plan.codec, *tensors, state
        )
