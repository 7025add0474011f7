"""What an export records of itself beside its engine's own files, so that nmt can open it again.

It is a JSON file with the run's settings and the codec, and the files that it names. A huggingface
export has its tokenizers in Hugging Face's files, so it stores only the rest of its codec.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from nmt.config.schema import ParamsConfig, RunConfig
from nmt.errors import UserError
from nmt.interop.hub_files import dump_json, read_json, write_files
from nmt.interop.migrations import description_of_0_3
from nmt.tokens import storage
from nmt.tokens.codec import Codec
from nmt.tokens.markup.markup import GLOSSARY_FILE
from nmt.tokens.tokenizer import Files

_FILE, _FORMAT = "nmt_export.json", 1
_HUB_FILE = "nmt_prefixes.json"
HUB_DESCRIPTION_FILES = _HUB_FILE, GLOSSARY_FILE, storage.LEXICONS_FILE
# What an export needs to translate and score as its checkpoint does.
# No key here may name a file. The sizes let a run that starts from it keep its config.
_KEPT_SETTINGS: dict[str, Any] = {
    "data": dict.fromkeys(["source_language", "target_language", "vocabulary_size"], True)
    | {"subwords": {"vocab_size"}, "placeholders": True},
    "params": set(ParamsConfig.DECODING_KEYS),
    "train": {"seed", "maximum_features_length", "maximum_labels_length"},
    "infer": {"maximum_features_length", "split_sentences"},
    "eval": {"scorers", "bleu_tokenize"},
}
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError)  # what unexpected JSON raises


class Description(NamedTuple):
    step: int
    codec: Codec
    settings: dict[str, Any]


def is_saved_model(folder: Path) -> bool:
    return (folder / "saved_model.pb").is_file()


def is_export(folder: Path) -> bool:
    """True for a ctranslate2 or saved_model export."""
    return is_saved_model(folder.expanduser()) or (folder.expanduser() / "model.bin").is_file()


def write_description(folder: Path, step: int, codec: Codec, config: RunConfig) -> None:
    keys, files = storage.store_codec(replace(codec, hub_files={}))
    _write(_home(folder) / _FILE, {"format": _FORMAT, "step": step, "codec": keys}, files, config)


def write_hub_description(folder: Path, codec: Codec, config: RunConfig) -> None:
    keys, files = storage.store_trained_parts(codec)
    keys["source"] = codec.source.ids_to_tokens(codec.source_prefix)
    keys["target"] = codec.target.ids_to_tokens(codec.target_prefix)
    _write(folder / _HUB_FILE, keys, files, config)


def read_description(folder: Path) -> Description:
    home = _home(folder)
    try:
        if (home / _FILE).exists():
            record = read_json(home / _FILE)
        else:
            record = description_of_0_3(home, is_saved_model(folder))
        if record["format"] <= _FORMAT:
            RunConfig.parse(record["settings"])
            codec = storage.restore_codec(record["codec"], storage.reader_of(home))
            return Description(int(record["step"]), codec, record["settings"])
    except (UserError, *_DAMAGE) as error:
        cause = f" ({str(error).split('; ')[0]})" if isinstance(error, UserError) else ""
        raise UserError(
            f"{folder}: its tokenizer or settings are missing or damaged{cause}; export it again"
        ) from None
    raise UserError(f"{folder} was exported by a newer nmt; upgrade nmt to open it")


def read_hub_description(folder: Path, codec: Codec) -> Description:
    """Completes the `codec` of Hugging Face's own files. Others' models have nothing to add."""
    path = folder / _HUB_FILE
    record = read_json(path, optional=True)
    try:
        source_prefix = codec.source.tokens_to_ids(record.get("source", ()))
        target_prefix = codec.target.tokens_to_ids(record.get("target", ()))
    except _DAMAGE:
        raise UserError(
            f"{path}: does not list tokens of this model; remove it, and set "
            "data.source_prefix and data.target_prefix"
        ) from None
    try:
        codec = storage.restore_trained_parts(codec, record, storage.reader_of(folder))
        if settings := record.get("settings") or {}:  # a download may set only the kept keys
            settings = kept_settings(RunConfig.parse(settings, "settings"))
    except _DAMAGE as error:
        raise UserError(f"{path}: is damaged ({error}); export the model again") from None
    return Description(0, codec.with_prefix_ids(source_prefix, target_prefix), settings)


def _write(path: Path, record: dict[str, Any], files: Files, config: RunConfig) -> None:
    content = dump_json(record | {"settings": kept_settings(config)})
    write_files(path.parent, files | {path.name: content})


def kept_settings(config: RunConfig) -> dict[str, Any]:
    return {"data": {}} | config.model_dump(mode="json", exclude_none=True, include=_KEPT_SETTINGS)


def _home(folder: Path) -> Path:
    return folder / "assets.extra" if is_saved_model(folder) else folder
