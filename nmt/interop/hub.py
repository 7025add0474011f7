"""Reads a Hugging Face model, from a folder or by its name."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from nmt.config.model import Architecture
from nmt.console import log, warn
from nmt.errors import UserError
from nmt.interop.description import HUB_DESCRIPTION_FILES, read_hub_description
from nmt.interop.families import family
from nmt.interop.fetching import fetch
from nmt.interop.hub_files import CONFIG, PICKLE, SAFETENSORS, read_json, read_tensors, weight_files
from nmt.interop.hub_tokenizers import SMALL_FILES, read_codec
from nmt.interop.imported import ForeignTensors, Imported, Naming

TIES = "tie_word_embeddings"
OUTPUT_BIAS = "final_logits_bias"  # Marian's, of shape [1, vocabulary]
# The names of the source's embeddings, the target's, and the output matrix.
_MATRICES = (
    r"(model\.)?encoder\.embed_tokens\.weight",
    r"(model\.)?decoder\.embed_tokens\.weight",
    r"lm_head\.weight",
)
# Tables of sinusoids, and a table that early T5 files hold and no version reads.
_NOT_WEIGHTS = (
    r".*embed_positions\.weights?|.*0\.layer\.1\.EncDecAttention\.relative_attention_bias.*"
)


def download(name: str) -> Path:
    """The cached folder of `NAME` or `NAME@REVISION`. Only one format of the weights is fetched."""
    log.info("Fetching %s", name)
    model, _, revision = name.partition("@")
    small_files = [*SMALL_FILES, *HUB_DESCRIPTION_FILES, "*.model", "*.spm"]
    folder = fetch(model, revision or None, small_files)
    _architecture(name, read_json(folder / CONFIG))  # refuse another family before fetching more
    commit = folder.name  # a branch may move meanwhile
    if not weight_files(fetch(model, commit, ["model*.safetensors", f"{SAFETENSORS}.index.json"])):
        fetch(model, commit, ["pytorch_model*.bin", f"{PICKLE}.index.json"])
    return folder


def read(folder: Path, name: str | None = None) -> Imported:
    """`name` stands for the folder in messages."""
    shown, config = Path(name or folder), read_json(folder / CONFIG)
    keys, naming = _architecture(shown, config)
    tied = is_tied(config)
    tensors, sharing, copies = _resolve_ties(read_tensors(folder), naming, tied, shown)
    architecture = Architecture.parse(keys | {"share_embeddings": sharing}, str(shown))
    if tied and config.get("share_encoder_decoder_embeddings", True) and sharing != "all":
        warn(
            f"{shown}: its {CONFIG} ties the source's and the target's embeddings, but the weights "
            "hold two that differ; each side uses its own"
        )
    _, codec, settings = read_hub_description(folder, read_codec(folder, config))
    unused = [name for name in tensors.shapes if re.fullmatch(_NOT_WEIGHTS, name)]
    return Imported(shown, architecture, codec, tensors, naming, [*copies, *unused], settings)


def is_tied(config: dict[str, Any]) -> bool:
    """Whether the config makes the target's embeddings the output matrix."""
    # `transformers` 5 calls every T5 tied, but only those that scale their outputs are.
    return config.get(TIES, True) and family(config).architecture(config).get("scale_outputs", True)


def _architecture(model: object, config: dict[str, Any]) -> tuple[dict[str, Any], Naming]:
    try:
        architecture, naming = family(config)
        return architecture(config), naming
    except (KeyError, ValueError) as error:
        fault = f"its {CONFIG} lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{model}: {fault}; give a Marian, M2M100, NLLB, T5 or mT5 model") from None


def _resolve_ties(
    tensors: ForeignTensors, naming: Naming, tied: bool, model: Path
) -> tuple[ForeignTensors, str, list[str]]:
    """Files hold a tied matrix under any or all of its names, and configs misreport ties.

    Returns the tensors with each under the name that we look for, the value of
    `share_embeddings`, and the names that may hold mere copies.
    """
    shared = naming.name("embeddings/shared")
    found = [
        next((name for name in tensors.shapes if re.fullmatch(pattern, name)), None)
        for pattern in _MATRICES
    ]
    copies = [shared, *filter(None, found)]
    fallback = next((name for name in copies if name in tensors.shapes), shared)
    own_source, own_target, own_output = found
    source, target = own_source or fallback, own_target or fallback
    output = own_output or target

    def same(one: str, other: str) -> bool:
        return one == other or np.array_equal(tensors.read(one), tensors.read(other))

    has_own_output = not same(target, output)
    if has_own_output and tied:
        warn(
            f"{model}: {output} is ignored: it differs from the embeddings, to which {CONFIG} ties "
            f'it; if it was trained apart, set "{TIES}": false there'
        )
    shares_output = tied or not has_own_output
    if same(source, target):
        sharing = "all" if shares_output else "source_target"
        matrices = {"embeddings/shared": source}
    else:
        sharing = "target" if shares_output else "none"
        matrices = {"embeddings/source": source, "embeddings/target": target}
    aliases = {naming.name(ours): name for ours, name in matrices.items() if name in tensors.shapes}
    shapes = {**tensors.shapes, **{alias: tensors.shapes[name] for alias, name in aliases.items()}}
    if len(shapes.get(OUTPUT_BIAS, ())) == 2 and shapes[OUTPUT_BIAS][0] == 1:
        shapes[OUTPUT_BIAS] = shapes[OUTPUT_BIAS][1:]

    def read(name: str) -> np.ndarray:
        return tensors.read(aliases.get(name, name)).reshape(shapes[name])

    return ForeignTensors(shapes, read), sharing, copies
