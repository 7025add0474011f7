"""The tokenizer files that go with an exported model."""

import json
from pathlib import Path
from typing import Any

from nmt.interop.hub_tokenizers import TOKENIZER, TOKENIZER_CONFIG
from nmt.tokens.codec import Codec
from nmt.tokens.pieces import TAG, Pieces
from nmt.tokens.segmenters import load_tokenizer_json
from nmt.tokens.tokenizer import Files

USAGE_FILE = "tokenization.json"


def write_tokenizers(folder: Path, codec: Codec, before: list[str], after: list[str]) -> None:
    """`before` and `after` are the tokens that the caller must put around a source sentence."""
    description, files = codec.store()
    sides = {side: description[side] for side in ("source", "target")}
    if codec.hub_files:
        files = {name: data for name, data in hub_files(codec).items() if name != "config.json"}
        files.pop("generation_config.json", None)
        sides = {side: {"model": keys["model"]} for side, keys in sides.items()}
    prefix = [codec.target.tokens()[index] for index in codec.target_prefix]
    usage = sides | {"before_source": before, "after_source": after, "target_prefix": prefix}
    for name, content in (files | {USAGE_FILE: dump_json(usage)}).items():
        (folder / name).write_bytes(content)


def hub_files(codec: Codec) -> Files:
    """The pretrained model's own small files, with the tokens that were added since."""
    files = dict(codec.hub_files)
    for side in (codec.source, codec.target):
        assert isinstance(side, Pieces)
        files[side.model_name] = side.model
    config, tokens = json.loads(files["config.json"]), codec.source.tokens()
    if (size := config["vocab_size"]) == len(tokens):
        return files
    entries = added_tokens(tokens, size)
    settings = json.loads(files.get(TOKENIZER_CONFIG, b"{}"))
    if config["model_type"] == "marian":
        for name, side in (("vocab.json", codec.source), ("target_vocab.json", codec.target)):
            if name in files:
                files[name] = dump_json({token: i for i, token in enumerate(side.tokens())})
    if TOKENIZER in files:
        files[TOKENIZER] = _with_new_tokens(files[TOKENIZER], tokens, size, tokens[size:])
    if TOKENIZER in files or config["model_type"] == "marian":
        entries = {i: entry for i, entry in entries.items() if len(entry["content"]) > 1}
    if TOKENIZER not in files or "added_tokens_decoder" in settings:
        settings.setdefault("added_tokens_decoder", {}).update(entries)
        files[TOKENIZER_CONFIG] = dump_json(settings)
    return files


def added_tokens(tokens: list[str], size: int) -> dict[int, dict[str, Any]]:
    """The tokens past the first `size`, as `transformers` lists them."""
    # It numbers added tokens on from its last, so rows of padding need tokens too.
    padding = [index for index in range(size) if tokens[index] == f"<unused_{index}>"]
    if "__en__" in tokens:  # M2M100's tokenizer does not count its tags, unless they are listed
        padding = [index for index in range(size) if TAG.fullmatch(tokens[index])] + padding
    return {
        index: {
            "content": tokens[index],
            "special": index < size or bool(TAG.fullmatch(tokens[index])),
        }
        | dict.fromkeys(("lstrip", "rstrip", "normalized", "single_word"), False)
        for index in (*padding, *range(size, len(tokens)))
    }


def _with_new_tokens(tokenizer_json: bytes, tokens: list[str], size: int, new: list[str]) -> bytes:
    """`tokens` past the first `size` are added. A word is cut at an added token, so characters
    join the model's own pieces instead, which must then list every row."""
    keys = json.loads(tokenizer_json)
    entries, characters = added_tokens(tokens, size), [token for token in new if len(token) == 1]
    if characters:
        normalizer = load_tokenizer_json(tokenizer_json, TOKENIZER).normalizer
        altered = [c for c in characters if normalizer and c not in normalizer.normalize_str(c)]
        if altered:
            keys["normalizer"] = _sparing(keys["normalizer"], altered)
        vocabulary = keys["model"]["vocab"]
        if isinstance(vocabulary, list):  # Unigram's, with scores
            lowest = min(score for _, score in vocabulary)
            vocabulary += [[token, lowest] for token in tokens[len(vocabulary) :]]
        else:
            vocabulary |= {token: index for index, token in enumerate(tokens)}
    words = {index: entry for index, entry in entries.items() if len(entry["content"]) > 1}
    return with_added_tokens(dump_json(keys), words)


def _sparing(normalizer: dict[str, Any], characters: list[str]) -> dict[str, Any]:
    """These go through it in the guise of characters of private use."""

    def replacing(old: str, new: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    guises = {character: chr(0x100000 + ord(character) % 0xFFFD) for character in characters}
    there = [replacing(character, guise) for character, guise in guises.items()]
    back = [replacing(guise, character) for character, guise in guises.items()]
    return {"type": "Sequence", "normalizers": [*there, normalizer, *back]}


def with_added_tokens(tokenizer_json: bytes, entries: dict[int, dict[str, Any]]) -> bytes:
    keys = json.loads(tokenizer_json)
    kept = [token for token in keys.get("added_tokens", []) if token["id"] not in entries]
    added = [{"id": index, **entry} for index, entry in entries.items()]
    keys["added_tokens"] = sorted(kept + added, key=lambda token: token["id"])
    return dump_json(keys)


def dump_json(data: Any) -> bytes:
    return json.dumps(data, indent=1, ensure_ascii=False).encode() + b"\n"
