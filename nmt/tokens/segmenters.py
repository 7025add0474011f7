"""Splits a pretrained model's text into pieces, with SentencePiece or a `tokenizer.json`."""

import json
from functools import cached_property
from typing import Any, Protocol

from nmt.errors import UserError
from nmt.tokens.subwords import load_sentencepiece
from nmt.tokens.tokenizer import SPACE_MARK


class Segmenter(Protocol):
    def segment(self, lines: list[str]) -> list[list[str]]:
        """The pieces of each line. An unknown piece keeps its text."""

    def join(self, pieces: list[str]) -> str: ...


class SentencePieceSegmenter:
    def __init__(self, model: bytes, name: str) -> None:
        self._processor = load_sentencepiece(model, name)

    def segment(self, lines: list[str]) -> list[list[str]]:
        return self._processor.encode(lines, out_type=str, num_threads=1)

    def join(self, pieces: list[str]) -> str:
        # Marian's joint vocabulary has pieces of the other side, which come back as they are.
        return self._processor.decode(pieces).replace(SPACE_MARK, " ")


class JsonSegmenter:
    """Hugging Face's `tokenizers`, set up never to read text as one of the `controls`."""

    def __init__(self, model: bytes, name: str, controls: set[str]) -> None:
        self._model, self._name, self._controls = model, name, controls

    def segment(self, lines: list[str]) -> list[list[str]]:
        return list(map(self._segment_line, lines))

    def join(self, pieces: list[str]) -> str:
        decoders = _library(self._name).decoders
        own = self._tokenizer.decoder or decoders.Metaspace()
        # mT5 learned to spell rare characters in bytes, whatever its file says.
        return decoders.Sequence([decoders.ByteFallback(), own]).decode(pieces)

    def _segment_line(self, line: str) -> list[str]:
        found = self._tokenizer.encode(line, add_special_tokens=False)
        pieces = [self._pieces[index] for index in found.ids]
        for place, piece in enumerate(pieces):
            if piece.endswith("<unk>"):
                start, stop = found.token_to_chars(place)
                text = line[start:stop].strip()
                # It was unknown once normalised, so it must not pass for a known piece as written.
                pieces[place] = text if self._tokenizer.token_to_id(text) is None else ""
        return pieces

    @cached_property
    def _tokenizer(self) -> Any:
        """Loaded on first use: a large one takes seconds, and not every verb encodes text."""
        keys = json.loads(self._model)
        added, model = keys.get("added_tokens", []), keys["model"]
        keys["added_tokens"] = [token for token in added if token["content"] not in self._controls]
        if isinstance(model["vocab"], list):  # Unigram's, which finds any of its pieces in text
            model["vocab"] = [
                [f"\0{piece}" if piece in self._controls else piece, score]
                for piece, score in model["vocab"]
            ]
        return load_tokenizer_json(json.dumps(keys).encode(), self._name)

    @cached_property
    def _pieces(self) -> dict[int, str]:
        return {index: piece for piece, index in self._tokenizer.get_vocab().items()}


def load_tokenizer_json(model: bytes, name: str) -> Any:
    library = _library(name)
    try:
        return library.Tokenizer.from_buffer(model)
    except Exception as error:  # the library has no class of its own
        raise UserError(
            f"{name}: cannot be read as a tokenizer ({error}); fetch it again"
        ) from None


def _library(name: str) -> Any:
    remedy = "pip install 'tokenizers<1'"  # 1.0 has another interface
    try:
        import tokenizers
    except ImportError:
        raise UserError(f"{name} needs Hugging Face's library: {remedy}") from None
    if not tokenizers.__version__.startswith("0."):
        raise UserError(f"{name} cannot be read with tokenizers {tokenizers.__version__}: {remedy}")
    return tokenizers
