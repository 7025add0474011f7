"""When a run diverges. Weights can be finite and still ruined, so the checkpoints are tried."""

import math
from pathlib import Path

import numpy as np

from nmt.batching.updates import Cursor
from nmt.checkpoints.best import BEST, copy_checkpoint
from nmt.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint
from nmt.checkpoints.run_folder import RunFolder
from nmt.checkpoints.safekeeping import set_aside
from nmt.console import warn
from nmt.errors import RunError
from nmt.model.transformer import Transformer
from nmt.planning.plan import Plan
from nmt.training.stage import Stage

_TRIED_ROWS = 4
_WORSE_THAN_CHANCE = 20  # in loss per token; no untrained model is
_WORSE_THAN_EARLIER = 1.5, 1  # a factor on the lowest loss of any checkpoint, and a margin


def stop_if_hopeless(stage: Stage) -> None:
    failures = stage.progress.skipped_in_a_row
    reason = f"{failures} updates in a row were not finite (train.max_skipped_updates)"

    def stop() -> None:
        raise RunError(go_back(stage.plan, stage.folder, reason) if stage.team.leads else reason)

    if failures >= stage.plan.config.train.max_skipped_updates:
        stage.team.together(stop)


def go_back(plan: Plan, folder: RunFolder, reason: str) -> str:
    """Sets ruined checkpoints aside, so that a resume finds a good one. Returns what to say."""
    best = folder.path / BEST
    paths = [best, *map(folder.checkpoint_path, folder.steps())]
    tried = {path: trial for path in paths if (trial := _trial(plan, path))}
    chance, (factor, margin) = math.log(plan.layout.target_vocabulary_size), _WORSE_THAN_EARLIER
    lowest = min((loss for _, loss in tried.values()), default=0)
    limit = min(chance + _WORSE_THAN_CHANCE, factor * lowest + margin)
    good = {step: path for path, (step, loss) in tried.items() if loss <= limit and step}
    last = max(good, default=None)
    for step in folder.steps():
        if step > (last or 0) or step == last and good[step] == best:
            path = folder.checkpoint_path(step)
            warn(f"{path} no longer translates; it is kept as {set_aside(path, 'ruined').name}")
    if last and good[last] == best:
        copy_checkpoint(best, folder.checkpoint_path(last))
    return f"{reason}. {naming(last, folder)}; lower the rate or clip, and run again"


def naming(step: int | None, folder: RunFolder) -> str:
    if step is None:
        return "There is no good checkpoint"
    return f"The last good checkpoint is {folder.checkpoint_path(step)}"


def _trial(plan: Plan, path: Path) -> tuple[int, float] | None:
    """A checkpoint's step, and its loss on the run's first rows."""
    try:
        checkpoint = Checkpoint(path, for_training=True)
    except DamagedCheckpoint:
        return None
    rows = next(plan.stream.updates(Cursor())).part(slice(_TRIED_ROWS)).rows
    log_probs = Transformer(plan.layout, checkpoint.training_weight).log_probs(rows).numpy()
    loss = -float(log_probs[rows.target_segments > 0].mean(dtype=np.float64))
    return checkpoint.step, loss if math.isfinite(loss) else math.inf
