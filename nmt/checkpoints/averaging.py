"""The mean of several checkpoints' weights, as a checkpoint."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nmt.checkpoints.checkpoint import STATE_FILE, Checkpoint, DamagedCheckpoint, write_checkpoint
from nmt.checkpoints.run_folder import RunFolder
from nmt.checkpoints.tensor_files import LazyTensors
from nmt.config.schema import RunConfig
from nmt.console import log, warn
from nmt.errors import UserError


def average_checkpoints(folder: RunFolder, steps: Sequence[int], count: int, output: Path) -> None:
    """Averages the last `count` whole checkpoints among `steps`."""
    if output.exists() and any(output.iterdir()) and not _is_average(output):
        raise UserError(
            f"{output} is not empty, and is not an earlier average; choose a new folder"
        )
    checkpoints: list[Checkpoint] = []
    for step in sorted(steps, reverse=True):
        try:
            if len(checkpoints) < count:
                checkpoints.append(Checkpoint(folder.checkpoint_path(step)))
        except DamagedCheckpoint as error:
            warn(f"ckpt-{step} is damaged ({error.fault}), and is left out of the average")
    if not checkpoints:
        raise UserError(f"{folder.path} holds no whole checkpoint; train first")
    last, shapes = checkpoints[0], checkpoints[0].layout.shapes

    def mean(name: str) -> np.ndarray:
        total = np.zeros(shapes[name], np.float64)
        for checkpoint in checkpoints:
            total += checkpoint.weight(name, shapes[name])
        total /= len(checkpoints)
        return total.astype(np.float32)

    weights = LazyTensors(shapes, mean)
    used = sorted(checkpoint.step for checkpoint in checkpoints)
    state = {"step": last.step, "averaged_steps": used, "hub_name": last.hub_name}
    config = RunConfig.parse(last.settings)
    write_checkpoint(output.resolve(), config, last.architecture, last.codec, weights, {}, state)
    log.info("Averaged steps %s into %s", ", ".join(map(str, used)), output)


def _is_average(folder: Path) -> bool:
    """Whether replacing the folder loses nothing but an average."""
    try:
        state = Checkpoint(folder).state
    except UserError:
        return False
    files = {file.name for file in folder.iterdir()}
    return "averaged_steps" in state and files <= {STATE_FILE, *state["files"]}
