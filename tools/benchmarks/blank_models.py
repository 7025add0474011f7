"""Hugging Face folders of NLLB's shapes, whose weights are zeros that take no room on the disk."""

import json
import math
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceTrainer

from nmt.config.model import Architecture
from nmt.interop.families import family
from nmt.model.layout import Layout

# The layers of each stack, the width, and the FFN's width.
NLLB = {"600M": (12, 1024, 4096), "1.3B": (24, 1024, 8192), "3.3B": (24, 2048, 8192)}
PREFIXES = {"source_prefix": "eng_Latn", "target_prefix": "deu_Latn"}
_VOCABULARY = 256_206


def learn_pieces(lines: Iterable[str], count: int) -> bytes:
    model = BytesIO()
    keys: dict[str, Any] = {"model_type": "bpe", "character_coverage": 1.0, "minloglevel": 2}
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=count, **keys
    )
    return model.getvalue()


def blank_nllb(folder: Path, size: str, pieces: bytes) -> Path:
    """`pieces` is a SentencePiece model. The rest of the 256,206 rows stay unused."""
    layers, width, inner = NLLB[size]
    config = {"model_type": "m2m_100", "d_model": width, "vocab_size": _VOCABULARY}
    config["attention_dropout"] = 0.1
    for stack in ("encoder", "decoder"):
        config |= {f"{stack}_layers": layers, f"{stack}_ffn_dim": inner}
        config[f"{stack}_attention_heads"] = 16
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "sentencepiece.bpe.model").write_bytes(pieces)
    tags = {"extra_special_tokens": list(PREFIXES.values())}
    (folder / "tokenizer_config.json").write_text(json.dumps(tags))

    keys, naming = family(config)
    layout = Layout(Architecture(**keys(config), share_embeddings="all"), _VOCABULARY, _VOCABULARY)
    header, end = {}, 0
    for name, shape in naming.shapes(layout).items():
        start, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    with open(folder / "model.safetensors", "wb") as file:
        text = json.dumps(header).encode()
        file.truncate(file.write(len(text).to_bytes(8, "little") + text) + end)
    return folder
