"""The interface of a tokenizer, which turns one side's text into ids and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from nmt.tokens.case_marks import MARK

Files = dict[str, bytes]  # contents by name
ReadFile = Callable[[str], bytes]
SPACE_MARK = "\u2581"  # how SentencePiece writes a space


class Tokenizer(ABC):
    size: int
    start_id: int
    end_id: int
    unknown_id: int
    never_output: tuple[int, ...]  # ids that decoding must not produce
    tags: Mapping[str, int] = {}  # the ids of a pretrained model's language tags
    needs_tag: bool = False  # whether that model expects a tag in each sentence

    @abstractmethod
    def encode(self, lines: list[str]) -> list[list[int]]:
        """Adds no start or end token. Text never gives their ids, whatever it looks like."""

    @abstractmethod
    def decode(self, ids: Sequence[int | str]) -> str:
        """A string among the ids is a token's text, as `texts_of` gives it."""

    @abstractmethod
    def texts_of(self, line: str) -> list[str]:
        """The text of each token of the line, even of an unknown one."""

    @abstractmethod
    def tokens(self) -> list[str]:
        """The vocabulary, by id."""

    @abstractmethod
    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        """A JSON description, and the files that it names, each starting with `prefix`."""

    def ids_to_tokens(self, ids: Sequence[int]) -> list[str]:
        return [self.tokens()[index] for index in ids]

    def tokens_to_ids(self, tokens: Sequence[str]) -> tuple[int, ...]:
        """For a few tokens, such as a prefix. Raises `ValueError` for an unknown one."""
        return tuple(self.tokens().index(token) for token in tokens)

    @property
    def marks_case(self) -> bool:
        return MARK in self.alphabet

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return frozenset(token for token in self.tokens() if len(token) == 1)
