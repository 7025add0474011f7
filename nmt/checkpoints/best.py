"""`best/` holds the best of the checkpoints that are still there, by today's metric and set."""

import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nmt.checkpoints.checkpoint import OPTIMIZER_FILE, Checkpoint, DamagedCheckpoint, read_progress
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.run_folder import BEST, RunFolder
from nmt.checkpoints.safekeeping import set_aside
from nmt.console import warn
from nmt.errors import UserError
from nmt.files import new_folder


class Best(NamedTuple):
    folder: RunFolder
    eval_set: str
    metric: str

    @property
    def path(self) -> Path:
        return self.folder.path / BEST

    def merits(self, progress: Progress) -> dict[int, float]:
        """Each evaluation's score, by step. Higher is better."""
        return progress.merits(self.eval_set, self.metric)

    def held(self, progress: Progress) -> float | None:
        """The score of what `best/` holds, if it is from the validation set that the run has."""
        with suppress(FileNotFoundError, KeyError, UserError):
            own = read_progress(self.path)
            if own.eval_data[self.eval_set] == progress.eval_data[self.eval_set]:
                return (self.merits(progress) | self.merits(own))[own.step]
        return None

    def make_way(self, reason: str, label: str = "earlier") -> None:
        """Renames `best/`, and says why."""
        if self.path.exists():
            warn(f"{self.path} {reason}; it is kept as {set_aside(self.path, label).name}")

    def mend(self, progress: Progress) -> None:
        """Replaces one that is damaged, or that a checkpoint beats since the metric changed."""
        path = self.path
        if not self.eval_set:  # or the run folder would mean it for ever
            self.make_way("cannot follow a run without a validation set")
        if path.exists():
            try:
                Checkpoint(path, for_training=(path / OPTIMIZER_FILE).exists())
            except DamagedCheckpoint as error:
                self.make_way(f"is damaged ({error.fault})", "damaged")
        merits, held = self.merits(progress), self.held(progress)
        to_beat = -math.inf if held is None else held
        better = [step for step in self.folder.steps() if merits.get(step, -math.inf) > to_beat]
        for step in sorted(better, key=lambda step: -merits[step]):
            with suppress(DamagedCheckpoint):
                source = Checkpoint(self.folder.checkpoint_path(step), for_training=True).path
                self.make_way(f"is not the best by {self.metric}")
                copy_checkpoint(source, path)
                warn(f"{path} is now a copy of {source.name}, the best kept by {self.metric}")
                return


def copy_checkpoint(source: Path, path: Path) -> None:
    with new_folder(path) as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True)
