"""Reads a Hugging Face model, from a folder or by its name."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from nmt.config.model import Architecture
from nmt.console import log, warn
from nmt.errors import UserError
from nmt.interop.families import family
from nmt.interop.fetching import fetch
from nmt.interop.hub_files import PICKLE, SAFETENSORS, read_json, read_tensors, weight_files
from nmt.interop.hub_prefixes import OUR_FILES, stored_settings, with_stored_prefixes
from nmt.interop.hub_tokenizers import SMALL_FILES, read_codec
from nmt.interop.imported import ForeignTensors, Imported, Naming

CONFIG, TIES = "config.json", "tie_word_embeddings"
OUTPUT_BIAS = "final_logits_bias"  # Marian's, of shape [1, vocabulary]
_ROLES = {
    "source": r"(model\.)?encoder\.embed_tokens\.weight",
    "target": r"(model\.)?decoder\.embed_tokens\.weight",
    "output": r"lm_head\.weight",
}
# Tables of sinusoids, and a table that early T5 files hold and no version reads.
_NOT_WEIGHTS = (
    r".*embed_positions\.weights?|.*0\.layer\.1\.EncDecAttention\.relative_attention_bias.*"
)


def download(name: str) -> Path:
    """The cached folder of `NAME` or `NAME@REVISION`. Only one format of the weights is fetched."""
    log.info("Fetching %s", name)
    model, _, revision = name.partition("@")
    folder = fetch(model, revision or None, [*SMALL_FILES, *OUR_FILES, "*.model", "*.spm"])
    _architecture(name, read_json(folder / CONFIG))  # before gigabytes come down
    commit = folder.name  # a branch may move meanwhile
    if not weight_files(fetch(model, commit, ["model*.safetensors", f"{SAFETENSORS}.index.json"])):
        fetch(model, commit, ["pytorch_model*.bin", f"{PICKLE}.index.json"])
    return folder


def read(folder: Path, name: str | None = None) -> Imported:
    shown, config = Path(name or folder), read_json(folder / CONFIG)
    keys, naming = _architecture(shown, config)
    tied = is_tied(config)
    tensors, sharing, copies = _with_ties(read_tensors(folder), naming, tied, shown)
    architecture = Architecture.parse(keys | {"share_embeddings": sharing}, str(shown))
    if tied and config.get("share_encoder_decoder_embeddings", True) and sharing != "all":
        warn(
            f"{shown}: its {CONFIG} ties the source's and the target's embeddings, but the weights "
            "hold two that differ; each side uses its own"
        )
    codec = with_stored_prefixes(read_codec(folder, config), folder)
    unused = [name for name in tensors.shapes if re.fullmatch(_NOT_WEIGHTS, name)]
    settings = stored_settings(folder)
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


def _with_ties(
    tensors: ForeignTensors, naming: Naming, tied: bool, model: Path
) -> tuple[ForeignTensors, str, list[str]]:
    """Files hold a tied matrix under any or all of its names, and configs misreport ties.

    Returns the tensors with each under the name that we look for, the sharing, and the copies.
    """
    shared = naming.name("embeddings/shared")
    held = {
        role: next((name for name in tensors.shapes if re.fullmatch(pattern, name)), None)
        for role, pattern in _ROLES.items()
    }
    first = shared if shared in tensors.shapes else next(filter(None, held.values()), shared)
    source, target = held["source"] or first, held["target"] or first
    output = held["output"] or target

    def same(one: str, other: str) -> bool:
        return one == other or np.array_equal(tensors.read(one), tensors.read(other))

    has_own_output = not same(target, output)
    if has_own_output and tied:
        warn(
            f"{model}: {output} is ignored: it differs from the embeddings, to which {CONFIG} ties "
            f'it; if it was trained apart, set "{TIES}": false there'
        )
    sharings = ["source_target", "all"] if same(source, target) else ["none", "target"]
    sharing = sharings[tied or not has_own_output]
    homes = {"embeddings/source": source, "embeddings/target": target}
    if sharing in ("source_target", "all"):
        homes = {"embeddings/shared": source}
    aliases = {naming.name(ours): name for ours, name in homes.items() if name in tensors.shapes}
    shapes = {**tensors.shapes, **{alias: tensors.shapes[name] for alias, name in aliases.items()}}
    if len(shapes.get(OUTPUT_BIAS, ())) == 2 and shapes[OUTPUT_BIAS][0] == 1:
        shapes[OUTPUT_BIAS] = shapes[OUTPUT_BIAS][1:]

    def read(name: str) -> np.ndarray:
        return tensors.read(aliases.get(name, name)).reshape(shapes[name])

    return ForeignTensors(shapes, read), sharing, [shared, *filter(None, held.values())]
