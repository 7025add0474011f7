"""Reads an OpenNMT-tf 2.x Transformer checkpoint. Its shape follows from its tensors."""

import re
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from nmt.cache import Cache
from nmt.config.model import CATALOG, Architecture, ModelConfig
from nmt.config.model_file import ModelFile
from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.interop.imported import ForeignTensors, Imported, Naming
from nmt.model.layout import Shape
from nmt.optim.options import ParameterError
from nmt.runtime.start import held_stderr
from nmt.tokens.codec_builder import build_codec

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_DESCRIPTION = "model_description.py"
_UNTOLD = {"num_heads", "position_encoding", "activation"}
_SOURCE, _TARGET = (f"examples_inputter/{s}_inputter/embedding" for s in ("features", "labels"))
_RELATIVE = "encoder/layers/0/self_attention/layer/relative_position_keys"


def find_checkpoint(path: Path) -> Path | None:
    """The prefix of the checkpoint that `path` names, or of the latest in that folder."""
    if path.is_dir():
        matches = (re.fullmatch(r"(.*ckpt-(\d+))\.index", file.name) for file in path.glob("*"))
        steps = {int(match[2]): path / match[1] for match in matches if match}
        return steps[max(steps)] if steps else None
    prefix = re.sub(r"\.(index|data-\d+-of-\d+)$", "", str(path))
    return Path(prefix) if Path(f"{prefix}.index").exists() else None


def read(prefix: Path, config: RunConfig) -> Imported:
    data = config.data
    if not data.source_vocabulary or not data.target_vocabulary:
        raise UserError(
            f"{prefix} is an OpenNMT-tf checkpoint, which holds no vocabulary; pass a --config "
            "with the data.source_vocabulary, target_vocabulary and tokenization of its training"
        )
    tensors = _tensors(prefix)
    architecture = _architecture(prefix, tensors.shapes, config.model)
    codec = build_codec(data, [], Cache(data.cache_dir), architecture.has_one_vocabulary)
    return Imported(prefix, architecture, codec, tensors, _naming(architecture.pre_norm))


def _tensors(prefix: Path) -> ForeignTensors:
    with held_stderr():
        import tensorflow as tf
    from nmt.interop.to_saved_model import plain_name

    def guarded(action: Any, argument: str) -> Any:
        try:
            return action(argument)
        except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
            reason = str(error).splitlines()[0].replace(folder, str(prefix.parent))
            raise UserError(f"{prefix}: cannot be read ({reason}); copy all its files") from None

    link = ExitStack()  # it must last for as long as tensors may be read
    folder = link.enter_context(plain_name(prefix.parent))
    reader = guarded(tf.train.load_checkpoint, f"{folder}/{prefix.name}")
    weakref.finalize(guarded, link.close)
    shapes = {
        key.removeprefix("model/").removesuffix(_VALUE): tuple(shape)
        for key, shape in reader.get_variable_to_shape_map().items()
        if key.startswith("model/") and key.endswith(_VALUE) and ".OPTIMIZER_SLOT" not in key
    }
    return ForeignTensors(shapes, lambda name: guarded(reader.get_tensor, f"model/{name}{_VALUE}"))


def _architecture(prefix: Path, shapes: Mapping[str, Shape], given: ModelConfig) -> Architecture:
    inner = shapes.get("encoder/layers/0/ffn/layer/inner/kernel")
    if inner is None:
        raise UserError(
            f"{prefix} is not a Transformer of OpenNMT-tf 2; a checkpoint of version 1 must first "
            "be loaded and saved by version 2"
        )
    described = _described(prefix, given)
    if described.get("position_encoding") == "rotary":
        raise UserError(
            f"{prefix}: OpenNMT-tf's models have no rotary positions; "
            "name the model that it was trained as, or none"
        )
    keys: dict[str, Any] = {"num_units": inner[0], "ffn_inner_dim": inner[1], "norm_epsilon": 1e-3}
    for stack in ("encoder", "decoder"):
        pattern = rf"{stack}/layers/\d+/ffn/layer/inner/kernel"
        keys[f"{stack}_layers"] = sum(bool(re.fullmatch(pattern, name)) for name in shapes)
    if _RELATIVE in shapes:
        window, depth = shapes[_RELATIVE]
        keys |= {"maximum_relative_position": window // 2, "num_heads": inner[0] // depth}
    has_own_output = "decoder/output_layer/kernel" in shapes
    if _TARGET in shapes:
        keys["share_embeddings"] = "none" if has_own_output else "target"
    else:
        keys["share_embeddings"] = "source_target" if has_own_output else "all"
    keys["pre_norm"] = "encoder/layer_norm/gamma" in shapes
    keys["output_layer_bias"] = "decoder/output_layer/bias" in shapes
    for key, needed in (("num_heads", True), ("position_encoding", _RELATIVE in shapes)):
        if needed and key not in keys | described:
            raise UserError(
                f"{prefix}: its tensors do not tell model.{key}, and no {_DESCRIPTION} beside it "
                "does; pass the --model_type that it was trained with, or set that key"
            )
    return Architecture.parse(described | keys, "model")


def _described(prefix: Path, given: ModelConfig) -> dict[str, Any]:
    """The keys that tensors cannot tell. The model's Python file is read, and never run."""
    files = (folder / _DESCRIPTION for folder in prefix.parents[:2])
    file = next(filter(Path.exists, files), None)
    parsed = _read_whole(file) if file and not given.type else None
    keys = parsed.model_dump(include=_UNTOLD) if parsed else _searched(file, given)
    return keys | given.model_dump(include=_UNTOLD, exclude_none=True)


def _read_whole(file: Path) -> Architecture | None:
    with suppress(UserError, ParameterError):
        model = ModelFile(str(file))
        if all(fault.is_about_training for fault in model.faults):
            return ModelConfig.parse(model.keys).architecture(None)
    return None


def _searched(file: Path | None, given: ModelConfig) -> dict[str, Any]:
    """A file that `--model` refuses may still name these keys, and the tensors check the rest."""
    text = re.sub(r"#.*", "", file.read_text("utf-8", "replace")) if file else ""
    names = re.findall(
        r"get_model_from_catalog\(\"(\w+)|\b(Transformer[A-Z]\w+|ScalingNmt\w+)", text
    )
    name = given.type or next((n for pair in names for n in pair if n in CATALOG), None)
    keys: dict[str, Any] = {}
    if name:
        named = Architecture.parse(CATALOG[name])
        keys = named.model_dump(include={"num_heads", "position_encoding"})
    elif text:
        keys["position_encoding"] = "opennmt"
        if "num_heads" not in text:
            keys["num_heads"] = 8
    heads = set(re.findall(r"num_heads\s*=\s*(\d+)", text))
    if len(heads) == 1:
        keys["num_heads"] = int(heads.pop())
    if re.search(r"position_encoder_class\s*=\s*None", text):
        keys["position_encoding"] = "none"
    found = re.search(r"ffn_activation\s*=\s*([^,\s)]+)", text)
    if found and not given.activation:
        known = {f"tf.nn.{name}": name for name in ("relu", "gelu", "swish")}
        if found[1] not in known:
            raise UserError(f"{file}: its ffn_activation is unknown here; set model.activation")
        keys["activation"] = known[found[1]]
    return keys


def _naming(pre_norm: bool) -> Naming:
    renames = (
        (r"^embeddings/(shared|source)", _SOURCE),
        (r"^embeddings/target", _TARGET),
        (r"^decoder/output/", "decoder/output_layer/"),
        (r"coder/norm", "coder/layer_norm"),
        (r"layer_(\d+)/(\w+)/", r"layers/\1/\2/layer/"),
        (r"cross_attention", "attention/0"),
        (r"layer/norm", "input_layer_norm" if pre_norm else "output_layer_norm"),
        (r"layer/query", "layer/linear_queries"),
        (r"layer/(key|value)/", r"layer/linear_\1s/"),
        (r"layer/output/", "layer/linear_output/"),
        (r"relative/", "relative_position_"),
    )
    return Naming(renames, transposed=r"^decoder/output/kernel")
