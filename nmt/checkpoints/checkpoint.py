"""One checkpoint: a folder that is whole or absent, with a checksum for every file."""

import hashlib
import json
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from nmt.checkpoints.migrations import FORMAT, migrate
from nmt.checkpoints.progress import Progress
from nmt.checkpoints.stored_model import StoredModel
from nmt.checkpoints.tensor_files import LazyTensors, write_safetensors
from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.config.writing import CONFIG_FILE, dump_config
from nmt.config.yaml_file import read_yaml
from nmt.errors import RunError, UserError
from nmt.files import new_folder, sha256
from nmt.model.layout import Shape
from nmt.model.shortlist import Shortlist
from nmt.tokens.codec import Codec
from nmt.tokens.storage import restore_codec, store_codec

STATE_FILE, MODEL_FILE = "state.json", "model.json"
WEIGHTS_FILE, OPTIMIZER_FILE = "model.safetensors", "optimizer.safetensors"
RAW = "raw/"  # prefixes a training weight whose place in WEIGHTS_FILE is taken by its average

Tensors = Mapping[str, np.ndarray]


class DamagedCheckpoint(UserError):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(f"{path} is damaged: {fault}; use another checkpoint, or copy it again")
        self.fault = fault


class NonFiniteWeights(RunError):
    pass


def write_checkpoint(
    path: Path,
    config: RunConfig,
    architecture: Architecture,
    codec: Codec,
    weights: Tensors,
    optimizer: Tensors,
    state: Mapping[str, Any],
) -> None:
    def checked(tensors: Tensors, name: str) -> np.ndarray:
        values = tensors[name]
        if values.size and not np.isfinite([values.min(), values.max()]).all():
            raise NonFiniteWeights(f"{name} is no longer finite, so {path.name} was not saved")
        return values

    description, files = store_codec(codec)
    files[MODEL_FILE] = _json({"architecture": architecture.model_dump(), "codec": description})
    files[CONFIG_FILE] = dump_config(config)
    with new_folder(path) as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        for name, tensors in ((WEIGHTS_FILE, weights), (OPTIMIZER_FILE, optimizer)):
            write_safetensors(folder / name, LazyTensors(tensors, partial(checked, tensors)))
        checksums = {file.name: sha256(file) for file in sorted(folder.iterdir())}
        state = {"format": FORMAT, **state, "files": checksums}
        (folder / STATE_FILE).write_bytes(_json(state | {"checksum": _checksum(state)}))


def write_model(path: Path, model: StoredModel, config: RunConfig) -> None:
    """A checkpoint without training state."""
    shapes = model.layout.shapes
    state: dict[str, Any] = {"step": model.step, "hub_name": model.hub_name}
    if model.untrained:
        state["untrained_tokens"] = model.untrained
    weights = LazyTensors(shapes, lambda name: model.weight(name, shapes[name]))
    write_checkpoint(path, config, model.architecture, model.codec, weights, {}, state)


class Checkpoint(StoredModel):
    """Opening one verifies it. Without `for_training`, the optimizer's file may be left behind."""

    def __init__(self, path: Path, for_training: bool = False) -> None:
        self.path, self._version = path, _version(path)
        self.state = _verified_state(path, skipped=() if for_training else (OPTIMIZER_FILE,))
        self._settings = read_yaml(path / CONFIG_FILE)[0]
        model = json.loads(self._read(MODEL_FILE))
        self.notices = migrate(self.state, self._settings, model)  # to give if the run is resumed

        self.step: int = self.state["step"]
        self.hub_name = self.state.get("hub_name")
        self.untrained = self.state.get("untrained_tokens", {})
        self.architecture = Architecture.parse(model["architecture"])
        self.codec = restore_codec(model["codec"], self._read)

    @property
    def settings(self) -> dict[str, Any]:
        return self._settings

    @property
    def progress(self) -> Progress:
        return Progress.from_json(self.state["progress"])

    @property
    def shortlist(self) -> Shortlist | None:
        """The pieces whose rows the optimizer's state has, unless it has all."""
        ids = self.state.get("shortlist")
        return Shortlist(ids) if ids else None

    @cached_property
    def optimizer_shapes(self) -> dict[str, Shape]:
        with safe_open(self.path / OPTIMIZER_FILE, "numpy") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}

    def weight(self, name: str, shape: Shape) -> np.ndarray:
        """The weight to translate with: its average, if the run keeps one."""
        values = self.tensor(WEIGHTS_FILE, name)
        if values.shape != shape:
            raise DamagedCheckpoint(self.path, f"{name} has shape {values.shape}, not {shape}")
        return values

    def training_weight(self, name: str, shape: Shape) -> np.ndarray:
        if RAW + name in self.optimizer_shapes:
            return self.tensor(OPTIMIZER_FILE, RAW + name)
        return self.weight(name, shape)

    def tensor(self, file_name: str, name: str) -> np.ndarray:
        # Opened for each tensor, so that the mapped file never counts as our memory all at once.
        with safe_open(self.path / file_name, "numpy") as file:
            if _version(self.path) != self._version:  # as a live run does to best/
                raise RunError(f"{self.path} was replaced while it was being read; try again")
            return file.get_tensor(name)

    def _read(self, name: str) -> bytes:
        if name not in self.state["files"] or Path(name).name != name:
            raise DamagedCheckpoint(self.path, f"{name} is not one of its files")
        return (self.path / name).read_bytes()


def read_progress(path: Path) -> Progress:
    """A checkpoint's progress, without the time that verifying its weights takes."""
    state, model = (json.loads((path / name).read_bytes()) for name in (STATE_FILE, MODEL_FILE))
    migrate(state, read_yaml(path / CONFIG_FILE)[0], model)
    return Progress.from_json(state["progress"])


def _version(path: Path) -> bytes:
    return (path / STATE_FILE).read_bytes() if (path / STATE_FILE).is_file() else b""


def _verified_state(path: Path, skipped: Collection[str]) -> dict[str, Any]:
    """Reads `state.json`, and holds it and all files but the `skipped` to their checksums."""
    try:
        state = json.loads((path / STATE_FILE).read_bytes())
        if state["format"] > FORMAT:
            raise UserError(
                f"{path} was saved by a newer nmt (format {state['format']}; this version reads "
                f"up to {FORMAT}); upgrade nmt to open it"
            )
        if state.pop("checksum") != _checksum(state):
            raise DamagedCheckpoint(path, f"{STATE_FILE} does not match its checksum")
        for name, checksum in state["files"].items():
            if name not in skipped and sha256(path / name) != checksum:
                raise DamagedCheckpoint(path, f"{name} does not match its checksum")
    except FileNotFoundError as error:
        raise DamagedCheckpoint(path, f"{Path(error.filename).name} is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DamagedCheckpoint(path, f"{STATE_FILE} is cut short or altered") from None
    return state


def _json(data: Mapping[str, Any]) -> bytes:
    return json.dumps(data, indent=1).encode() + b"\n"


def _checksum(state: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()
