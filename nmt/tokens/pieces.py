"""A pretrained model's tokenizer: its own file segments the text, and a vocabulary gives ids."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from nmt.errors import UserError
from nmt.tokens.privacy import without_paths
from nmt.tokens.subwords import load_sentencepiece
from nmt.tokens.tokenizer import SPACE_MARK, Files, ReadFile, Tokenizer

# Marian's, M2M100's and NLLB's ways to name a language.
TAG = re.compile(r">>\S+<<|__[a-z]{2,3}(?:_[A-Za-z]+)?__|[a-z]{3}_[A-Z][a-z]{3}")
_CONTROL = re.compile(r"</?s>|<(pad|unk|mask|extra_id_\d+|unused_\d+)>")
_LONGEST_PIECE = 16  # characters, as SentencePiece learns them
_LEADING_TAG = re.compile(rf"\s*({TAG.pattern})")


def is_text(token: str) -> bool:
    return not (TAG.fullmatch(token) or _CONTROL.fullmatch(token))


@dataclass
class Pieces(Tokenizer):
    """A line may begin with language tags. Decoding leaves them out, with all control tokens."""

    model: bytes  # a SentencePiece model, or a tokenizer.json
    model_name: str  # of its file, as the pretrained model has it
    vocabulary: list[str]
    start_id: int
    end_id: int
    never_output: tuple[int, ...]
    needs_tag: bool
    respells: bool = True  # whether a piece that the vocabulary lacks is spelled with others
    added_words: tuple[str, ...] = ()  # which the SentencePiece model lacks; they stay whole

    def __post_init__(self) -> None:
        self.size, self.unknown_id = len(self.vocabulary), self.vocabulary.index("<unk>")
        ids = {token: index for index, token in enumerate(self.vocabulary)}
        self.tags = {token: index for token, index in ids.items() if TAG.fullmatch(token)}
        self._text_ids = {token: index for token, index in ids.items() if is_text(token)}
        self._segmenter: _JsonSegmenter | _SentencePieceSegmenter
        if self.is_json:
            controls = ids.keys() - self._text_ids.keys()
            self._segmenter = _JsonSegmenter(self.model, self.model_name, controls)
        else:
            self._segmenter = _SentencePieceSegmenter(self.model, self.model_name, self.added_words)

    @property
    def is_json(self) -> bool:
        return self.model_name.endswith(".json")

    def encode(self, lines: list[str]) -> list[list[int]]:
        parts = [self._split_tags(line) for line in lines]
        pieces = self._segment([text for _, text in parts])
        return [
            tags + [self._text_ids.get(piece, self.unknown_id) for piece in line]
            for (tags, _), line in zip(parts, pieces, strict=True)
        ]

    def starts_with_tag(self, line: str) -> bool:
        return bool(self._split_tags(line)[0])

    def decode(self, ids: Sequence[int | str]) -> str:
        shown = [i for i in ids if isinstance(i, str) or self.vocabulary[i] in self._text_ids]
        pieces = [i if isinstance(i, str) else self.vocabulary[i] for i in shown]
        return self._segmenter.join(pieces).strip() if pieces else ""

    def tokens(self) -> list[str]:
        return self.vocabulary

    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        name = f"{prefix}.vocab.json"
        keys: dict[str, Any] = {"kind": "pieces", "model": self.model_name, "vocabulary": name}
        keys |= {"start_id": self.start_id, "end_id": self.end_id, "respells": self.respells}
        keys |= {"never_output": list(self.never_output), "needs_tag": self.needs_tag}
        keys["added_words"] = list(self.added_words)
        tokens = json.dumps(self.vocabulary, ensure_ascii=False).encode()
        return keys, without_paths({self.model_name: self.model, name: tokens})

    @classmethod
    def restore(cls, keys: dict[str, Any], read: ReadFile) -> "Pieces":
        name, vocabulary = keys["model"], json.loads(read(keys["vocabulary"]))
        ids = keys["start_id"], keys["end_id"], tuple(keys["never_output"])
        spelling = keys.get("respells", False), tuple(keys.get("added_words", ()))
        return cls(read(name), name, vocabulary, *ids, keys["needs_tag"], *spelling)

    def texts_of(self, line: str) -> list[str]:
        tags, text = self._split_tags(line)
        return [""] * len(tags) + self._segment([text])[0]

    def _segment(self, texts: list[str]) -> list[list[str]]:
        lines = self._segmenter.segment(texts)
        if self.is_json or not self.respells:
            return lines
        return [[part for piece in line for part in self._spelled(piece)] for line in lines]

    def _spelled(self, piece: str) -> list[str]:
        """The piece in the vocabulary's longest parts, or whole if it has none for a character.

        Opus-MT's vocabulary lacks some pieces of its SentencePiece models, such as `▁—`.
        """
        if piece in self._text_ids:
            return [piece]
        parts, start = [], 0
        while start < len(piece):
            candidates = (piece[start : start + size] for size in range(_LONGEST_PIECE, 0, -1))
            part = next(filter(self._text_ids.__contains__, candidates), None)
            if part is None:
                return [piece]
            parts.append(part)
            start += len(part)
        return parts

    def _split_tags(self, line: str) -> tuple[list[int], str]:
        """The ids of the tags that the line begins with, and the rest of it."""
        tags = []
        while (match := _LEADING_TAG.match(line)) and match[1] in self.tags:
            tags.append(self.tags[match[1]])
            line = line[match.end() :].lstrip()
        return tags, line


class _SentencePieceSegmenter:
    def __init__(self, model: bytes, name: str, added_words: Sequence[str]) -> None:
        self._processor, self._words = load_sentencepiece(model, name), set(added_words)
        longest_first = map(re.escape, sorted(added_words, key=len, reverse=True))
        self._at_words = re.compile(f"({'|'.join(longest_first)})")

    def segment(self, lines: list[str]) -> list[list[str]]:
        """As in `transformers`, the texts on both sides of an added word are segmented apart."""
        encode = partial(self._processor.encode, out_type=str, num_threads=1)
        if not self._words:
            return encode(lines)
        return [
            [p for part in parts for p in ([part] if part in self._words else encode(part))]
            for parts in map(self._at_words.split, lines)
        ]

    def join(self, pieces: list[str]) -> str:
        pieces = [SPACE_MARK + piece if piece in self._words else piece for piece in pieces]
        # Marian's joint vocabulary has pieces of the other side, which come back as they are.
        return self._processor.decode(pieces).replace(SPACE_MARK, " ")


class _JsonSegmenter:
    """Hugging Face's `tokenizers`, set up never to read text as one of the `controls`."""

    def __init__(self, model: bytes, name: str, controls: set[str]) -> None:
        self._model, self._name, self._controls = model, name, controls

    def segment(self, lines: list[str]) -> list[list[str]]:
        """The pieces of each line. An unknown piece keeps its text, as in SentencePiece."""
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
                text = line[slice(*found.token_to_chars(place))].strip()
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
        fault = f"{name}: cannot be read as a tokenizer ({error}); fetch it again"
        raise UserError(fault) from None


def _library(name: str) -> Any:
    remedy = "pip install 'tokenizers<1'"  # 1.0 has another interface
    try:
        import tokenizers
    except ImportError:
        raise UserError(f"{name} needs Hugging Face's library: {remedy}") from None
    if not tokenizers.__version__.startswith("0."):
        raise UserError(f"{name} cannot be read with tokenizers {tokenizers.__version__}: {remedy}")
    return tokenizers
