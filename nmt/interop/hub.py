"""Reads a Hugging Face model from a folder, or fetches it by name."""

import errno
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nmt.config.model import Architecture
from nmt.console import log, warn
from nmt.errors import RunError, UserError
from nmt.interop import hub_files
from nmt.interop.description import HUB_DESCRIPTION_FILES, read_hub_description
from nmt.interop.families import family
from nmt.interop.hub_files import CONFIG, PICKLE, SAFETENSORS, read_json
from nmt.interop.hub_tokenizers import SMALL_FILES, read_codec
from nmt.interop.imported import ForeignTensors, Imported, Naming

TIES = "tie_word_embeddings"
OUTPUT_BIAS = "final_logits_bias"  # Marian's, of shape [1, vocabulary]
_EMBEDDINGS = r"(model\.)?{}\.embed_tokens\.weight"
_MATRICES = _EMBEDDINGS.format("encoder"), _EMBEDDINGS.format("decoder"), r"lm_head\.weight"
# Tables of sinusoids, and a table that early T5 files hold and no version reads.
_NOT_WEIGHTS = (
    r".*embed_positions\.weights?|.*0\.layer\.1\.EncDecAttention\.relative_attention_bias.*"
)
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


def download(name: str) -> Path:
    """The cached folder of `NAME` or `NAME@REVISION`. Only one format of the weights is fetched."""
    log.info("Fetching %s", name)
    model, _, revision = name.partition("@")
    small_files = [*SMALL_FILES, *HUB_DESCRIPTION_FILES, "*.model", "*.spm"]
    folder = _fetch(model, revision or None, small_files)
    _architecture(name, read_json(folder / CONFIG))  # refuse another family before fetching more
    commit = folder.name  # a branch may move meanwhile
    _fetch(model, commit, ["model*.safetensors", f"{SAFETENSORS}.index.json"])
    if not hub_files.weight_files(folder):
        hub_files.safe_torch(name)
        _fetch(model, commit, ["pytorch_model*.bin", f"{PICKLE}.index.json"])
    return folder


def read(folder: Path, name: str | None = None) -> Imported:
    """`name` stands for the folder in messages."""
    shown, config = Path(name or folder), read_json(folder / CONFIG)
    keys, naming = _architecture(shown, config)
    tied = is_tied(config)
    tensors, sharing, copies = _resolve_ties(hub_files.read_tensors(folder), naming, tied, shown)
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
    """Returns the tensors under the names that we look for, `share_embeddings`, and the names of
    copies. Files hold a tied matrix under any or all of its names, and configs misreport ties."""
    shared = naming.name("embeddings/shared")
    source, target, output = (
        next((name for name in tensors.shapes if re.fullmatch(pattern, name)), "")
        for pattern in _MATRICES
    )
    copies = [shared, *filter(None, (source, target, output))]
    fallback = next((name for name in copies if name in tensors.shapes), shared)
    source, target = source or fallback, target or fallback
    output = output or target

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


def _fetch(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Downloads the matching files. Returns their folder in the cache, named by the commit."""
    try:
        import huggingface_hub.utils
    except ImportError:
        raise UserError(
            f"{name} does not exist as a folder; to fetch it by name: pip install huggingface_hub"
        ) from None

    class NoBar(huggingface_hub.utils.tqdm):  # `disable_progress_bars` would hold for the process
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

    options = {"revision": revision, "allow_patterns": list(patterns), "tqdm_class": NoBar}
    try:
        return Path(huggingface_hub.snapshot_download(name, **options))
    except Exception as error:  # the client raises those of its HTTP library too
        raise _explained(error, name, revision) from None


def _explained(error: Exception, name: str, revision: str | None) -> Exception:
    from huggingface_hub import constants, errors

    causes: list[BaseException] = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    # By their text, which is all that the client's native downloader passes on.
    for reason in map(os.strerror, _DISK_FAULTS):
        if reason in str(error) and not isinstance(error, errors.LocalEntryNotFoundError):
            return RunError(
                f"cannot store {name} in {constants.HF_HUB_CACHE}: {reason}; make room or allow "
                "writing, or set HF_HUB_CACHE to another folder"
            )
    # A token that may not read gated models gets a plain refusal, which says so.
    if isinstance(error, errors.GatedRepoError) or "gated repositories" in str(causes):
        return UserError(
            f"{name} is a gated model; ask for access at {constants.ENDPOINT}/{name}, and log in "
            "with `hf auth login` or HF_TOKEN, using a token that may read gated models"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return UserError(f"{name} has no revision {revision}; name a branch, tag or commit of it")
    if isinstance(error, errors.RepositoryNotFoundError):
        return UserError(
            f"{name} does not exist as a folder, and Hugging Face has no public model of that "
            "name; check the name, or for a private model log in with `hf auth login` or HF_TOKEN"
        )
    answers = [cause for cause in causes if isinstance(cause, errors.HfHubHTTPError)]
    reason = str((answers or causes)[0]).strip().partition("\n")[0].rstrip(".")
    asked = f"{name}@{revision}" if revision else name
    return UserError(
        f"{asked} does not exist as a folder, and Hugging Face gave no model of that name "
        f"({reason or type(error).__name__}); check the name and the connection"
    )
