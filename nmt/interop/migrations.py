"""Turns what an earlier release's export holds into today's description, as data."""

import json
from pathlib import Path
from typing import Any

from nmt.errors import UserError
from nmt.interop.hub_files import read_json
from nmt.interop.tokenizer_files import USAGE_FILE
from nmt.tokens.codec import SIDES
from nmt.tokens.storage import read_file, reader_of, restore_tokenizer


def description_of_0_3(folder: Path, is_saved_model: bool) -> dict[str, Any]:
    """Those exports have only the files that their engine and its caller need."""
    usage = read_json(folder / USAGE_FILE)
    engine = {} if is_saved_model else read_json(folder / "config.json")
    if "kind" in usage["source"]:
        codec = {side: usage[side] for side in SIDES}
    elif engine:  # a Hugging Face family, whose vocabulary only CTranslate2's files list
        codec = {side: _pieces(folder, side, usage[side]["model"], engine) for side in SIDES}
    else:
        raise UserError("it does not list its vocabulary")
    source, target = (restore_tokenizer(codec[side], reader_of(folder)) for side in SIDES)
    has_end = engine.get("add_source_eos") or usage["after_source"]
    codec |= {
        "source_start": [source.start_id] if engine.get("add_source_bos") else [],
        "source_end": [source.end_id] if has_end else [],
        "source_prefix": source.tokens_to_ids(usage["before_source"]),
        "target_prefix": target.tokens_to_ids(usage["target_prefix"]),
    }
    return {"format": 1, "step": 0, "codec": codec, "settings": {"data": {}, "params": {}}}


def _pieces(folder: Path, side: str, model: str, engine: dict[str, Any]) -> dict[str, Any]:
    vocabulary = "shared_vocabulary.json"
    if not (folder / vocabulary).exists():
        vocabulary = f"{side}_vocabulary.json"
    tokens = json.loads(read_file(folder / vocabulary))
    start, end = tokens.index(engine["decoder_start_token"]), tokens.index(engine["eos_token"])
    ids = {"start_id": start, "end_id": end, "never_output": []}
    return {"kind": "pieces", "model": model, "vocabulary": vocabulary, "needs_tag": False, **ids}
