"""What a ctranslate2 or saved_model export records of itself, so that it can be opened again."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from nmt.config.schema import ParamsConfig, RunConfig
from nmt.errors import UserError
from nmt.interop.hub_files import read_json
from nmt.interop.tokenizer_files import USAGE_FILE, dump_json
from nmt.tokens.codec import Codec
from nmt.tokens.codec_builder import SIDES, read_file
from nmt.tokens.pieces import Pieces

_FILE, _FORMAT = "nmt_export.json", 1
_KEPT = {
    "data": {"source_language", "target_language"},
    "params": set(ParamsConfig.DECODING_KEYS),
    "train": {"maximum_features_length", "maximum_labels_length"},
    "infer": {"maximum_features_length"},
    "eval": {"scorers", "bleu_tokenize"},
}


class Description(NamedTuple):
    step: int
    codec: Codec
    settings: dict[str, Any]


def is_saved_model(folder: Path) -> bool:
    return (folder / "saved_model.pb").is_file()


def is_export(folder: Path) -> bool:
    return is_saved_model(folder := folder.expanduser()) or (folder / "model.bin").is_file()


def kept_settings(config: RunConfig) -> dict[str, Any]:
    """Those that an export needs to translate and score as its checkpoint does."""
    return {"data": {}} | config.model_dump(mode="json", exclude_none=True, include=_KEPT)


def write_description(folder: Path, step: int, codec: Codec, config: RunConfig) -> None:
    keys, files = replace(codec, hub_files={}).store()
    record = {"format": _FORMAT, "step": step, "codec": keys, "settings": kept_settings(config)}
    for name, content in (files | {_FILE: dump_json(record)}).items():
        (_home(folder) / name).write_bytes(content)


def read_description(folder: Path) -> Description:
    home = _home(folder)
    try:
        if not (home / _FILE).exists():
            return Description(0, _codec_of_0_3(folder), {"data": {}, "params": {}})
        if (record := read_json(home / _FILE))["format"] <= _FORMAT:
            RunConfig.parse(record["settings"])
            return Description(
                int(record["step"]), _codec(home, record["codec"]), record["settings"]
            )
    except (UserError, LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f" ({str(error).split('; ')[0]})" if isinstance(error, UserError) else ""
        raise UserError(
            f"{folder}: its tokenizer or settings are missing or damaged{cause}; export it again"
        ) from None
    raise UserError(f"{folder} was exported by a newer nmt; upgrade nmt to open it")


def _home(folder: Path) -> Path:
    return folder / "assets.extra" if is_saved_model(folder) else folder


def _codec(home: Path, keys: dict[str, Any]) -> Codec:
    return Codec.restore(keys, lambda name: read_file(str(home / Path(name).name)))


def _codec_of_0_3(folder: Path) -> Codec:
    """Those exports have only the files that their engine and its caller need."""
    usage = read_json(_home(folder) / USAGE_FILE)
    keys = {} if is_saved_model(folder) else read_json(folder / "config.json")
    if "kind" in usage["source"]:
        codec = _codec(_home(folder), {side: usage[side] for side in SIDES})
    elif keys:
        sides = [_pieces(folder, side, usage[side]["model"], keys) for side in SIDES]
        codec = Codec(sides[0], sides[1])
    else:
        raise UserError("it does not list its vocabulary")
    source, target = codec.source, codec.target
    after = [source.end_id] if keys.get("add_source_eos") or usage["after_source"] else []
    return replace(
        codec,
        source_start=(source.start_id,) if keys.get("add_source_bos") else (),
        source_end=tuple(after),
        source_prefix=tuple(map(source.tokens().index, usage["before_source"])),
        target_prefix=tuple(map(target.tokens().index, usage["target_prefix"])),
    )


def _pieces(folder: Path, side: str, model: str, keys: dict[str, Any]) -> Pieces:
    shared = folder / "shared_vocabulary.json"
    listed = shared if shared.exists() else folder / f"{side}_vocabulary.json"
    tokens = json.loads(read_file(str(listed)))
    start, end = (tokens.index(keys[key]) for key in ("decoder_start_token", "eos_token"))
    return Pieces(read_file(str(folder / Path(model).name)), model, tokens, start, end, (), False)
