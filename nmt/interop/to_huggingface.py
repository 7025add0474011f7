"""Writes a model of one of the Hugging Face families back in that form."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from nmt.checkpoints.stored_model import StoredModel
from nmt.checkpoints.tensor_files import LazyTensors, write_safetensors
from nmt.config.schema import RunConfig
from nmt.interop.families import family
from nmt.interop.hub import CONFIG, OUTPUT_BIAS, TIES, is_tied
from nmt.interop.hub_files import SAFETENSORS
from nmt.interop.hub_prefixes import write_prefixes
from nmt.interop.tokenizer_files import dump_json, hub_files
from nmt.model.layout import Layout

_GENERATION = "generation_config.json"


def write(model: StoredModel, folder: Path, run_config: RunConfig | None = None) -> None:
    codec, files = model.codec, hub_files(model.codec)
    config = json.loads(files[CONFIG])
    naming = family(config).naming
    ours = {naming.name(name): (name, shape) for name, shape in model.layout.shapes.items()}
    shapes = naming.shapes(model.layout)

    if is_tied(config) and model.architecture.share_embeddings in ("none", "source_target"):
        config[TIES] = False  # the run began with an output matrix of its own
        config |= {"scale_decoder_outputs": True} if model.architecture.scale_outputs else {}
    for name, matrix in _untied_copies(config, model.layout).items():
        shapes[name] = model.layout.shapes[matrix]
        ours[name] = matrix, shapes[name]

    def tensor(name: str) -> np.ndarray:
        if name not in ours:  # a key's bias
            return np.zeros(shapes[name], np.float32)
        values = naming.turned(ours[name][0], model.weight(*ours[name]))
        return values[None] if name == OUTPUT_BIAS else values

    config["vocab_size"] = codec.source.size
    if "decoder_vocab_size" in config:
        config["decoder_vocab_size"] = codec.target.size
    config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
    files[CONFIG] = dump_json(config)
    if len(codec.target_prefix) == 1:  # so that `generate` goes into the tuned language
        keys = ("decoder_start_token_id", "eos_token_id", "pad_token_id")
        generation = {key: config[key] for key in keys if key in config}
        generation |= json.loads(files.get(_GENERATION, b"{}"))
        generation.pop("_from_model_config", None)
        files[_GENERATION] = dump_json(generation | {"forced_bos_token_id": codec.target_prefix[0]})
    write_safetensors(folder / SAFETENSORS, LazyTensors(shapes, tensor), {"format": "pt"})
    for name, content in files.items():
        (folder / name).write_bytes(content)
    write_prefixes(folder, codec, run_config)


def _untied_copies(config: dict[str, Any], layout: Layout) -> dict[str, str]:
    """Told to tie nothing, `transformers` draws each matrix that it misses at random."""
    if config.get(TIES, True) or config["model_type"] not in ("marian", "m2m_100"):
        return {}
    has_shared = config.get("share_encoder_decoder_embeddings", True)
    return {
        "model.encoder.embed_tokens.weight": layout.embedding("source"),
        "model.decoder.embed_tokens.weight": layout.embedding("target"),
        "lm_head.weight": layout.output_matrix,
    } | ({"model.shared.weight": layout.embedding("source")} if has_shared else {})
