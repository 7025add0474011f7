"""A codec as a JSON description and the files that it names, for checkpoints and exports."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from nmt.config.data import Tokenization
from nmt.text import unreadable
from nmt.tokens.calibration import Calibration
from nmt.tokens.codec import Codec, TrainedDirection
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.pieces import Pieces
from nmt.tokens.privacy import without_paths
from nmt.tokens.splitters import Splitter
from nmt.tokens.subwords import Subwords
from nmt.tokens.tokenizer import Files, ReadFile, Tokenizer
from nmt.tokens.words import Words, load_vocabulary

LEXICONS_FILE = "lexicons.json"
_FRAME_KEYS = ("source_start", "source_end", "source_prefix", "target_prefix")
_FLAGS = ("knows_paragraphs", "lacks_capitals")


def store_codec(codec: Codec) -> tuple[dict[str, Any], Files]:
    is_joint = codec.source is codec.target
    source, source_files = codec.source.store("subwords" if is_joint else "source")
    target, target_files = codec.target.store("subwords" if is_joint else "target")
    keys, files = store_trained_parts(codec)
    keys |= {"source": source, "target": target}
    keys |= {key: list(getattr(codec, key)) for key in (*_FRAME_KEYS, "hub_files")}
    keys["tags_last"] = codec.tags_last
    files |= {f"hub.{name}": content for name, content in without_paths(codec.hub_files).items()}
    kept = {key: keys[key] for key in keys if keys[key] or key in ("source_start", "source_end")}
    return kept, source_files | target_files | files


def restore_codec(keys: dict[str, Any], read: ReadFile) -> Codec:
    source = restore_tokenizer(keys["source"], read)
    target = source if keys["target"] == keys["source"] else restore_tokenizer(keys["target"], read)
    fields: dict[str, Any] = {key: tuple(keys.get(key, ())) for key in _FRAME_KEYS}
    fields["tags_last"] = keys.get("tags_last", False)
    hub_files = {name: read(f"hub.{name}") for name in keys.get("hub_files", ())}
    return restore_trained_parts(Codec(source, target, hub_files=hub_files, **fields), keys, read)


def store_trained_parts(codec: Codec) -> tuple[dict[str, Any], Files]:
    """Stores what a run adds to a tokenizer, and Hugging Face's files have no place for."""
    keys: dict[str, Any] = {"directions": list(codec.directions)} if codec.directions else {}
    files: Files = {}
    if codec.unlearned:
        keys["unlearned"] = codec.unlearned
    keys |= {flag: True for flag in _FLAGS if getattr(codec, flag)}
    if codec.calibrations:
        keys["calibrations"] = {key: asdict(own) for key, own in codec.calibrations.items()}
    if codec.markup:
        keys["markup"], files = codec.markup.store()
    if codec.lexicons:
        terms = {direction: lexicon.terms for direction, lexicon in codec.lexicons.items()}
        keys["lexicons"] = LEXICONS_FILE
        files[LEXICONS_FILE] = json.dumps(terms, ensure_ascii=False).encode()
    return keys, files


def restore_trained_parts(codec: Codec, keys: dict[str, Any], read: ReadFile) -> Codec:
    directions = tuple(
        TrainedDirection(source, target, tuple(source_prefix), tuple(target_prefix))
        for source, target, source_prefix, target_prefix in keys.get("directions", ())
    )
    markup = Markup.restore(keys.get("markup", {}), read)
    stored = json.loads(read(keys["lexicons"])) if "lexicons" in keys else {}
    lexicons = {direction: Glossary(terms) for direction, terms in stored.items()}
    fits = {key: Calibration(**own) for key, own in keys.get("calibrations", {}).items()}
    codec = replace(codec, directions=directions, markup=markup, lexicons=lexicons)
    flags: dict[str, Any] = {flag: flag in keys for flag in _FLAGS}
    return replace(codec, unlearned=keys.get("unlearned", ""), calibrations=fits, **flags)


def restore_tokenizer(description: dict[str, Any], read: ReadFile) -> Tokenizer:
    if description["kind"] == "subwords":
        return Subwords(read(description["model"]))
    if description["kind"] == "pieces":
        return Pieces.restore(description, read)
    splitter = Splitter(Tokenization.parse(description["tokenization"]), read)
    return Words(splitter, load_vocabulary(read(description["vocabulary"])))


def codec_identity(codec: Codec) -> list[object]:
    """A cache key. Codecs with the same identity turn a corpus into the same ids."""
    description, files = store_codec(replace(codec, lexicons={}, calibrations={}))
    return [description, {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}]


def reader_of(folder: Path) -> ReadFile:
    """Reads the files that a description names. A name cannot lead out of the folder."""
    return lambda name: read_file(folder / Path(name).name)


def read_file(path: str | Path) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise unreadable(str(path), error) from None
