"""When a run diverges. Weights can be finite and still ruined, so the checkpoints are tried."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmt.batching.updates import Cursor
from nmt.checkpoints.best import copy_checkpoint
from nmt.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint
from nmt.checkpoints.run_folder import BEST, RunFolder
from nmt.checkpoints.safekeeping import set_aside
from nmt.console import warn
from nmt.errors import RunError
from nmt.model.transformer import Transformer
from nmt.planning.plan import Plan
from nmt.training.stage import Stage

_TRIED_ROWS = 4
_WORSE_THAN_CHANCE = 20  # in loss per token; no untrained model is
_LOWEST_FACTOR, _LOWEST_MARGIN = 1.5, 1  # how far a good checkpoint may be above the lowest loss


class _Trial(NamedTuple):
    path: Path
    step: int
    loss: float  # per token, on the run's first rows


def stop_if_hopeless(stage: Stage) -> None:
    failures = stage.progress.skipped_in_a_row
    reason = f"{failures} updates in a row were not finite (train.max_skipped_updates)"

    def stop() -> None:
        raise RunError(go_back(stage.plan, stage.folder, reason) if stage.team.leads else reason)

    if failures >= stage.plan.config.train.max_skipped_updates:
        stage.team.together(stop)


def go_back(plan: Plan, folder: RunFolder, reason: str) -> str:
    """Sets ruined checkpoints aside, so that a resume finds a good one. Returns a message."""
    best = folder.path / BEST
    paths = [best, *map(folder.checkpoint_path, folder.steps())]
    trials = [trial for path in paths if (trial := _trial(plan, path))]
    chance = math.log(plan.layout.target_vocabulary_size)
    lowest = min((trial.loss for trial in trials), default=0)
    limit = min(chance + _WORSE_THAN_CHANCE, _LOWEST_FACTOR * lowest + _LOWEST_MARGIN)
    good = {trial.step: trial.path for trial in trials if trial.step and trial.loss <= limit}
    last = max(good, default=0)
    only_best_has_it = good.get(last) == best
    for step in folder.steps():
        if step > last or (step == last and only_best_has_it):
            path = folder.checkpoint_path(step)
            warn(f"{path} no longer translates; it is kept as {set_aside(path, 'ruined').name}")
    if only_best_has_it:
        copy_checkpoint(best, folder.checkpoint_path(last))
    return f"{reason}. {describe_last_checkpoint(folder)}; lower the rate or clip, and run again"


def describe_last_checkpoint(folder: RunFolder) -> str:
    steps = folder.steps()
    if not steps:
        return "There is no good checkpoint"
    return f"The last good checkpoint is {folder.checkpoint_path(max(steps))}"


def _trial(plan: Plan, path: Path) -> _Trial | None:
    try:
        checkpoint = Checkpoint(path, for_training=True)
    except DamagedCheckpoint:
        return None
    rows = next(plan.stream.updates(Cursor())).take(slice(_TRIED_ROWS)).batch()
    log_probs = Transformer(plan.layout, checkpoint.training_weight).log_probs(rows).numpy()
    loss = -float(log_probs[rows.target_segments > 0].mean(dtype=np.float64))
    return _Trial(path, checkpoint.step, loss if math.isfinite(loss) else math.inf)
