"""What turns one side's text into ids and back, and how it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

Files = dict[str, bytes]


class Tokenizer(ABC):
    size: int
    start_id: int
    end_id: int
    unknown_id: int
    never_output: tuple[int, ...]  # ids that decoding must not produce

    @abstractmethod
    def encode(self, lines: list[str]) -> list[list[int]]:
        """Adds no start or end. Text never gives their ids, whatever it looks like."""

    @abstractmethod
    def decode(self, ids: Sequence[int | str]) -> str:
        """A string among them is a token's text, as `texts_of` gives it."""

    @abstractmethod
    def tokens(self) -> list[str]:
        """The vocabulary, by id."""

    @abstractmethod
    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        """A JSON description, and the files that it names, each starting with `prefix`."""

    def texts_of(self, line: str) -> list[str]:
        """One for each token of the line. An unknown token should keep its own."""
        tokens = self.tokens()
        return [tokens[index] for index in self.encode([line])[0]]
