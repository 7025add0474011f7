"""A tokenizer made of an OpenNMT splitter and a vocabulary file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from nmt.errors import UserError
from nmt.text import read_lines
from nmt.tokens.splitters import Splitter
from nmt.tokens.tokenizer import Files, Tokenizer

SPECIAL = ["<blank>", "<s>", "</s>"]
UNKNOWN = "<unk>"
DEFAULT_SIZE = 50_000
_MAX_COUNTED = 1_000_000
# Text that looks like a special token is listed with one more backslash before it.
_LOOKS_SPECIAL = re.compile(r"\\*<(blank|s|/s|unk)>")


class Words(Tokenizer):
    start_id, end_id, never_output = 1, 2, (0, 1)

    def __init__(self, splitter: Splitter, vocabulary: list[str]) -> None:
        self.splitter, self.vocabulary = splitter, vocabulary
        self.size, self.unknown_id = len(vocabulary) + 1, len(vocabulary)
        self._texts = [_unescaped(token) for token in self.tokens()]
        self._ids = {self._texts[index]: index for index in range(len(SPECIAL), len(vocabulary))}

    def encode(self, lines: list[str]) -> list[list[int]]:
        find, unknown = self._ids.get, self.unknown_id
        return [[find(token, unknown) for token in self.splitter.split(line)] for line in lines]

    def decode(self, ids: Sequence[int | str]) -> str:
        return self.splitter.join([i if isinstance(i, str) else self._texts[i] for i in ids])

    def texts_of(self, line: str) -> list[str]:
        return self.splitter.split(line)

    def tokens(self) -> list[str]:
        return [*self.vocabulary, UNKNOWN]

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return frozenset("".join(self._texts[len(SPECIAL) : -1]))

    def store(self, prefix: str) -> tuple[dict[str, Any], Files]:
        splitter, files = self.splitter.store(prefix)
        name = f"{prefix}.vocab"
        description = {"kind": "words", "vocabulary": name, "tokenization": splitter}
        return description, files | {name: dump_vocabulary(self.vocabulary)}


def dump_vocabulary(tokens: list[str]) -> bytes:
    return "".join(f"{token}\n" for token in tokens).encode()


def load_vocabulary(content: bytes) -> list[str]:
    """Reads back what `dump_vocabulary` wrote, where a token may be white space."""
    return content.decode().split("\n")[:-1]


def read_vocabulary(path: str | Path) -> list[str]:
    tokens = [line.strip(" \t") for line in read_lines(path)]
    while tokens and not tokens[-1]:
        tokens.pop()
    if tokens[:3] != SPECIAL:
        raise UserError(
            f"{path}:1: a vocabulary starts with the lines {', '.join(SPECIAL)}, and has one token "
            "on each line, without a count; for a SentencePiece model use data.subwords.model"
        )
    lines: dict[str, int] = {}
    for number, token in enumerate(tokens, 1):
        if not token or "\t" in token:
            raise UserError(f"{path}:{number}: expected one token, without a count; fix the line")
        if lines.setdefault(token, number) != number:
            raise UserError(
                f"{path}:{number}: {token!r} is already on line {lines[token]}; keep one"
            )
    return tokens


def build_vocabulary(sentences: Iterable[list[str]], size: int) -> list[str]:
    """The most frequent tokens, with ties in alphabetical order."""
    counts = Counter[str]()
    for tokens in sentences:
        counts.update(tokens)
        if len(counts) > max(_MAX_COUNTED, 4 * size):  # forget the rare half, to bound memory
            counts = Counter(dict(counts.most_common(len(counts) // 2)))
    ranked = sorted(counts, key=lambda token: (-counts[token], token))
    kept = ranked[: max(size - len(SPECIAL), 1)]
    return SPECIAL + ["\\" + token if _LOOKS_SPECIAL.fullmatch(token) else token for token in kept]


def _unescaped(token: str) -> str:
    return token.removeprefix("\\") if _LOOKS_SPECIAL.fullmatch(token) else token
