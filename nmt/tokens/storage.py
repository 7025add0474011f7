"""A codec as a JSON description and the files that it names, for checkpoints and exports."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from nmt.config.data import Tokenization
from nmt.text import unreadable
from nmt.tokens.codec import Codec, TrainedDirection
from nmt.tokens.markup.markup import Markup
from nmt.tokens.markup.terms import Glossary
from nmt.tokens.pieces import Pieces
from nmt.tokens.splitters import Splitter
from nmt.tokens.subwords import Subwords
from nmt.tokens.tokenizer import Files, ReadFile, Tokenizer
from nmt.tokens.words import Words, load_vocabulary

LEXICONS_FILE = "lexicons.json"
_HUB_PREFIX = "hub."


def store_codec(codec: Codec) -> tuple[dict[str, Any], Files]:
    is_joint = codec.source is codec.target
    source, source_files = codec.source.store("subwords" if is_joint else "source")
    target, target_files = codec.target.store("subwords" if is_joint else "target")
    trained, trained_files = store_trained_parts(codec)
    description: dict[str, Any] = {
        "source": source,
        "target": target,
        "source_start": list(codec.source_start),
        "source_end": list(codec.source_end),
    }
    optional = {
        "source_prefix": list(codec.source_prefix),
        "target_prefix": list(codec.target_prefix),
        "hub_files": list(codec.hub_files),
        "tags_last": codec.tags_last,
        "unlearned": codec.unlearned,
    }
    description |= {key: value for key, value in optional.items() if value}
    hub_files = {_HUB_PREFIX + name: content for name, content in codec.hub_files.items()}
    return description | trained, source_files | target_files | trained_files | hub_files


def restore_codec(description: dict[str, Any], read: ReadFile) -> Codec:
    source = target = restore_tokenizer(description["source"], read)
    if description["target"] != description["source"]:
        target = restore_tokenizer(description["target"], read)
    codec = Codec(
        source,
        target,
        source_start=tuple(description.get("source_start", ())),
        source_end=tuple(description.get("source_end", ())),
        source_prefix=tuple(description.get("source_prefix", ())),
        target_prefix=tuple(description.get("target_prefix", ())),
        hub_files={name: read(_HUB_PREFIX + name) for name in description.get("hub_files", ())},
        tags_last=description.get("tags_last", False),
        unlearned=description.get("unlearned", ""),
    )
    return restore_trained_parts(codec, description, read)


def store_trained_parts(codec: Codec) -> tuple[dict[str, Any], Files]:
    """Stores the directions, the markup and the lexicons, where the codec has them."""
    keys: dict[str, Any] = {}
    files: Files = {}
    if codec.directions:
        keys["directions"] = list(codec.directions)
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
    return replace(codec, directions=directions, markup=markup, lexicons=lexicons)


def restore_tokenizer(description: dict[str, Any], read: ReadFile) -> Tokenizer:
    if description["kind"] == "subwords":
        return Subwords(read(description["model"]))
    if description["kind"] == "pieces":
        return Pieces.restore(description, read)
    splitter = Splitter(Tokenization.parse(description["tokenization"]), read)
    return Words(splitter, load_vocabulary(read(description["vocabulary"])))


def codec_identity(codec: Codec) -> list[object]:
    """A cache key. Codecs with the same identity turn a corpus into the same ids."""
    description, files = store_codec(replace(codec, lexicons={}))
    return [description, {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}]


def reader_of(folder: Path) -> ReadFile:
    """Reads the files that a description names. A name cannot lead out of the folder."""
    return lambda name: read_file(folder / Path(name).name)


def read_file(path: str | Path) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise unreadable(str(path), error) from None
