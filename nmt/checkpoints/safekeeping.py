"""Protects the user's files: old ones are moved aside, and no output replaces an input."""

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import count, product
from pathlib import Path

from nmt.checkpoints.checkpoint import STATE_FILE
from nmt.config.schema import RunConfig
from nmt.config.writing import CONFIG_FILE, RESOLVED_HEADER, dump_config
from nmt.console import warn
from nmt.errors import UserError
from nmt.files import write_file
from nmt.text import STDIN

# What a run writes beside its checkpoints. `eval` and `export` may hold the user's files too.
_RUN_FILES = re.compile(
    r"best|avg|metrics\.jsonl|seconds\.tsv|trackers\.json|export/((latest|final|best)/)?\d+"
    r"|(eval/([^/]+/)?)?events\.out\.tfevents\..*|eval/([^/]+/)?predictions\.txt\.\d+"
)
_HUB_FILES = re.compile(r".*\.(safetensors|bin|model|spm)|.*(config|tokenizer|vocab|index)\.json")


def set_aside(path: Path, label: str) -> Path:
    return path.rename(_free_name(path.with_name(f"{path.name}.{label}")))


def make_way_for_a_new_run(folder: Path, inputs: Iterable[str | Path]) -> None:
    """Moves what a run would write over into a new folder, `earlier`."""
    patterns = ("*", "e*/*", "eval/*/*", "export/*/*")
    found = [path for pattern in patterns for path in folder.glob(pattern)]
    old = [path for path in found if _RUN_FILES.fullmatch(path.relative_to(folder).as_posix())]
    for source, path in product(inputs, old):
        if Path(source).resolve().is_relative_to(path.resolve()):
            raise UserError(
                f"model_dir: a new run in {folder} would replace {path.name}, and with it "
                f"{source}, which the run reads; choose another model_dir"
            )
    if not old:
        return
    earlier = _free_name(folder / "earlier")
    for path in old:
        moved = earlier / path.relative_to(folder)
        moved.parent.mkdir(parents=True, exist_ok=True)
        path.rename(moved)
    names = sorted(path.name for path in earlier.iterdir() if "tfevents" not in path.name)
    listed = ", ".join(names) or "events"
    warn(f"{folder} has no checkpoint to resume, so its {listed} went to {earlier}")


def write_resolved_config(folder: Path, config: RunConfig) -> None:
    """Writes `config.yml`. What it held is kept, unless a checkpoint has a copy."""
    path, content = folder / CONFIG_FILE, dump_config(config)
    old = path.read_bytes() if path.exists() else content
    if old != content:
        if not old.startswith(RESOLVED_HEADER):
            warn(f"{path} is yours, so it is left alone; each checkpoint has the resolved config")
            return
        if all(old != copy.read_bytes() for copy in folder.glob(f"ckpt-*/{CONFIG_FILE}")):
            kept = _free_name(path, ".earlier")
            write_file(kept, old)
            warn(f"{path} now has this run's config; what it had is kept as {kept.name}")
    write_file(path, content)


def rescue_strays(checkpoint: Path) -> None:
    """Moves the user's own files out of a checkpoint that is about to be replaced or removed."""
    own = _own_files(checkpoint)
    strays = [path for path in checkpoint.glob("*") if path.name not in own]
    if strays:
        home = _free_name(checkpoint, ".yours")
        home.mkdir()
        for path in strays:
            path.rename(home / path.name)
        warn(f"the other files in {checkpoint}, such as {strays[0].name}, went to {home}")


def write_beside(path: Path, content: bytes) -> None:
    """Writes a file whose name the user did not choose, and leaves another of that name alone."""
    if path.exists() and path.read_bytes() != content:
        free = _free_name(path, ".new")
        warn(f"{path} is left alone; writing {free.name} beside it")
        path = free
    path.parent.mkdir(parents=True, exist_ok=True)
    write_file(path, content)


def refuse_to_erase(output: str | Path, inputs: Iterable[str | Path]) -> None:
    """An output file may replace an earlier one, but not an input, nor a part of a model or run."""
    path = Path(output)
    if not path.is_file():
        return
    for source in inputs:
        with suppress(OSError, ValueError):  # it does not exist, so it cannot be lost
            status = os.fstat(sys.stdin.fileno()) if source == STDIN else os.stat(source)
            if os.path.samestat(path.stat(), status):
                raise UserError(
                    f"{output}: is the input too, and would be lost; choose another output file"
                )
    if _is_stored(path) or _is_stored(path.resolve()):
        raise UserError(
            f"{output}: is part of a model or a run, and would be lost; choose another output file"
        )


def empty_folder(name: str) -> Path:
    path = Path(name).expanduser().absolute()
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{name} is not empty, and would be lost; choose a new --output_dir")
    return path.resolve()


def _is_stored(path: Path) -> bool:
    """True for a file of a checkpoint, a run, or a Hugging Face or TensorFlow model."""
    if path.name in _own_files(path.parent):
        return True
    if path.name in ("config.yml", "metrics.jsonl", "seconds.tsv", "trackers.json"):
        return any(path.parent.glob("ckpt-*"))
    if _HUB_FILES.fullmatch(path.name) and path.with_name("config.json").exists():
        return True
    return bool(re.search(r"ckpt-\d+\.(index|data-\d+-of-\d+)$", path.name))  # TensorFlow's


def _own_files(checkpoint: Path) -> list[str]:
    try:
        return [STATE_FILE, *json.loads((checkpoint / STATE_FILE).read_bytes())["files"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _free_name(path: Path, label: str = "") -> Path:
    names = (path.with_name(f"{path.name}{label}{number or ''}") for number in count())
    return next(name for name in names if not os.path.lexists(name))
