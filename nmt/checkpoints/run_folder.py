"""The run folder: its lock, its checkpoints, and which of them to use or to keep."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nmt.checkpoints import safekeeping
from nmt.checkpoints.checkpoint import (
    MODEL_FILE,
    STATE_FILE,
    WEIGHTS_FILE,
    Checkpoint,
    DamagedCheckpoint,
)
from nmt.console import warn
from nmt.errors import UserError
from nmt.files import recover, remove_folder

METRICS_FILE, BEST = "metrics.jsonl", "best"
_OWN_NAMES = r"\.?(ckpt-\d+|best|avg|config\.yml|metrics\.jsonl|trackers\.json)(\.previous)?"


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def checkpoint_path(self, step: int) -> Path:
        return self.path / f"ckpt-{step}"

    def steps(self) -> list[int]:
        numbers = (path.name.removeprefix("ckpt-") for path in self.path.glob("ckpt-*"))
        return sorted(int(number) for number in numbers if re.fullmatch(r"0|[1-9]\d*", number))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes this process the folder's one writer. The system frees the lock if it dies."""
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            recover(self.path, _OWN_NAMES)
        except Timeout:
            raise UserError(
                f"another process is training in {self.path}; stop it, or choose another model_dir"
            ) from None
        except OSError as error:
            raise UserError(
                f"model_dir: cannot write in {self.path}: {error.strerror}; make it a writable "
                "folder, or choose another"
            ) from None
        try:
            yield
        finally:
            lock.release()

    def latest(self, for_training: bool = False, set_aside: bool = False) -> Checkpoint | None:
        """The newest whole checkpoint. Damaged ones are named and, with `set_aside`, renamed."""
        if any(self.path.glob("*ckpt-*.index")):
            raise UserError(
                f"{self.path} holds TensorFlow checkpoints; choose another model_dir, and start "
                f"from them with `train.init_from: {self.path}`"
            )
        damaged: list[tuple[Path, str]] = []
        for step in reversed(self.steps()):
            try:
                checkpoint = Checkpoint(self.checkpoint_path(step), for_training)
            except DamagedCheckpoint as error:
                damaged.append((self.checkpoint_path(step), error.fault))
                continue
            for path, fault in damaged:
                kept = ""
                if set_aside:
                    kept = f"; it is kept as {safekeeping.set_aside(path, 'damaged').name}"
                warn(f"{path} is damaged ({fault}){kept}; using {checkpoint.path.name}")
            return checkpoint
        if damaged:  # a new run here would replace what may yet be restored
            faults = "; ".join(f"{path.name}: {fault}" for path, fault in damaged)
            raise UserError(
                f"every checkpoint in {self.path} is damaged ({faults}); restore one from a copy, "
                "or move them away to start again"
            )
        return None

    def best(self) -> Checkpoint | None:
        """`best/`, if it is there and whole, and was chosen among others."""
        try:
            best = Checkpoint(self.path / BEST) if (self.path / BEST).exists() else None
        except DamagedCheckpoint as error:
            warn(f"{self.path / BEST} is damaged ({error.fault}); using the latest checkpoint")
            return None
        if best and not best.step and (latest := self.latest()):
            if not any(record["step"] for record in latest.progress.evaluations):
                return None
            warn(f"no evaluation has beaten the starting model; the tuned one is {latest.path}")
        return best

    def keep_only(self, steps: Collection[int]) -> None:
        for step in set(self.steps()) - set(steps):
            safekeeping.rescue_strays(self.checkpoint_path(step))
            remove_folder(self.checkpoint_path(step))


def open_checkpoint(path: str | Path, for_training: bool = False) -> Checkpoint:
    """Opens a checkpoint. A run folder means its best one, or its latest for training on."""
    path = Path(path).expanduser()
    if path.name in (WEIGHTS_FILE, STATE_FILE):
        path = path.parent
    if (path / STATE_FILE).exists() or (path / MODEL_FILE).exists():
        return Checkpoint(path, for_training)
    folder = RunFolder(path)
    best = None if for_training else folder.best()
    if checkpoint := best or folder.latest(for_training):
        return checkpoint
    fault = "holds no checkpoint" if path.exists() else "does not exist"
    raise UserError(f"{path} {fault}; give the folder of a trained run, or one of its checkpoints")
