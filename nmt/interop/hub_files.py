"""The files of a Hugging Face folder: JSON, and weights in one file or in shards."""

import json
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from nmt.errors import UserError
from nmt.interop.imported import ForeignTensors
from nmt.tokens.storage import read_file
from nmt.tokens.tokenizer import Files

CONFIG, GENERATION = "config.json", "generation_config.json"
TOKENIZER, TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
SAFETENSORS, PICKLE = "model.safetensors", "pytorch_model.bin"


def read_json(path: Path, optional: bool = False) -> dict[str, Any]:
    if optional and not path.exists():
        return {}
    data = read_file(path)
    with suppress(ValueError):
        content = json.loads(data)
        if isinstance(content, dict):
            return content
    raise UserError(f"{path}: is not a JSON object; fetch the model again")


def dump_json(data: Any) -> bytes:
    return json.dumps(data, indent=1, ensure_ascii=False).encode() + b"\n"


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)


def weight_files(folder: Path) -> list[Path]:
    for name in (SAFETENSORS, PICKLE):
        if (folder / name).exists():
            return [folder / name]
        if index := read_json(folder / f"{name}.index.json", optional=True):
            return [folder / shard for shard in sorted(set(index["weight_map"].values()))]
    return []


def read_tensors(folder: Path) -> ForeignTensors:
    if not (files := weight_files(folder)):
        raise UserError(f"{folder} has neither {SAFETENSORS} nor {PICKLE}; fetch the weights too")
    return _read_pickles(files) if files[0].suffix == ".bin" else _read_safetensors(files)


def _read_safetensors(files: list[Path]) -> ForeignTensors:
    import_module("ml_dtypes")  # teaches NumPy bfloat16
    shapes, paths = {}, {}
    for path in files:
        try:
            with safe_open(path, "numpy") as file:
                for name in file.keys():
                    shapes[name], paths[name] = tuple(file.get_slice(name).get_shape()), path
        except (SafetensorError, OSError) as error:
            raise _damaged(path, error) from None

    def read(name: str) -> np.ndarray:
        with safe_open(paths[name], "numpy") as file:
            return file.get_tensor(name)

    return ForeignTensors(shapes, read)


def safe_torch(model: object) -> Any:
    """PyTorch, from 2.6 on. Before that, a file could run code in spite of `weights_only`."""
    with suppress(ImportError):
        torch = import_module("torch")
        if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) >= (2, 6):
            return torch
    raise UserError(
        f"{model} holds its weights only as {PICKLE}, which needs PyTorch 2.6 or later to read "
        "safely; install its CPU build, as pytorch.org shows: a plain `pip install torch` "
        "would replace TensorFlow's CUDA libraries"
    )


def _read_pickles(files: list[Path]) -> ForeignTensors:
    torch = safe_torch(files[0].parent)
    tensors: dict[str, Any] = {}
    for path in files:
        try:
            with open(path, "rb") as file:
                is_zip = file.read(2) == b"PK"  # only the newer format can be mapped
            tensors |= torch.load(path, "cpu", weights_only=True, mmap=is_zip)
        except Exception as error:  # unpickling can raise anything
            raise _damaged(path, error) from None
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    return ForeignTensors(shapes, lambda name: tensors[name].float().numpy())


def _damaged(path: Path, error: Exception) -> UserError:
    reason = str(error).strip().split("\n")[0].split(". ")[0] or type(error).__name__
    return UserError(
        f"{path}: cannot be read as weights ({reason}); fetch it again (in a clone: git lfs pull)"
    )
