"""A run's prefixes, wording and settings, for which Hugging Face's own files have no place."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nmt.config.schema import RunConfig
from nmt.errors import UserError
from nmt.interop.description import kept_settings
from nmt.interop.hub_files import read_json
from nmt.interop.tokenizer_files import dump_json
from nmt.optim.options import ParameterError
from nmt.tokens.codec import Codec
from nmt.tokens.codec_builder import SIDES, read_file
from nmt.tokens.markup.markup import GLOSSARY_FILE
from nmt.tokens.storage import LEXICONS_FILE, restore_trained_parts, store_trained_parts

PREFIXES_FILE = "nmt_prefixes.json"
OUR_FILES = PREFIXES_FILE, GLOSSARY_FILE, LEXICONS_FILE


def write_prefixes(folder: Path, codec: Codec, config: RunConfig | None) -> None:
    prefixes: dict[str, Any] = {
        side: [getattr(codec, side).tokens()[index] for index in getattr(codec, f"{side}_prefix")]
        for side in SIDES
    }
    prefixes |= {"settings": kept_settings(config)} if config else {}
    wording, files = store_trained_parts(codec)
    prefixes |= wording
    for name, content in files.items():
        (folder / name).write_bytes(content)
    if any(prefixes.values()):
        (folder / PREFIXES_FILE).write_bytes(dump_json(prefixes))


def stored_settings(folder: Path) -> dict[str, Any] | None:
    settings = read_json(path := folder / PREFIXES_FILE, optional=True).get("settings")
    try:
        return settings and kept_settings(RunConfig.parse(settings, "settings"))
    except ParameterError as error:
        raise UserError(f"{path}: {error}; export the model again") from None


def with_stored_prefixes(codec: Codec, folder: Path) -> Codec:
    stored = read_json(folder / PREFIXES_FILE, optional=True)
    try:
        ids: dict[str, Any] = {
            f"{side}_prefix": tuple(map(getattr(codec, side).tokens().index, stored.get(side, ())))
            for side in SIDES
        }
    except (ValueError, TypeError):
        raise UserError(
            f"{folder / PREFIXES_FILE}: does not list tokens of this model; remove it, and set "
            "data.source_prefix and data.target_prefix"
        ) from None
    codec = restore_trained_parts(
        codec, stored, lambda name: read_file(str(folder / Path(name).name))
    )
    return replace(codec, **ids)
