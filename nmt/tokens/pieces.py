"""A pretrained model's tokenizer: its own file segments the text, and a vocabulary gives ids."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nmt.tokens.segmenters import JsonSegmenter, Segmenter, SentencePieceSegmenter
from nmt.tokens.tokenizer import Files, ReadFile, Tokenizer

# Marian's, M2M100's and NLLB's ways to name a language.
TAG = re.compile(r">>\S+<<|__[a-z]{2,3}(?:_[A-Za-z]+)?__|[a-z]{3}_[A-Z][a-z]{3}")
_CONTROL = re.compile(r"</?s>|<(pad|unk|mask|extra_id_\d+|unused_\d+)>")
_LEADING_TAG = re.compile(rf"\s*({TAG.pattern})")


def is_text(token: str) -> bool:
    """False for a language tag or a control token."""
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

    def __post_init__(self) -> None:
        self.size, self.unknown_id = len(self.vocabulary), self.vocabulary.index("<unk>")
        ids = {token: index for index, token in enumerate(self.vocabulary)}
        self.tags = {token: index for token, index in ids.items() if TAG.fullmatch(token)}
        self._text_ids = {token: index for token, index in ids.items() if is_text(token)}
        self._segmenter: Segmenter
        if self.is_json:
            controls = ids.keys() - self._text_ids.keys()
            self._segmenter = JsonSegmenter(self.model, self.model_name, controls)
        else:
            self._segmenter = SentencePieceSegmenter(self.model, self.model_name)

    @property
    def is_json(self) -> bool:
        return self.model_name.endswith(".json")

    def encode(self, lines: list[str]) -> list[list[int]]:
        parts = [self._split_tags(line) for line in lines]
        pieces = self._segmenter.segment([text for _, text in parts])
        return [
            tags + [self._text_ids.get(piece, self.unknown_id) for piece in line]
            for (tags, _), line in zip(parts, pieces, strict=True)
        ]

    def starts_with_tag(self, line: str) -> bool:
        tags, _ = self._split_tags(line)
        return bool(tags)

    def decode(self, ids: Sequence[int | str]) -> str:
        shown = [i for i in ids if isinstance(i, str) or self.vocabulary[i] in self._text_ids]
        pieces = [i if isinstance(i, str) else self.vocabulary[i] for i in shown]
        return self._segmenter.join(pieces).strip() if pieces else ""

    def tokens(self) -> list[str]:
        return self.vocabulary

    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        vocabulary = f"{prefix}.vocab.json"
        description = {
            "kind": "pieces",
            "model": self.model_name,
            "vocabulary": vocabulary,
            "start_id": self.start_id,
            "end_id": self.end_id,
            "never_output": list(self.never_output),
            "needs_tag": self.needs_tag,
        }
        tokens = json.dumps(self.vocabulary, ensure_ascii=False).encode()
        return description, {self.model_name: self.model, vocabulary: tokens}

    @classmethod
    def restore(cls, stored: dict[str, Any], read: ReadFile) -> "Pieces":
        return cls(
            read(stored["model"]),
            stored["model"],
            json.loads(read(stored["vocabulary"])),
            stored["start_id"],
            stored["end_id"],
            tuple(stored["never_output"]),
            stored["needs_tag"],
        )

    def texts_of(self, line: str) -> list[str]:
        tags, text = self._split_tags(line)
        return [""] * len(tags) + self._segmenter.segment([text])[0]

    def _split_tags(self, line: str) -> tuple[list[int], str]:
        """The ids of the tags that the line begins with, and the rest of it."""
        tags = []
        while (match := _LEADING_TAG.match(line)) and match[1] in self.tags:
            tags.append(self.tags[match[1]])
            line = line[match.end() :].lstrip()
        return tags, line
