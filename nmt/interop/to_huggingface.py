"""Writes a model of one of the Hugging Face families back in that form."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from nmt.checkpoints.stored_model import StoredModel
from nmt.checkpoints.tensor_files import LazyTensors, write_safetensors
from nmt.config.schema import RunConfig
from nmt.interop.description import write_hub_description
from nmt.interop.families import family
from nmt.interop.hub import OUTPUT_BIAS, TIES, is_tied
from nmt.interop.hub_files import CONFIG, GENERATION, SAFETENSORS, dump_json, write_files
from nmt.interop.tokenizer_files import updated_hub_files
from nmt.model.layout import Layout


def write(model: StoredModel, folder: Path, run_config: RunConfig) -> None:
    codec, files = model.codec, updated_hub_files(model.codec)
    config = _updated_config(json.loads(files[CONFIG]), model)
    files[CONFIG] = dump_json(config)
    if len(codec.target_prefix) == 1:  # so that `generate` goes into the tuned language
        keys = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
        generation = {key: config[key] for key in keys if key in config}
        generation |= json.loads(files.get(GENERATION, b"{}"))
        generation.pop("_from_model_config", None)
        generation["forced_bos_token_id"] = codec.target_prefix[0]
        files[GENERATION] = dump_json(generation)
    write_safetensors(folder / SAFETENSORS, _tensors(model, config), {"format": "pt"})
    write_files(folder, files)
    write_hub_description(folder, codec, run_config)


def _updated_config(config: dict[str, Any], model: StoredModel) -> dict[str, Any]:
    if is_tied(config) and model.architecture.share_embeddings in ("none", "source_target"):
        config[TIES] = False  # the run began with an output matrix of its own
        if model.architecture.scale_outputs:
            config["scale_decoder_outputs"] = True
    config["vocab_size"] = model.codec.source.size
    if "decoder_vocab_size" in config:
        config["decoder_vocab_size"] = model.codec.target.size
    return config | {key: "float32" for key in ("dtype", "torch_dtype") if key in config}


def _tensors(model: StoredModel, config: dict[str, Any]) -> LazyTensors:
    naming, our_shapes = family(config).naming, model.layout.shapes
    copies = _untied_copies(config, model.layout)
    our_names = {naming.name(ours): ours for ours in our_shapes} | copies
    shapes = naming.shapes(model.layout) | {name: our_shapes[ours] for name, ours in copies.items()}

    def tensor(name: str) -> np.ndarray:
        if name not in our_names:  # a key's bias
            return np.zeros(shapes[name], np.float32)
        ours = our_names[name]
        values = naming.oriented(ours, model.weight(ours, our_shapes[ours]))
        return values[None] if name == OUTPUT_BIAS else values

    return LazyTensors(shapes, tensor)


def _untied_copies(config: dict[str, Any], layout: Layout) -> dict[str, str]:
    """Our weights by their names. Told to tie nothing, `transformers` needs each of these, and
    would draw a missing one at random."""
    if config.get(TIES, True) or config["model_type"] not in ("marian", "m2m_100"):
        return {}
    copies = {
        "model.encoder.embed_tokens.weight": layout.embedding("source"),
        "model.decoder.embed_tokens.weight": layout.embedding("target"),
        "lm_head.weight": layout.output_matrix,
    }
    if config.get("share_encoder_decoder_embeddings", True):
        copies["model.shared.weight"] = layout.embedding("source")
    return copies
