"""The tokenizer files that go with an exported model."""

import json
from pathlib import Path
from typing import Any

from nmt.interop import hub_files
from nmt.interop.hub_files import CONFIG, GENERATION, TOKENIZER, TOKENIZER_CONFIG, dump_json
from nmt.tokens.codec import SIDES, Codec
from nmt.tokens.pieces import TAG, Pieces, load_tokenizer_json
from nmt.tokens.privacy import without_paths
from nmt.tokens.storage import store_codec
from nmt.tokens.tokenizer import Files

USAGE_FILE = "tokenization.json"


def write_tokenizers(folder: Path, codec: Codec, before: list[str], after: list[str]) -> None:
    """`before` and `after` are the tokens that the caller must put around a source sentence."""
    description, files = store_codec(codec)
    usage = {side: description[side] for side in SIDES}
    if codec.hub_files:
        files = updated_hub_files(codec)
        files = {name: files[name] for name in files if name not in (CONFIG, GENERATION)}
        usage = {side: {"model": usage[side]["model"]} for side in SIDES}
    prefix = codec.target.ids_to_tokens(codec.target_prefix)
    usage |= {"before_source": before, "after_source": after, "target_prefix": prefix}
    hub_files.write_files(folder, files | {USAGE_FILE: dump_json(usage)})


def updated_hub_files(codec: Codec) -> Files:
    """The pretrained model's own small files, with the tokens that were added since."""
    files = dict(codec.hub_files)
    for side in (codec.source, codec.target):
        assert isinstance(side, Pieces)
        files[side.model_name] = side.model
    files = without_paths(files)
    config, tokens = json.loads(files[CONFIG]), codec.source.tokens()
    size, is_marian = config["vocab_size"], config["model_type"] == "marian"
    if size == len(tokens):
        return files
    if is_marian:
        for name, side in (("vocab.json", codec.source), ("target_vocab.json", codec.target)):
            if name in files:
                files[name] = dump_json({token: i for i, token in enumerate(side.tokens())})
    has_json = TOKENIZER in files
    if has_json:
        files[TOKENIZER] = with_new_tokens(files[TOKENIZER], tokens, size, tokens[size:])
    settings = json.loads(files.get(TOKENIZER_CONFIG, b"{}"))
    if not has_json or "added_tokens_decoder" in settings:
        # Those two have the new characters in their own vocabularies by now.
        entries = _added_tokens(tokens, size, with_characters=not (has_json or is_marian))
        settings.setdefault("added_tokens_decoder", {}).update(entries)
        files[TOKENIZER_CONFIG] = dump_json(settings)
    return files


def with_new_tokens(tokenizer_json: bytes, tokens: list[str], size: int, new: list[str]) -> bytes:
    """A tokenizer.json of `size` tokens, extended to `tokens`. The library splits a word at an
    added token, so `new` characters join the model's own pieces, which must then list every row."""
    keys = json.loads(tokenizer_json)
    if characters := [token for token in new if len(token) == 1]:
        normalizer = load_tokenizer_json(tokenizer_json, TOKENIZER).normalizer
        altered = [c for c in characters if normalizer and c not in normalizer.normalize_str(c)]
        if altered:
            keys["normalizer"] = _normalizer_keeping(altered, keys["normalizer"])
        vocabulary = keys["model"]["vocab"]
        if isinstance(vocabulary, list):  # Unigram's, with scores
            lowest = min(score for _, score in vocabulary)
            vocabulary += [[token, lowest] for token in tokens[len(vocabulary) :]]
        else:
            vocabulary |= {token: index for index, token in enumerate(tokens)}
    entries = _added_tokens(tokens, size, with_characters=False)
    kept = [token for token in keys.get("added_tokens", []) if token["id"] not in entries]
    added = [{"id": index, **entry} for index, entry in entries.items()]
    keys["added_tokens"] = sorted(kept + added, key=lambda token: token["id"])
    return dump_json(keys)


def _added_tokens(tokens: list[str], size: int, with_characters: bool) -> dict[int, dict[str, Any]]:
    """The tokens past the first `size`, by id, as `transformers` lists them."""
    # It numbers added tokens on from its last, so rows of padding need tokens too.
    padding = [index for index in range(size) if tokens[index] == f"<unused_{index}>"]
    if "__en__" in tokens:  # M2M100's tokenizer does not count its tags, unless they are listed
        padding = [index for index in range(size) if TAG.fullmatch(tokens[index])] + padding
    flags = dict.fromkeys(("lstrip", "rstrip", "normalized", "single_word"), False)
    entries = {}
    for index in (*padding, *range(size, len(tokens))):
        if with_characters or len(tokens[index]) > 1:
            is_special = index < size or bool(TAG.fullmatch(tokens[index]))
            entries[index] = {"content": tokens[index], "special": is_special, **flags}
    return entries


def _normalizer_keeping(characters: list[str], normalizer: dict[str, Any]) -> dict[str, Any]:
    """Swaps the characters for private-use ones while the normalizer runs, and back again."""

    def replacing(old: str, new: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    private = {character: chr(0x100000 + ord(character) % 0xFFFD) for character in characters}
    there = [replacing(character, private[character]) for character in private]
    back = [replacing(private[character], character) for character in private]
    return {"type": "Sequence", "normalizers": [*there, normalizer, *back]}
